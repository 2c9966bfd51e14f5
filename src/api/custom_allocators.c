// Custom blocks, which the program reports itself, and the calls of an allocator that it wraps.
#include "agent/count/blocks.h"
#include "agent/count/fast_path.h"
#include "api/api.h"

static void *tagged(const void *address) {
    return address ? (void *)((uintptr_t)address | HT_CUSTOM_TAG) : NULL;
}

void heaptide_note_free(const void *address) {
    HT_DEFER(heaptide_note_free, address);
    if (ht_block_may_be_recorded(address))
        ht_block_note_free(tagged(address));
}

void heaptide_note_alloc(const void *address, size_t size) {
    HT_DEFER(heaptide_note_alloc, address, size);
    if (ht_block_table_may_hold((uintptr_t)address))
        ht_block_note_free(tagged(address));
    if (size < HT_USER_ADDRESS_LIMIT && !ht_sampler_skips(size))
        (void)HT_ALLOCATE(size, HT_ALLOCATOR_CUSTOM, tagged(address));
}

// The program's allocator is called outside the gate, since it may wait for a thread that is stopping the recording.

static HT_NOINLINE void *record_wrapped(void *block, size_t size, struct ht_thread *thread) {
    if (!thread)
        return ht_sampler_skips(size) ? block : HT_ALLOCATE(size, HT_ALLOCATOR_MALLOC, block);
    return ht_record_fast(thread, block, size, HT_ALLOCATOR_MALLOC, HT_CALLER(), false);
}

HT_INLINE void *note_wrapped(void *block, size_t size) {
    struct ht_thread *thread = ht_enter_fast_path();
    uint32_t row = thread ? ht_row_without_stack(thread, size, HT_ALLOCATOR_MALLOC) : 0;
    return ht_likely(row) ? ht_record_in_row(thread, block, size, row) : record_wrapped(block, size, thread);
}

void *heaptide_wrap_alloc(heaptide_allocating_call *call, void *context, size_t size) {
    HT_DEFER(heaptide_wrap_alloc, call, context, size);
    return note_wrapped(HT_UNTRACKED(call(context)), size);
}

void *heaptide_wrap_realloc(heaptide_allocating_call *call, void *context, const void *old, size_t size) {
    HT_DEFER(heaptide_wrap_realloc, call, context, old, size);
    struct ht_resizing resizing = ht_resizing_begin(old);
    void *result = HT_UNTRACKED(call(context));
    if (result || !size)
        return note_wrapped(result, size);
    ht_resizing_undo(&resizing);
    return NULL;
}

static HT_NOINLINE void wrap_free_slowly(const void *address) {
    HT_DEFER(heaptide_wrap_free, address);
    if (ht_block_may_be_recorded(address))
        ht_block_note_free(address);
}

void heaptide_wrap_free(const void *address) {
    if (ht_unlikely(!ht_free_fast(address)))
        wrap_free_slowly(address);
}
