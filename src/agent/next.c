#include "agent/next.h"

static void resolve_and_free(void *block) {
    ht_next_resolve();
    ht_next.free(block);
}

struct ht_next ht_next = {.free = resolve_and_free};

// Threads that race here all store the same values.
HT_COLD void ht_next_resolve(void) {
    const struct link_map *own = ht_own_link();
    const struct link_map *first = own && ht_definer_of(own->l_next, "malloc") ? own->l_next : _r_debug.r_map;
#define RESOLVE(name) ht_next.name = (__typeof__(ht_next.name))ht_address_in(ht_definer_of(first, #name), #name)
    RESOLVE(malloc);
    RESOLVE(free);
    RESOLVE(calloc);
    RESOLVE(realloc);
    RESOLVE(memalign);
    RESOLVE(aligned_alloc);
    RESOLVE(posix_memalign);
    RESOLVE(valloc);
    RESOLVE(pvalloc);
    RESOLVE(mmap);
    RESOLVE(munmap);
    RESOLVE(mremap);
    RESOLVE(mprotect);
    RESOLVE(pthread_create);
    RESOLVE(pthread_setname_np);
    RESOLVE(prctl);
    RESOLVE(wait4);
    RESOLVE(waitpid);
    RESOLVE(waitid);
    RESOLVE(_exit);
    RESOLVE(dlclose);

    const struct link_map *allocator = ht_definer_of(first, "malloc");
    if (!ht_symbol_in(allocator, "gnu_get_libc_version"))
        ht_object_describe(allocator, &ht_next.allocator);
    ht_next.is_bypassed = ht_definer_of(_r_debug.r_map, "malloc") != own;
    ht_release(ht_next.is_ready, true);
}
