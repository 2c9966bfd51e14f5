#include "agent/count/blocks.h"

#include "agent/core/attachment.h"
#include "agent/core/lock.h"
#include "agent/count/churn.h"
#include "agent/count/events.h"
#include "agent/count/reservoir.h"
#include "agent/count/shadow.h"
#include "agent/stacks/row_cache.h"
#include "agent/store/large_blocks.h"

static HT_NOINLINE uint32_t create_stackless_row(struct ht_thread *thread, enum ht_allocator allocator, bool are_off) {
    uint32_t node = are_off ? ht_markers.off_node : ht_markers.unsampled_node;
    uint32_t row = ht_row_for(ht_row_key(node, thread->slot, allocator, are_off ? 0 : HT_SIZE_CLASS_UNSAMPLED));
    if (ht_lock()) {
        ht_store(thread->stackless_rows[are_off][allocator], thread->has_right_slot ? row : 0);
        ht_unlock();
    }
    return row;
}

HT_INLINE bool records_every_block(void) {
    return ht_agent.level > HT_LEVEL_SAMPLE && !(ht_load(ht_agent.slow_flags) & HT_SLOW_SIZED);
}

HT_INLINE uint32_t choose_row(size_t size, enum ht_allocator allocator, const void *hook_frame) {
    bool is_mapping = allocator == HT_ALLOCATOR_MAPPING, is_sampled = is_mapping || ht_tls.is_sampled;
    bool are_off = ht_load(ht_stacks_are_off), counts_all = records_every_block();
    bool is_recorded = ht_agent.level && (is_sampled || counts_all) && !ht_settings.skips_memory;
    struct ht_thread *thread = is_recorded ? ht_thread_for_allocation() : NULL;
    if (!thread)
        return 0;
    if (counts_all && (are_off || !is_sampled)) {
        uint32_t row = ht_load(thread->stackless_rows[are_off][allocator]);
        return ht_likely(row) ? row : create_stackless_row(thread, allocator, are_off);
    }
    struct ht_walker *walker = ht_load(thread->ready_walker);
    if (walker)
        return ht_row_by_ready_walker(thread, walker, hook_frame, allocator, false);
    ht_handoff_follow(thread, hook_frame);
    uint8_t size_class = is_mapping ? 0 : ht_sampler_size_class(size);
    if (are_off)
        return ht_row_for(ht_row_key(ht_markers.off_node, thread->slot, allocator, size_class));
    return ht_row_for_stack(thread, hook_frame, ht_row_key(0, thread->slot, allocator, size_class));
}

// What a block adds to its row, and to the total. At the count level, a correction makes up the difference.
struct weights {
    struct ht_tally in_row, in_total;
    uint32_t correction_row;
};

static struct weights weigh_sample(union ht_row_key key, size_t size) {
    struct ht_tally weight = ht_sampler_weight(size);
    if (ht_agent.level == HT_LEVEL_SAMPLE)
        return (struct weights){weight, weight};
    uint32_t node = key.node == ht_markers.off_node ? key.node : ht_markers.unsampled_node;
    key = ht_row_key(node, key.slot, key.allocator, HT_SIZE_CLASS_CORRECTION);
    return (struct weights){weight, ht_one_block(size), ht_row_for(key)};
}

// A request that is not sampled leaves no trace but that it lowers this sum.
HT_INLINE uint64_t whole_countdown(void) {
    return ht_tls.countdown + ht_tls.countdown_rest;
}

HT_INLINE void change_rows(enum ht_event_kind kind, uintptr_t address, const struct ht_block *block,
                           struct weights weights) {
    struct ht_thread *thread = ht_tls.thread;
    bool is_temporary = kind == HT_EVENT_FREE && ht_churn_is_temporary(thread, address, block->row) &&
                        (ht_agent.level != HT_LEVEL_SAMPLE || thread->last_countdown == whole_countdown());
    if (kind == HT_EVENT_FREE)
        ht_peak_subtract(&thread->counter, weights.in_total);
    const uint32_t rows[] = {block->row, weights.correction_row};
    const struct ht_tally parts[] = {weights.in_row, ht_tally_minus(weights.in_total, weights.in_row)};
#pragma GCC unroll 2
    for (size_t i = 0; i < HT_COUNT(rows); i++) {
        if (!rows[i])
            break;
        if (is_temporary)
            ht_churn_add_temporary(thread, rows[i], parts[i]);
        if (kind == HT_EVENT_ALLOCATE)
            ht_row_add(rows[i], parts[i]);
        else
            ht_row_change(thread->slot, rows[i], kind == HT_EVENT_FREE ? ht_negated(parts[i]) : parts[i]);
    }
    if (kind != HT_EVENT_FREE)
        ht_peak_add(&thread->counter, weights.in_total);
    if (kind == HT_EVENT_ALLOCATE) {
        ht_churn_note_allocation(thread, address, block->size, weights.in_total);
        thread->last_countdown = whole_countdown();
    }
}

