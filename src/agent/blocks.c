#include "agent/blocks.h"

#include "agent/python.h"
#include "agent/rows.h"
#include "agent/shadow.h"
#include "agent/walker.h"

HT_INLINE bool is_exact(void) {
    return ht_settings.level == HT_LEVEL_EXACT;
}

HT_INLINE struct ht_tally weight_of(size_t size) {
    return is_exact() ? (struct ht_tally){(int64_t)size, HT_ONE_BLOCK} : ht_sampler_weight(size);
}

HT_INLINE uint32_t count_here(struct ht_tally weight, enum ht_allocator allocator, uint8_t size_class,
                              const void *hook_frame) {
    ht_python_watch();
    struct ht_thread *thread = ht_thread_for_allocation();
    if (ht_unlikely(!thread))
        return 0;
    union ht_row_key key = {.word =
                                (uint64_t)thread->slot << 32 | (uint64_t)allocator << 48 | (uint64_t)size_class << 56};
    uint32_t row = ht_walk_to_row(thread, hook_frame, key);
    if (ht_likely(row))
        ht_row_add(thread, row, weight);
    ht_thread_after_allocation();
    return row;
}

uint32_t ht_count_here(struct ht_tally weight, enum ht_allocator allocator, const void *hook_frame) {
    return count_here(weight, allocator, 0, hook_frame);
}

HT_INLINE struct ht_block forget(uintptr_t address) {
    struct ht_block block = {0};
    uint32_t *cell = is_exact() ? ht_shadow_cell(address, false) : NULL;
    if (cell && ht_shadow_holds_block(cell)) {
        block.row = ht_shadow_take(cell, &block.size);
    } else if (ht_block_table_may_hold(address)) {
        size_t size = 0;
        block.row = ht_block_table_take(address, &size);
        block.size = size;
    }
    if (block.row) {
        ht_python_watch();
        ht_row_subtract(ht_tls.thread, block.row, weight_of(block.size));
    }
    return block;
}

struct ht_block ht_block_forget(const void *address) {
    return forget((uintptr_t)address);
}

void ht_block_note_free(const void *address) {
    if (address && ht_enter()) {
        forget((uintptr_t)address);
        ht_leave();
    }
}

HT_INLINE uint32_t *cell_for(uintptr_t address, size_t size) {
    return is_exact() && ht_shadow_fits(address, size) ? ht_shadow_cell(address, true) : NULL;
}

HT_INLINE void remember(uint32_t *cell, uintptr_t address, struct ht_block block) {
    if (cell)
        ht_shadow_put(cell, block.row, block.size);
    else
        ht_block_table_put(address, block.row, block.size);
}

void *ht_block_record(void *address, size_t size, enum ht_allocator allocator, const void *hook_frame) {
    if (ht_unlikely(!address))
        return NULL;
    uint32_t *cell = cell_for((uintptr_t)address, size);
    // A block that is still on record here was freed where we could not see it, as in a signal handler.
    if (ht_unlikely(!cell || ht_shadow_holds_block(cell)))
        ht_block_forget(address);
    uint32_t row = count_here(weight_of(size), allocator, is_exact() ? 0 : ht_sampler_size_class(size), hook_frame);
    if (ht_likely(row))
        remember(cell, (uintptr_t)address, (struct ht_block){row, size});
    return address;
}

void ht_block_restore(const void *address, struct ht_block block) {
    if (!block.row)
        return;
    ht_row_change_remotely(ht_tls.thread, block.row, weight_of(block.size));
    remember(cell_for((uintptr_t)address, block.size), (uintptr_t)address, block);
}
