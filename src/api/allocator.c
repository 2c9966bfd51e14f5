#include "api/allocator.h"

#include <malloc.h>

#include "agent/loader/loader.h"

static bool ask_jemalloc(const struct link_map *library, struct heaptide_stats *stats) {
    int (*control)(const char *, void *, size_t *, void *, size_t) = ht_address_in(library, "mallctl");
    if (!control)
        return false;
    size_t size = sizeof(uint64_t);
    control("epoch", NULL, NULL, &(uint64_t){1}, size); // Refreshes the figures.
    control("stats.allocated", &stats->allocator_used_bytes, &size, NULL, 0);
    control("stats.mapped", &stats->allocator_capacity_bytes, &size, NULL, 0);
    stats->allocator_name = "jemalloc";
    return true;
}

static bool ask_tcmalloc(const struct link_map *library, struct heaptide_stats *stats) {
    int (*property)(const char *, uint64_t *) = ht_address_in(library, "MallocExtension_GetNumericProperty");
    if (!property)
        return false;
    uint64_t unmapped_bytes = 0;
    property("generic.current_allocated_bytes", &stats->allocator_used_bytes);
    property("generic.heap_size", &stats->allocator_capacity_bytes);
    property("tcmalloc.pageheap_unmapped_bytes", &unmapped_bytes);
    stats->allocator_capacity_bytes -= unmapped_bytes;
    stats->allocator_name = "tcmalloc";
    return true;
}

static bool ask_mimalloc(const struct link_map *library, struct heaptide_stats *stats, uint64_t counted_bytes) {
    void (*describe)(void *, void *, void *, void *, void *, uint64_t *committed, void *, void *) =
        ht_address_in(library, "mi_process_info");
    if (!describe)
        return false;
    describe(NULL, NULL, NULL, NULL, NULL, &stats->allocator_capacity_bytes, NULL, NULL);
    stats->allocator_used_bytes = counted_bytes;
    stats->allocator_name = "mimalloc";
    return true;
}

// glibc's struct mallinfo2, which older headers lack. Before 2.33 there are only the same fields as int.
struct glibc_figures {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

static bool ask_glibc(const struct link_map *library, struct heaptide_stats *stats) {
    struct glibc_figures (*wide)(void) = ht_address_in(library, "mallinfo2"), figures;
    struct mallinfo (*narrow)(void) = ht_address_in(library, "mallinfo");
    if (!narrow || !ht_is_libc(library))
        return false;
    if (wide) {
        figures = wide();
    } else {
        struct mallinfo old = narrow();
        figures = (struct glibc_figures){(unsigned)old.arena, .hblkhd = (unsigned)old.hblkhd,
                                         .uordblks = (unsigned)old.uordblks};
    }
    stats->allocator_used_bytes = figures.uordblks + figures.hblkhd;
    stats->allocator_capacity_bytes = figures.arena + figures.hblkhd;
    stats->allocator_name = "glibc";
    return true;
}

void ht_describe_allocator(struct heaptide_stats *stats, uint64_t counted_bytes) {
    const struct link_map *library = ht_definer_of(_r_debug.r_map, "malloc");
    if (library && library == ht_own_link() && library->l_prev)
        library = ht_definer_of(library->l_next, "malloc");
    if (!ask_jemalloc(library, stats) && !ask_tcmalloc(library, stats) &&
        !ask_mimalloc(library, stats, counted_bytes) && !ask_glibc(library, stats))
        stats->allocator_name = "unknown";
}
