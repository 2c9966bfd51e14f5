#include "agent/count/blocks.h"

#include "agent/core/attachment.h"
#include "agent/count/events.h"
#include "agent/count/shadow.h"
#include "agent/stacks/row_cache.h"
#include "agent/store/large_blocks.h"

HT_INLINE bool uses_shadow(void) {
    return ht_agent.level > HT_LEVEL_SAMPLE;
}

HT_INLINE bool is_for_shadow(uintptr_t address, size_t size) {
    return uses_shadow() && ht_shadow_fits(address, size) && address < HT_CUSTOM_TAG;
}

// Only a block that stands for itself alone can say how much of its row is resident.
static bool has_span(const struct ht_block *block) {
    return block->row && block->size > HT_SHADOW_MAX_SIZE && !ht_ledger_row(block->row)->key.size_class;
}

static struct ht_block find(uintptr_t address, bool takes) {
    struct ht_block block = {0};
    uint32_t *cell = is_for_shadow(address, 0) ? ht_shadow_cell(address, false) : NULL;
    if (cell && ht_shadow_holds_block(cell)) {
        block.row = ht_shadow_get(cell, &block.size);
        *cell = takes ? 0 : *cell;
    } else if (ht_block_table_may_hold(address)) {
        block.row = ht_block_table_find(address, &block.size, takes);
        if (takes && has_span(&block))
            ht_large_block_withdraw(address);
    }
    return block;
}

struct ht_block ht_block_find(const void *address) {
    return find((uintptr_t)address, false);
}

HT_NOINLINE struct ht_block ht_block_forget(const void *address) {
    ht_python_watch();
    struct ht_block block = find((uintptr_t)address, true);
    if (ht_load(ht_agent.slow_flags) & HT_SLOW_MEASURES)
        block.birth = ht_measures_take((uintptr_t)address, &block.size);
    if (block.row || block.birth.era)
        ht_count_free((uintptr_t)address, &block);
    return block;
}

static void remember(uintptr_t address, const struct ht_block *block) {
    if (!block->row)
        return;
    uint32_t *cell = is_for_shadow(address, block->size) ? ht_shadow_cell(address, true) : NULL;
    if (cell)
        ht_shadow_put(cell, block->row, block->size);
    else
        ht_block_table_put(address, block->row, block->size);
    if (has_span(block))
        ht_large_block_publish(address, block->size, block->row);
}

void ht_block_restore(const void *address, const struct ht_block *block) {
    ht_count_restore((uintptr_t)address, block);
    remember((uintptr_t)address, block);
    if (block->birth.era)
        ht_measures_remember((uintptr_t)address, block->size, block->birth);
}

static HT_NOINLINE void record_slowly(void *address, size_t size, enum ht_allocator allocator, const void *hook_frame) {
    // A block that is still on record here was freed where we could not see it, as in a signal handler.
    ht_block_forget(address);
    struct ht_block block = ht_count_allocation((uintptr_t)address, size, allocator, hook_frame);
    remember((uintptr_t)address, &block);
}

static HT_NOINLINE void count_and_log(enum ht_event_kind kind, const void *address, size_t size, uint32_t row) {
    if (!ht_events_begin())
        return;
    if (kind == HT_EVENT_FREE)
        ht_count_plain_free(ht_tls.thread, address, row, size);
    else
        ht_count_plain_allocation(ht_tls.thread, address, row, size);
    ht_events_end(kind, (uintptr_t)address, size, row);
}

struct ht_block ht_block_find_anywhere(const void *block_address) {
    uintptr_t address = (uintptr_t)block_address;
    struct ht_block block = find(address, false);
    if (ht_load(ht_agent.slow_flags) & HT_SLOW_MEASURES)
        block.birth = ht_measures_take(address, &block.size);
    if (block.birth.era)
        ht_measures_remember(address, block.size, block.birth);
    return block;
}

static uint32_t node_of(const struct ht_block *block) {
    return block->birth.era || !block->row ? block->birth.node : ht_ledger_row(block->row)->key.node;
}

void ht_block_reassign(void *address, size_t most_bytes, const struct ht_block *model) {
    struct ht_block old = ht_block_find_anywhere(address);
    if (!old.size || old.size > most_bytes || node_of(&old) == node_of(model))
        return;
    ht_block_forget(address);
    // Below the exact level, a row has only the blocks that were drawn for it.
    bool changes_row = ht_agent.level == HT_LEVEL_EXACT && model->row;
    ht_block_restore(address, &(struct ht_block){changes_row ? 0 : old.row, old.size, model->birth});
    if (!changes_row)
        return;
    if (ht_events_are_logged())
        count_and_log(HT_EVENT_ALLOCATE, address, old.size, model->row);
    else
        ht_count_plain_allocation(ht_tls.thread, address, model->row, old.size);
    remember((uintptr_t)address, &(struct ht_block){model->row, old.size});
}

// Most of what usual_path.h leaves to us is still a plain block in shadow memory: one that is logged, or reallocated,
// or freed by another thread.

HT_INLINE uint32_t *usual_cell(uintptr_t address, size_t size) {
    bool is_usual = uses_shadow() && !(ht_load(ht_agent.slow_flags) & ~HT_SLOW_EVENTS) && size <= HT_SHADOW_MAX_SIZE &&
                    ht_python_is_as_last_seen();
    return ht_likely(is_usual) ? ht_shadow_usual_cell(address) : NULL;
}

void *ht_block_record(void *address, size_t size, enum ht_allocator allocator, const void *hook_frame) {
    struct ht_thread *thread = ht_tls.thread;
    uint32_t *cell = usual_cell((uintptr_t)address, size), row = 0;
    if (ht_likely(cell && address && ht_load(thread->has_right_slot))) {
        bool are_off = ht_load(ht_stacks_are_off);
        struct ht_recent_rows *recent = ht_load(thread->recent);
        __builtin_prefetch(cell, 1);
        if (are_off || !ht_tls.is_sampled)
            row = ht_plain_row(thread, allocator, are_off);
        else if (recent)
            row = ht_recall_row(thread, recent, hook_frame, allocator, false);
    }
    if (ht_likely(row && !ht_shadow_holds_block(cell))) {
        ht_shadow_put(cell, row, size);
        if (ht_unlikely(ht_events_are_logged()))
            count_and_log(HT_EVENT_ALLOCATE, address, size, row);
        else
            ht_count_plain_allocation(thread, address, row, size);
    } else if (address) {
        record_slowly(address, size, allocator, hook_frame);
    }
    ht_attachment_watch();
    return address;
}

void *ht_block_record_in_row_and_leave(void *address, size_t size, uint32_t row) {
    if (address) {
        ht_block_forget(address);
        ht_count_plain_allocation(ht_tls.thread, address, row, size);
        remember((uintptr_t)address, &(struct ht_block){row, size});
    }
    ht_leave();
    return address;
}

void ht_block_note_free(const void *address) {
    if (ht_unlikely(!address || !ht_enter()))
        return;
    uint32_t *cell = usual_cell((uintptr_t)address, 0);
    size_t size = 0;
    uint32_t row = ht_likely(cell && ht_shadow_holds_block(cell)) ? ht_shadow_get(cell, &size) : 0;
    if (ht_likely(row && ht_row_is_plain(row))) {
        *cell = 0;
        if (ht_unlikely(ht_events_are_logged()))
            count_and_log(HT_EVENT_FREE, address, size, row);
        else
            ht_count_plain_free(ht_tls.thread, address, row, size);
    } else if (row || !cell || ht_block_table_may_hold((uintptr_t)address)) {
        ht_block_forget(address);
    }
    ht_leave();
}
