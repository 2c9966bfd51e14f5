// libc's own malloc, where the hooks in hooks/malloc.c do not lead to it. A library that is opened with RTLD_DEEPBIND
// binds to libc even when the rest of the program uses another allocator, and its blocks must still come from libc.
#include "agent/count/fast_path.h"
#include "agent/hooks/parts.h"
#include "agent/loader/next.h"

static struct ht_malloc_family libc;

static void hook_free(void *block) {
    if (ht_block_may_be_recorded(block))
        ht_block_note_free(block);
    libc.free(block);
}

static HT_NOINLINE void *realloc_slowly(void *block, size_t size, bool counts_result) {
    return HT_REALLOCATE(block, size, HT_ALLOCATOR_MALLOC,
                         (reallocation.is_picked &= counts_result, libc.realloc(block, size)));
}

HT_INLINE void *reallocate(void *block, size_t size, bool counts_result) {
    if (!ht_block_may_be_recorded(block) && (!counts_result || ht_sampler_skips(size)))
        return libc.realloc(block, size);
    return realloc_slowly(block, size, counts_result);
}

static void *hook_realloc(void *block, size_t size) {
    return reallocate(block, size, true);
}

static void *hook_realloc_as_free(void *block, size_t size) {
    return reallocate(block, size, false);
}

HT_DEFINE_ALLOCATING_HOOK(static, hook_, libc, malloc, (size_t size), (size), size)
HT_DEFINE_RARER_MALLOCS(static, hook_, libc)

// clang-format off
#define HOOK(name) {#name, hook_##name, (void **)&libc.name}
#define FREES HOOK(free), {"free_sized", hook_free}, {"free_aligned_sized", hook_free}

// Wrappers call libc by these names, so they count no new block.
static struct ht_redirection aliases[] = {
    {"__libc_free", hook_free, (void **)&libc.free}, {"__libc_realloc", hook_realloc_as_free, (void **)&libc.realloc},
};
static struct ht_redirection frees[] = {FREES, {"realloc", hook_realloc_as_free}};
// libc's reallocarray calls the program's realloc, whoever has called it.
static struct ht_redirection family[] = {
    FREES, HOOK(realloc), HOOK(malloc), HOOK(calloc), HOOK(memalign), HOOK(aligned_alloc), HOOK(posix_memalign),
    HOOK(valloc), HOOK(pvalloc),
};
// clang-format on

void ht_redirect_libc_malloc(enum ht_libc_malloc_role role, bool on) {
    const struct link_map *library = ht_libc_from(_r_debug.r_map);
    ht_redirect(aliases, HT_COUNT(aliases), library, on);
    if (role == HT_LIBC_MALLOC_WRAPPED)
        ht_redirect(frees, HT_COUNT(frees), library, on);
    else if (role == HT_LIBC_MALLOC_REPLACED)
        ht_redirect(family, HT_COUNT(family), library, on);
}
