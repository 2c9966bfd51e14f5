// The malloc family. A call that is not sampled costs one comparison and a jump to the program's own allocator.
#include <errno.h>

#include "agent/count/fast_path.h"
#include "agent/hooks/parts.h"
#include "agent/loader/next.h"

static HT_NOINLINE void *malloc_slowly(size_t size) {
    return HT_ALLOCATE(size, HT_ALLOCATOR_MALLOC, ht_next.heap.malloc(size));
}

// Spares a second test of what malloc_fast has tested.
HT_INLINE void assume_small(size_t size) {
    if (size > HT_SHADOW_MAX_SIZE)
        __builtin_unreachable();
}

static HT_NOINLINE void *malloc_with_stack(size_t size, struct ht_thread *thread) {
    assume_small(size);
    return ht_record_fast(thread, ht_next.heap.malloc(size), size, HT_ALLOCATOR_MALLOC, HT_CALLER(), false);
}

static HT_NOINLINE void *malloc_without_stack(size_t size, struct ht_thread *thread, uint32_t row) {
    assume_small(size);
    return ht_record_in_row(thread, ht_next.heap.malloc(size), size, row);
}

HT_INLINE void *malloc_fast(size_t size) {
    // A large request may have to be made again; see rlimits.h.
    struct ht_thread *thread = size <= HT_SHADOW_MAX_SIZE ? ht_enter_fast_path() : NULL;
    if (!thread)
        return malloc_slowly(size);
    uint32_t row = ht_row_without_stack(thread, size, HT_ALLOCATOR_MALLOC);
    return row ? malloc_without_stack(size, thread, row) : malloc_with_stack(size, thread);
}

HT_EXPORT void *malloc(size_t size) {
    return ht_likely(ht_sampler_skips(size)) ? ht_next.heap.malloc(size) : malloc_fast(size);
}

static HT_NOINLINE void free_slowly(void *block) {
    ht_block_note_free(block);
    ht_next.heap.free(block);
}

static HT_NOINLINE void free_fast(void *block) {
    if (ht_free_fast(block))
        ht_next.heap.free(block);
    else
        free_slowly(block);
}

HT_INLINE void release(void *block) {
    if (ht_unlikely(ht_block_may_be_recorded(block)))
        free_fast(block);
    else
        ht_next.heap.free(block);
}

HT_EXPORT void free(void *block) {
    release(block);
}

// C23 lets `free` do the work of these two, and an older allocator does not have them.
HT_EXPORT void free_sized(void *block, __attribute__((unused)) size_t size) {
    release(block);
}

HT_EXPORT void free_aligned_sized(void *block, __attribute__((unused)) size_t alignment,
                                  __attribute__((unused)) size_t size) {
    release(block);
}

static HT_NOINLINE void *realloc_slowly(void *block, size_t size) {
    return HT_REALLOCATE(block, size, HT_ALLOCATOR_MALLOC, ht_next.heap.realloc(block, size));
}

HT_INLINE void *reallocate(void *block, size_t size) {
    if (ht_likely(!ht_block_may_be_recorded(block) && ht_sampler_skips(size)))
        return ht_next.heap.realloc(block, size);
    return realloc_slowly(block, size);
}

HT_EXPORT void *realloc(void *block, size_t size) {
    return reallocate(block, size);
}

// glibc's reallocarray would come back to realloc by itself, but mimalloc's would not.
HT_EXPORT void *reallocarray(void *block, size_t count, size_t size) {
    if (!__builtin_mul_overflow(count, size, &size))
        return reallocate(block, size);
    errno = ENOMEM;
    return NULL;
}

HT_DEFINE_RARER_MALLOCS(HT_EXPORT, , ht_next.heap)
