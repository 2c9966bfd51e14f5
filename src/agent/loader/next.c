#include "agent/loader/next.h"

static void resolve_and_free(void *block) {
    ht_next_resolve();
    ht_next.heap.free(block);
}

HT_HOT struct ht_next ht_next = {.heap.free = resolve_and_free};

#define RESOLVE(name) ht_next.name = ht_address_from(first, #name);
#define RESOLVE_IN_HEAP(name) ht_next.heap.name = ht_address_from(first, #name);

void ht_next_resolve_allocator(const struct link_map *first) {
    HT_MALLOC_FAMILY(RESOLVE_IN_HEAP)
    const struct link_map *allocator = ht_definer_of(first, "malloc");
    if (allocator && !ht_is_libc(allocator))
        ht_object_describe(allocator, &ht_next.allocator);
}

// Threads that race here all store the same values.
HT_COLD void ht_next_resolve(void) {
    const struct link_map *own = ht_own_link(), *first_malloc = ht_definer_of(_r_debug.r_map, "malloc");
    ht_next.is_before_libc = own && ht_libc_from(own->l_next);
    ht_next.is_first_malloc = first_malloc == own;
    ht_next.is_bypassed = first_malloc == _r_debug.r_map && own != first_malloc;
    const struct link_map *first = own && ht_next.is_before_libc ? own->l_next : _r_debug.r_map;
    ht_next_resolve_allocator(first);
    HT_OTHER_NEXT_FUNCTIONS(RESOLVE)
    static const char *const jump_names[] = {"__sigsetjmp", "siglongjmp", "longjmp", "_longjmp", "__longjmp_chk"};
    for (size_t i = 0; i < HT_COUNT(jump_names); i++)
        ht_next.jumps[i] = ht_address_from(first, jump_names[i]);
    ht_release(ht_next.is_ready, true); // With the acquire in ht_next_require.
}