// Changes the block's row, the peak and the event log. `kind` is a constant.
HT_INLINE void count(enum ht_event_kind kind, uintptr_t address, const struct ht_block *block) {
    bool is_logged = ht_events_are_logged();
    if (!block->row || (is_logged && !ht_events_begin()))
        return;
    union ht_row_key key = ht_ledger_row(block->row)->key;
    if (ht_likely(ht_is_unweighted(key)))
        change_rows(kind, address, block, (struct weights){ht_one_block(block->size), ht_one_block(block->size)});
    else
        change_rows(kind, address, block, weigh_sample(key, block->size));
    if (is_logged)
        ht_events_end(kind, address & ~HT_CUSTOM_TAG, block->size, block->row);
}

HT_INLINE struct ht_block count_new(uintptr_t address, size_t size, enum ht_allocator allocator,
                                    const void *hook_frame) {
    struct ht_block block = {choose_row(size, allocator, hook_frame), size};
    count(HT_EVENT_ALLOCATE, address, &block);
    if (ht_unlikely(ht_settings.takes_snapshots)) // A heap that only churns may be due one after a rest.
        ht_upcall_heap_grew(size);
    uint8_t flags = ht_load(ht_agent.slow_flags);
    if (flags & (HT_SLOW_RESERVOIR | HT_SLOW_MEASURES))
        ht_handoff_follow(ht_tls.thread, hook_frame);
    if (flags & HT_SLOW_RESERVOIR) {
        uint32_t node = block.row ? ht_ledger_row(block.row)->key.node : 0;
        ht_reservoir_offer(size, allocator, node == ht_markers.unsampled_node ? 0 : node, hook_frame);
    }
    if (flags & HT_SLOW_MEASURES)
        block.tag = ht_measures_add(allocator == HT_ALLOCATOR_MAPPING ? 0 : address, size, hook_frame);
    return block;
}

struct ht_block ht_count_mapping(uintptr_t address, size_t size, const void *hook_frame) {
    return count_new(address, size, HT_ALLOCATOR_MAPPING, hook_frame);
}

void ht_count_free(uintptr_t address, const struct ht_block *block) {
    count(HT_EVENT_FREE, address, block);
    ht_measures_change(block->tag, ht_negated(ht_one_block(block->size)));
}

void ht_count_restore(uintptr_t address, const struct ht_block *block) {
    count(HT_EVENT_RESTORE, address, block);
    ht_measures_change(block->tag, ht_one_block(block->size));
}

void ht_count_split(const struct ht_block *block) {
    if (block->row) {
        ht_row_change(ht_tls.thread->slot, block->row, ht_one_block(0));
        ht_add_alone(&ht_tls.thread->counter.live_blocks, HT_ONE_BLOCK);
    }
    ht_measures_change(block->tag, ht_one_block(0));
}

// NULL for a block that belongs in the block table.
HT_INLINE uint32_t *shadow_entry(uintptr_t address, size_t size, bool creates) {
    bool fits = records_every_block() && ht_shadow_fits(address, size) && address < HT_CUSTOM_TAG;
    return ht_likely(fits) ? ht_shadow_entry(address, creates) : NULL;
}

// Only an unweighted block can say how much of its row is resident.
HT_INLINE bool is_large(const struct ht_block *block) {
    return block->row && block->size > HT_SHADOW_MAX_SIZE && !ht_ledger_row(block->row)->key.size_class;
}

HT_INLINE void remember(uintptr_t address, const struct ht_block *block) {
    if (!block->row)
        return;
    uint32_t *entry = shadow_entry(address, block->size, true);
    if (entry)
        ht_shadow_put(entry, block->row, block->size);
    else
        ht_block_table_put(address, block->row, block->size);
    if (is_large(block))
        ht_large_block_publish(address, block->size, block->row);
}

