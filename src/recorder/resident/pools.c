#include "recorder/resident/pools.h"

#include "arch/arch.h"
#include "base/text.h"

// What an allocator may have resident without having handed anything out: its own records, and huge pages.
#define IDLE_BYTES ((int64_t)(16 * HT_MIB))
#define IDLE_BYTES_PER_THREAD ((int64_t)(4 * HT_MIB))

static int by_start(const void *a, const void *b) {
    return ht_order(((const struct ht_ledger_pool_range *)a)->start, ((const struct ht_ledger_pool_range *)b)->start);
}

static bool read_pools(struct ht_pools *pools, const struct ht_ledger_pools *ledger) {
    // A sequence lock. The acquire and the fence pair with those in the agent's publish.
    uint32_t version = ht_acquire(ledger->version);
    ht_vector_resize(&pools->ranges, ht_min(ht_load(ledger->range_count), (uint32_t)HT_MOST_POOL_RANGES));
    if (pools->ranges.count) {
        memcpy(pools->all, ledger->all, sizeof pools->all);
        memcpy(pools->ranges.items, ledger->ranges, pools->ranges.count * sizeof *ledger->ranges);
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return version % 2 == 0 && ht_load(ledger->version) == version;
}

bool ht_pools_init(struct ht_pools *pools, const struct ht_ledger_memory *memory) {
    enum { TRIES = 16 };
    *pools = (struct ht_pools){0};
    for (unsigned tries = 0; !read_pools(pools, &memory->header->pools); tries++) {
        if (tries == TRIES) {
            ht_vector_free(&pools->ranges);
            return false;
        }
    }
    ht_vector_sort(&pools->ranges, by_start);
    size_t kept = 0;
    ht_vector_each (range, &pools->ranges)
        if (range->pool < HT_MOST_POOLS && range->start < range->end && range->end <= HT_USER_ADDRESS_LIMIT &&
            (!kept || range->start >= pools->ranges.items[kept - 1].end))
            pools->ranges.items[kept++] = *range;
    pools->ranges.count = kept;
    pools->resident_bytes = ht_new(int64_t, kept);
    return true;
}

void ht_pools_deinit(struct ht_pools *pools) {
    ht_vector_free(&pools->ranges);
    free(pools->resident_bytes);
}

static uint32_t node_for(const struct ht_ledger_pool *pool, uint32_t ledger_node, struct ht_ledger_stacks *stacks) {
    char name[HT_POOL_WORDS_BYTES];
    ht_pool_words(pool, name);
    uint32_t grower = ht_ledger_stacks_node(stacks, ledger_node);
    ht_auto_free char *words = grower ? ht_format("[grew %.15s's pool]", pool->allocator) : ht_copy_text(name);
    return ht_interner_marker_under(stacks->interner, grower, words);
}

static void add_unseen(struct ht_pool_totals *parts, const struct ht_ledger_pool *pool, uint32_t ledger_node,
                       int64_t bytes, struct ht_ledger_stacks *stacks) {
    if (bytes <= 0)
        return;
    parts->unseen_bytes += bytes;
    ht_vector_push(&parts->unseen, (struct ht_pool_part){node_for(pool, ledger_node, stacks), bytes});
}

// Rounding at most doubles a block, so pages beyond that of all the blocks ever counted prove an adapter blind.
static int64_t bytes_missed_by_adapter(const struct ht_ledger_pool *pool, int64_t bytes, size_t thread_count) {
    int64_t counted_bytes = ht_max(pool->counted_bytes, 0);
    int64_t used_bytes = bytes - IDLE_BYTES - IDLE_BYTES_PER_THREAD * (int64_t)thread_count;
    return used_bytes / 2 > counted_bytes ? bytes - counted_bytes : 0;
}

struct ht_pool_totals ht_pools_divide(const struct ht_pools *pools, struct ht_ledger_stacks *stacks) {
    struct ht_pool_totals parts = {0};
    int64_t bytes[HT_MOST_POOLS] = {0};
    for (size_t i = 0; i < pools->ranges.count; i++) {
        const struct ht_ledger_pool_range *range = &pools->ranges.items[i];
        if (range->node && !pools->all[range->pool].has_adapter)
            add_unseen(&parts, &pools->all[range->pool], range->node, pools->resident_bytes[i], stacks);
        else
            bytes[range->pool] += pools->resident_bytes[i];
    }
    for (size_t i = 0; i < HT_MOST_POOLS; i++) {
        const struct ht_ledger_pool *pool = &pools->all[i];
        int64_t unseen_bytes = pool->has_adapter ? bytes_missed_by_adapter(pool, bytes[i], stacks->slots.count)
                                                 : ht_max(bytes[i] - ht_max(pool->earlier_bytes, 0), 0);
        add_unseen(&parts, pool, 0, unseen_bytes, stacks);
        *(pool->has_adapter ? &parts.capacity_bytes : &parts.earlier_bytes) += bytes[i] - unseen_bytes;
    }
    return parts;
}
