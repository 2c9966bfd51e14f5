#include "agent/count/pools.h"

#include "agent/core/lock.h"
#include "agent/core/system.h"
#include "agent/loader/objects.h"
#include "agent/threads/gate.h"

// Changed under ht_agent.ranges_lock. The ledger has a copy of `known`.
static struct ht_pool pools[HT_MOST_POOLS];
static struct ht_ledger_pools known;

static void publish(void) {
    struct ht_ledger_pools *copy = &ht_ledger.header->pools;
    // A sequence lock. The fence and the release pair with those in the recorder's read_pools.
    ht_store(copy->version, copy->version + 1);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    for (size_t i = 0; i < HT_MOST_POOLS; i++) {
        known.all[i].counted_bytes = ht_load(pools[i].counted_bytes);
        if (pools[i].is_in_use)
            copy->all[i] = known.all[i];
    }
    copy->range_count = known.range_count;
    memcpy(copy->ranges, known.ranges, known.range_count * sizeof *known.ranges);
    ht_release(copy->version, copy->version + 1);
}

// Outside the gate the ledger may be replaced at any moment, and the next recording takes a copy of its own.
static void unlock(bool has_changed) {
    if (has_changed && ht_is_inside() && ht_agent.level)
        publish();
    ht_unlock_at(&ht_agent.ranges_lock);
}

struct ht_pool *ht_pool_at(uintptr_t address) {
    // Acquire, with the release in ht_pool_require: the object has been stored.
    for (struct ht_pool *pool = pools; pool < pools + HT_MOST_POOLS; pool++)
        if (ht_acquire(pool->is_in_use) && ht_object_holds(&pool->object, address))
            return pool;
    return NULL;
}

struct ht_pool *ht_pool_require(const struct ht_object *object, const struct ht_ledger_pool *description) {
    if (!ht_lock_at(&ht_agent.ranges_lock))
        return NULL;
    struct ht_pool *pool = ht_pool_at(object->start);
    for (size_t i = 0; !pool && i < HT_MOST_POOLS; i++) {
        if (pools[i].is_in_use)
            continue;
        pool = &pools[i];
        *pool = (struct ht_pool){*object, .takes_all_mappings = description->is_runtime};
        known.all[i] = *description;
        ht_release(pool->is_in_use, true); // With the acquires in ht_pool_at and is_unseen.
    }
    ht_unlock_at(&ht_agent.ranges_lock);
    return pool;
}

const struct ht_ledger_pool *ht_pool_description(const struct ht_pool *pool) {
    return &known.all[pool - pools];
}

void ht_pool_set_adapted(struct ht_pool *pool) {
    ht_store(known.all[pool - pools].has_adapter, true);
}

void ht_pool_count(struct ht_pool *pool, int64_t bytes) {
    int64_t counted_bytes = ht_add(pool->counted_bytes, bytes);
    if (!ht_enter())
        return;
    if (ht_agent.level) {
        struct ht_ledger_pool *copy = &ht_ledger.header->pools.all[pool - pools];
        ht_store(copy->counted_bytes, counted_bytes);
        ht_store(copy->has_adapter, true);
    }
    ht_leave();
}

static void drop(struct ht_ledger_pool_range *range) {
    *range = known.ranges[known.range_count - 1];
    ht_store(known.range_count, known.range_count - 1);
}

void ht_pools_forget_unloaded(void forget(const struct ht_pool *pool)) {
    for (struct ht_pool *pool = pools; pool < pools + HT_MOST_POOLS; pool++) {
        if (!ht_load(pool->is_in_use) || ht_link_is_at(pool->object.map, pool->object.start) ||
            !ht_lock_at(&ht_agent.ranges_lock))
            continue;
        for (size_t i = known.range_count; i--;)
            if (known.ranges[i].pool == pool - pools)
                drop(&known.ranges[i]);
        forget(pool);
        ht_store(pool->is_in_use, false);
        unlock(true);
    }
}

static void append(struct ht_ledger_pool_range range) {
    if (known.range_count < HT_MOST_POOL_RANGES) {
        known.ranges[known.range_count] = range;
        ht_store(known.range_count, known.range_count + 1);
    }
}

void ht_pool_add_range(const struct ht_pool *pool, struct ht_ledger_pool_range range) {
    if (!ht_lock_at(&ht_agent.ranges_lock))
        return;
    range.pool = (uint32_t)(pool - pools);
    for (size_t i = known.range_count; i--;) {
        struct ht_ledger_pool_range *other = &known.ranges[i];
        if (other->pool == range.pool && other->node == range.node &&
            (other->end == range.start || other->start == range.end)) {
            range.start = ht_min(range.start, other->start);
            range.end = ht_max(range.end, other->end);
            drop(other);
        }
    }
    append(range);
    unlock(true);
}

void ht_pools_remove_range(uintptr_t start, uintptr_t end) {
    if (!ht_lock_at(&ht_agent.ranges_lock))
        return;
    bool has_changed = false;
    for (size_t i = known.range_count; i--;) {
        struct ht_ledger_pool_range lower = known.ranges[i], upper = lower;
        if (lower.start >= end || start >= lower.end)
            continue;
        drop(&known.ranges[i]);
        has_changed = true;
        lower.end = start;
        upper.start = end;
        if (lower.start < lower.end)
            append(lower);
        if (upper.start < upper.end)
            append(upper);
    }
    unlock(has_changed);
}

bool ht_pools_have_ranges(void) {
    return ht_load(known.range_count);
}

static bool is_unseen(size_t index) {
    // Acquire, with the release in ht_pool_require: the description has been stored.
    return ht_acquire(pools[index].is_in_use) && !ht_load(known.all[index].has_adapter);
}

bool ht_pools_have_unseen(void) {
    for (size_t i = 0; i < HT_MOST_POOLS; i++)
        if (is_unseen(i))
            return true;
    return false;
}

static bool copy_range(size_t index, struct ht_ledger_pool_range *range) {
    if (!ht_lock_at(&ht_agent.ranges_lock))
        return false;
    bool is_there = index < known.range_count;
    if (is_there)
        *range = known.ranges[index];
    ht_unlock_at(&ht_agent.ranges_lock);
    return is_there;
}

bool ht_pools_overlap(uintptr_t start, uintptr_t end) {
    struct ht_ledger_pool_range range;
    for (size_t i = 0; copy_range(i, &range); i++)
        if (range.start < end && start < range.end)
            return true;
    return false;
}

int64_t ht_pool_unseen_bytes(size_t index) {
    uint64_t bytes = 0;
    struct ht_ledger_pool_range range;
    for (size_t i = 0; is_unseen(index) && copy_range(i, &range); i++)
        bytes += range.pool == index ? ht_resident_bytes_in((const void *)range.start, range.end - range.start) : 0;
    return (int64_t)bytes;
}

void ht_pools_reset(bool is_forked) {
    if (!ht_pools_have_ranges())
        return;
    for (size_t i = 0; i < HT_MOST_POOLS; i++)
        ht_store(known.all[i].earlier_bytes, is_forked ? 0 : ht_pool_unseen_bytes(i));
    if (!ht_lock_at(&ht_agent.ranges_lock))
        return;
    for (size_t i = 0; i < known.range_count; i++)
        known.ranges[i].node = 0;
    publish();
    ht_unlock_at(&ht_agent.ranges_lock);
}

void ht_pool_name(size_t index, char words[HT_POOL_WORDS_BYTES]) {
    ht_pool_words(&known.all[index], words);
}
