// The malloc family. A call that is not sampled costs one comparison and a jump to the program's own allocator.
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "agent/count/fast_path.h"
#include "agent/hooks/parts.h"
#include "agent/loader/next.h"

static HT_NOINLINE void *malloc_slowly(size_t size) {
    return HT_ALLOCATE(size, HT_ALLOCATOR_MALLOC, ht_next.heap.malloc(size));
}

// Spares a second test of what malloc_usually has tested.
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

HT_INLINE void *malloc_usually(size_t size) {
    // A large request may have to be made again; see rlimits.h.
    struct ht_thread *thread = size <= HT_SHADOW_MAX_SIZE ? ht_enter_fast_path() : NULL;
    if (!thread)
        return malloc_slowly(size);
    uint32_t row = ht_row_without_stack(thread, size, HT_ALLOCATOR_MALLOC);
    return row ? malloc_without_stack(size, thread, row) : malloc_with_stack(size, thread);
}

HT_EXPORT void *malloc(size_t size) {
    return ht_likely(ht_sampler_skips(size)) ? ht_next.heap.malloc(size) : malloc_usually(size);
}

static HT_NOINLINE void free_slowly(void *block) {
    ht_block_note_free(block);
    ht_next.heap.free(block);
}

static HT_NOINLINE void free_usually(void *block) {
    if (ht_free_fast(block))
        ht_next.heap.free(block);
    else
        free_slowly(block);
}

HT_INLINE void release(void *block) {
    if (ht_unlikely(ht_block_may_be_recorded(block)))
        free_usually(block);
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

// A product that overflows is harmless here, since the allocator refuses it.
static HT_NOINLINE void *calloc_slowly(size_t count, size_t size) {
    return HT_ALLOCATE(count * size, HT_ALLOCATOR_MALLOC, ht_next.heap.calloc(count, size));
}

HT_EXPORT void *calloc(size_t count, size_t size) {
    return ht_likely(ht_sampler_skips(count * size)) ? ht_next.heap.calloc(count, size) : calloc_slowly(count, size);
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

// glibc's would come back to realloc by itself, but mimalloc's would not.
HT_EXPORT void *reallocarray(void *block, size_t count, size_t size) {
    if (!__builtin_mul_overflow(count, size, &size))
        return reallocate(block, size);
    errno = ENOMEM;
    return NULL;
}

// `next` is a member of ht_next, which may be resolved only on the way in.
static HT_NOINLINE void *align_slowly(size_t alignment, size_t size, void *(*const *next)(size_t, size_t)) {
    return HT_ALLOCATE(size, HT_ALLOCATOR_MALLOC, (*next)(alignment, size));
}

HT_EXPORT void *memalign(size_t alignment, size_t size) {
    return ht_sampler_skips(size) ? ht_next.heap.memalign(alignment, size)
                                  : align_slowly(alignment, size, &ht_next.heap.memalign);
}

HT_EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    return ht_sampler_skips(size) ? ht_next.heap.aligned_alloc(alignment, size)
                                  : align_slowly(alignment, size, &ht_next.heap.aligned_alloc);
}

static HT_NOINLINE void *align_to_page_slowly(size_t size, void *(*const *next)(size_t)) {
    return HT_ALLOCATE(size, HT_ALLOCATOR_MALLOC, (*next)(size));
}

HT_EXPORT void *valloc(size_t size) {
    return ht_sampler_skips(size) ? ht_next.heap.valloc(size) : align_to_page_slowly(size, &ht_next.heap.valloc);
}

HT_EXPORT void *pvalloc(size_t size) {
    return ht_sampler_skips(size) ? ht_next.heap.pvalloc(size) : align_to_page_slowly(size, &ht_next.heap.pvalloc);
}

static void *align_or_fail(void **result, size_t alignment, size_t size, int *error) {
    *error = ht_next.heap.posix_memalign(result, alignment, size);
    return *error ? NULL : *result;
}

static HT_NOINLINE int posix_memalign_slowly(void **result, size_t alignment, size_t size) {
    int error = 0;
    (void)HT_ALLOCATE(size, HT_ALLOCATOR_MALLOC, align_or_fail(result, alignment, size, &error));
    return error;
}

HT_EXPORT int posix_memalign(void **result, size_t alignment, size_t size) {
    return ht_sampler_skips(size) ? ht_next.heap.posix_memalign(result, alignment, size)
                                  : posix_memalign_slowly(result, alignment, size);
}