HT_INLINE struct ht_block find(uintptr_t address, bool takes) {
    uint32_t *entry = shadow_entry(address, 0, false), row = 0;
    size_t size = 0;
    if (ht_likely(entry && ht_shadow_holds_block(entry))) {
        row = ht_shadow_get(entry, &size);
        *entry = takes ? 0 : *entry;
    } else if (ht_block_table_may_hold(address)) {
        size_t found_size = 0;
        row = ht_block_table_find(address, &found_size, takes);
        size = found_size;
        if (takes && is_large(&(struct ht_block){row, size}))
            ht_large_block_withdraw(address);
    }
    return (struct ht_block){row, size};
}

HT_INLINE struct ht_block forget(uintptr_t address) {
    ht_python_watch();
    struct ht_block block = find(address, true);
    count(HT_EVENT_FREE, address, &block);
    if (ht_unlikely(ht_load(ht_agent.slow_flags) & HT_SLOW_MEASURES)) {
        size_t size = block.size;
        block.tag = ht_measures_take(address, &size);
        block.size = size;
        ht_measures_change(block.tag, ht_negated(ht_one_block(size)));
    }
    return block;
}

HT_NOINLINE struct ht_block ht_block_forget(const void *address) {
    return forget((uintptr_t)address);
}

void ht_block_note_free(const void *address) {
    if (ht_likely(address && ht_enter())) {
        if (ht_unlikely(ht_load(ht_agent.snapshot_step)))
            ht_upcall_step_before_freeing(ht_block_find(address).size);
        forget((uintptr_t)address);
        ht_leave();
    }
}

// A block that is still on record at a new block's address was freed unseen, as in a signal handler.
HT_INLINE void forget_stale(const void *address) {
    const uint32_t *entry = shadow_entry((uintptr_t)address, 0, false);
    if (!entry || ht_shadow_holds_block(entry) || ht_block_table_may_hold((uintptr_t)address) ||
        ht_load(ht_agent.slow_flags) & HT_SLOW_MEASURES || !ht_python_is_as_last_seen())
        ht_block_forget(address);
}

void *ht_block_record(void *address, size_t size, enum ht_allocator allocator, const void *hook_frame) {
    if (ht_likely(address)) {
        forget_stale(address);
        struct ht_block block = count_new((uintptr_t)address, size, allocator, hook_frame);
        remember((uintptr_t)address, &block);
    }
    ht_attachment_watch();
    return address;
}

static void record_in_row(const void *address, size_t size, uint32_t row) {
    const struct ht_block block = {row, size};
    count(HT_EVENT_ALLOCATE, (uintptr_t)address, &block);
    remember((uintptr_t)address, &block);
}

void *ht_block_record_in_row_and_leave(void *address, size_t size, uint32_t row) {
    if (address) {
        forget_stale(address);
        record_in_row(address, size, row);
    }
    ht_leave();
    return address;
}

void ht_block_restore(const void *address, const struct ht_block *block) {
    ht_count_restore((uintptr_t)address, block);
    remember((uintptr_t)address, block);
    if (block->tag.generation)
        ht_measures_remember((uintptr_t)address, block->size, block->tag);
}

struct ht_block ht_block_find(const void *address) {
    return find((uintptr_t)address, false);
}

struct ht_block ht_block_find_anywhere(const void *address) {
    struct ht_block block = ht_block_find(address);
    if (ht_load(ht_agent.slow_flags) & HT_SLOW_MEASURES)
        block.tag = ht_measures_take((uintptr_t)address, &block.size);
    if (block.tag.generation)
        ht_measures_remember((uintptr_t)address, block.size, block.tag);
    return block;
}

static uint32_t node_of(const struct ht_block *block) {
    return block->tag.generation || !block->row ? block->tag.node : ht_ledger_row(block->row)->key.node;
}

void ht_block_reassign(void *address, size_t most_bytes, const struct ht_block *model) {
    struct ht_block old = ht_block_find_anywhere(address);
    if (!old.size || old.size > most_bytes || node_of(&old) == node_of(model))
        return;
    ht_block_forget(address);
    // Below the exact level, a row has only the blocks that were drawn for it.
    bool changes_row = ht_agent.level == HT_LEVEL_EXACT && model->row;
    ht_block_restore(address, &(struct ht_block){changes_row ? 0 : old.row, old.size, model->tag});
    if (changes_row)
        record_in_row(address, old.size, model->row);
}
