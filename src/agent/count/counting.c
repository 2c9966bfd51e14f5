#include "agent/count/counting.h"

#include "agent/core/lock.h"
#include "agent/count/events.h"
#include "agent/count/reservoir.h"
#include "agent/stacks/handoffs.h"
#include "agent/store/stack_table.h"

HT_NOINLINE uint32_t ht_plain_row_create(struct ht_thread *thread, enum ht_allocator allocator, bool stacks_are_off) {
    uint32_t node = stacks_are_off ? ht_markers.off_node : ht_markers.unsampled_node;
    union ht_row_key key = ht_row_key(node, thread->slot, allocator, stacks_are_off ? 0 : HT_SIZE_CLASS_UNSAMPLED);
    uint32_t row = ht_row_for(key);
    if (ht_lock()) {
        ht_store(thread->plain_rows[stacks_are_off][allocator], thread->has_right_slot ? row : 0);
        ht_unlock();
    }
    return row;
}

static uint32_t choose_row(size_t size, enum ht_allocator allocator, const void *hook_frame) {
    bool is_mapping = allocator == HT_ALLOCATOR_MAPPING, is_sampled = is_mapping || ht_tls.is_sampled;
    bool are_off = ht_load(ht_stacks_are_off), counts_all = ht_agent.level != HT_LEVEL_SAMPLE;
    bool is_recorded = ht_agent.level && (is_sampled || counts_all) && !ht_settings.skips_memory;
    struct ht_thread *thread = is_recorded ? ht_thread_for_allocation() : NULL;
    if (!thread)
        return 0;
    if (counts_all && (are_off || !is_sampled))
        return ht_plain_row(thread, allocator, are_off);
    union ht_row_key key = ht_row_key(0, thread->slot, allocator, is_mapping ? 0 : ht_sampler_size_class(size));
    if (!are_off)
        return ht_walk_to_row(thread, hook_frame, key, 0);
    key.node = ht_markers.off_node;
    return ht_row_for(key);
}

// What a block adds to its row, and to the total. At the count level, a correction makes up the difference.
struct weights {
    struct ht_tally in_row, in_total;
    uint32_t correction_row;
};

static struct weights weigh(const struct ht_block *block) {
    struct weights weights = {ht_one_block(block->size), ht_one_block(block->size)};
    if (ht_row_is_plain(block->row))
        return weights;
    weights.in_row = ht_sampler_weight(block->size);
    union ht_row_key key = ht_ledger_row(block->row)->key;
    if (ht_agent.level == HT_LEVEL_SAMPLE)
        weights.in_total = weights.in_row;
    else
        weights.correction_row =
            ht_row_for(ht_row_key(ht_markers.unsampled_node, key.slot, key.allocator, HT_SIZE_CLASS_CORRECTION));
    return weights;
}

static void log_event(enum ht_event_kind kind, uintptr_t address, const struct ht_block *block) {
    ht_events_end(kind, address & ~HT_CUSTOM_TAG, block->size, block->row);
}

// Requests that were not sampled leave no trace but here: each of them lowers it.
static uint64_t whole_countdown(void) {
    return ht_tls.countdown + ht_tls.countdown_rest;
}

struct ht_block ht_count_allocation(uintptr_t address, size_t size, enum ht_allocator allocator,
                                    const void *hook_frame) {
    ht_handoff_follow(ht_tls.thread, hook_frame);
    struct ht_block block = {choose_row(size, allocator, hook_frame), size};
    if (block.row && ht_events_begin()) {
        struct weights weights = weigh(&block);
        ht_churn_note_allocation(ht_tls.thread, address, size, weights.in_total);
        ht_tls.thread->last_countdown = whole_countdown();
        ht_row_add(block.row, weights.in_row);
        if (weights.correction_row)
            ht_row_add(weights.correction_row, ht_tally_minus(weights.in_total, weights.in_row));
        ht_peak_add(&ht_tls.thread->share, weights.in_total);
        log_event(HT_EVENT_ALLOCATE, address, &block);
    }
    uint8_t slow_flags = ht_load(ht_agent.slow_flags);
    if (slow_flags & HT_SLOW_RESERVOIR) {
        uint32_t node = block.row ? ht_ledger_row(block.row)->key.node : 0;
        ht_reservoir_offer(size, allocator, node == ht_markers.unsampled_node ? 0 : node, hook_frame);
    }
    if (slow_flags & HT_SLOW_MEASURES)
        block.birth = ht_measures_add(allocator == HT_ALLOCATOR_MAPPING ? 0 : address, size, hook_frame);
    return block;
}

static void count_if_temporary(uintptr_t address, const struct ht_block *block, const struct weights *weights) {
    struct ht_thread *thread = ht_tls.thread;
    if (!ht_churn_is_temporary(thread, address, block->row) ||
        (ht_agent.level == HT_LEVEL_SAMPLE && thread->last_countdown != whole_countdown()))
        return;
    ht_churn_add_temporary(thread, block->row, weights->in_row);
    if (weights->correction_row)
        ht_churn_add_temporary(thread, weights->correction_row, ht_tally_minus(weights->in_total, weights->in_row));
}

static void change_live(enum ht_event_kind kind, uintptr_t address, const struct ht_block *block) {
    bool is_free = kind == HT_EVENT_FREE;
    if (block->row && ht_events_begin()) {
        struct ht_thread *thread = ht_tls.thread;
        struct weights weights = weigh(block);
        struct ht_tally correction = ht_tally_minus(weights.in_total, weights.in_row);
        if (is_free) {
            count_if_temporary(address, block, &weights);
            ht_peak_subtract(&thread->share, weights.in_total);
        }
        ht_row_change(thread->slot, block->row, is_free ? ht_negated(weights.in_row) : weights.in_row);
        if (weights.correction_row)
            ht_row_change(thread->slot, weights.correction_row, is_free ? ht_negated(correction) : correction);
        if (!is_free)
            ht_peak_add(&thread->share, weights.in_total);
        log_event(kind, address, block);
    }
    ht_measures_change(block->birth, is_free ? ht_negated(ht_one_block(block->size)) : ht_one_block(block->size));
}

void ht_count_free(uintptr_t address, const struct ht_block *block) {
    change_live(HT_EVENT_FREE, address, block);
}

void ht_count_restore(uintptr_t address, const struct ht_block *block) {
    change_live(HT_EVENT_RESTORE, address, block);
}

void ht_count_split(const struct ht_block *block) {
    if (block->row) {
        ht_row_change(ht_tls.thread->slot, block->row, ht_one_block(0));
        ht_add_alone(&ht_tls.thread->share.live_blocks, HT_ONE_BLOCK);
    }
    ht_measures_change(block->birth, ht_one_block(0));
}
