// Blocks that the program tells us of.
#include "agent/blocks.h"
#include "api/api.h"

static void *in_pool(const void *address) {
    return address ? (void *)((uintptr_t)address | HT_POOL_TAG) : NULL;
}

void heaptide_note_free(const void *address) {
    HT_DEFER_VOID(heaptide_note_free, address);
    if (ht_block_may_be_recorded(address))
        ht_block_note_free(in_pool(address));
}

void heaptide_note_alloc(const void *address, size_t size) {
    HT_DEFER_VOID(heaptide_note_alloc, address, size);
    if (ht_block_table_may_hold((uintptr_t)address))
        ht_block_note_free(in_pool(address));
    if (size < HT_USER_ADDRESS_LIMIT && !ht_sampler_skips(size))
        (void)HT_ALLOCATE(size, HT_ALLOCATOR_POOL, in_pool(address));
}

void *heaptide_wrap_alloc(heaptide_allocating_call *call, void *context, size_t size) {
    HT_DEFER(heaptide_wrap_alloc, call, context, size);
    if (ht_sampler_skips(size) || !ht_enter_for(size))
        return HT_QUIETLY(call(context));
    void *block = ht_block_record(call(context), size, HT_ALLOCATOR_MALLOC, HT_CALLER());
    ht_leave();
    return block;
}

void *heaptide_wrap_realloc(heaptide_allocating_call *call, void *context, const void *old, size_t size) {
    HT_DEFER(heaptide_wrap_realloc, call, context, old, size);
    struct ht_reallocation reallocation = ht_reallocation_begin(old, size);
    return ht_reallocation_end(&reallocation, HT_QUIETLY(call(context)), size, HT_ALLOCATOR_MALLOC, HT_CALLER());
}

void heaptide_wrap_free(const void *address) {
    HT_DEFER_VOID(heaptide_wrap_free, address);
    if (ht_block_may_be_recorded(address))
        ht_block_note_free(address);
}
