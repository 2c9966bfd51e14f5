// Describes single blocks: the one at an address, and those in the reservoir.
#include "agent/core/lock.h"
#include "agent/count/blocks.h"
#include "agent/count/ranges.h"
#include "agent/count/reservoir.h"
#include "agent/session.h"
#include "agent/store/stack_table.h"
#include "api/api.h"

_Static_assert((unsigned)HEAPTIDE_DOMAIN_BUILT_IN == (unsigned)HT_ALLOCATOR_BUILT_IN,
               "domains are converted by casting");

static struct ht_block find_mapping(uintptr_t address) {
    struct ht_block block = {0};
    if (!ht_lock_at(&ht_agent.ranges_lock))
        return block;
    const struct ht_range *range = ht_range_from(address, HT_RANGE_HEAP);
    if (range && range->start == address)
        block = (struct ht_block){range->block.row, range->end - range->start};
    ht_unlock_at(&ht_agent.ranges_lock);
    return block;
}

bool heaptide_lookup(const void *address, struct heaptide_block *theirs) {
    HT_DEFER(heaptide_lookup, address, theirs);
    if (!address || !ht_enter())
        return false;
    struct ht_block block = ht_block_find((const void *)((uintptr_t)address | HT_CUSTOM_TAG));
    block = block.row ? block : ht_block_find(address);
    block = block.row ? block : find_mapping((uintptr_t)address);
    if (block.row && theirs) {
        union ht_row_key key = ht_ledger_row(block.row)->key;
        bool has_no_stack = key.node == ht_markers.unsampled_node || key.node == ht_markers.off_node;
        struct heaptide_block found = {0, block.size, has_no_stack ? 0 : key.node, key.allocator};
        ht_api_fill(theirs, &found, sizeof found);
    }
    ht_leave();
    return block.row;
}

struct drain {
    char *samples;
    size_t item_size, filled;
};

static void take_sample(void *context, const struct ht_top_k_item *item) {
    struct drain *drain = context;
    struct heaptide_block sample = {drain->item_size, item->size, item->node, item->allocator, (uint64_t)item->extra};
    ht_api_copy_resized(drain->samples + drain->filled++ * drain->item_size, drain->item_size, &sample, sizeof sample);
}

enum heaptide_code heaptide_drain_samples(struct heaptide_block *samples, size_t capacity, size_t item_size,
                                          size_t *filled, uint64_t *allocations, struct heaptide_error *error) {
    HT_DEFER(heaptide_drain_samples, samples, capacity, item_size, filled, allocations, error);
    HT_OUTSIDE_CALL();
    HT_HOLD_SESSION();
    if (capacity && (!samples || !item_size))
        return ht_api_fail(error, HEAPTIDE_BAD_ARGUMENT, 0, "there is a capacity, but no array or no item_size");
    if (!ht_session.reservoir)
        return ht_api_fail(error, HEAPTIDE_BAD_STATE, 0, "recording was not started with a reservoir");
    if (!ht_lock())
        return ht_api_fail_abandoned(error);
    struct drain drain = {(char *)samples, item_size};
    uint64_t count = ht_reservoir_drain(capacity, take_sample, &drain);
    ht_unlock();
    if (filled)
        *filled = drain.filled;
    if (allocations)
        *allocations = count;
    return HEAPTIDE_OK;
}
