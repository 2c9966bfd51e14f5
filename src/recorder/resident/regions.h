// Another process's mappings and which of their pages are resident, from /proc/PID/smaps and pagemap.
#pragma once

#include "base/search.h"
#include "base/vector.h"

enum ht_region_kind {
    HT_REGION_ANONYMOUS, // Nothing more is known.
    HT_REGION_MALLOC,    // One of glibc's arenas.
    HT_REGION_STACK,
    HT_REGION_FILE,
    HT_REGION_SHARED,
    HT_REGION_PROFILER,
    HT_REGION_KIND_COUNT
};

struct ht_region {
    uint64_t start, end;
    enum ht_region_kind kind;
    bool is_accessible;
    int64_t resident_bytes;
    int64_t anonymous_bytes, shared_bytes, proportional_bytes; // Of those.
    int64_t huge_bytes;         // From hugetlbfs, which the kernel leaves out of resident memory.
    uint64_t file, file_offset; // `file` is the same number in every process that maps the file.
    bool is_system_v;
};

struct ht_regions {
    HT_VECTOR(struct ht_region) all; // In order of address.
    bool has_other_malloc;           // jemalloc or the like is loaded, and its pages look like any others.
    int64_t resident_bytes;          // Of them all: no more than the kernel counted just before or just after.
    int pagemap;
    uint64_t pages_left; // That may yet be looked up.
};

// Returns false, leaving nothing to free, if the process has gone or may not be looked at.
bool ht_regions_init(struct ht_regions *regions, int pid);
void ht_regions_deinit(struct ht_regions *regions);

// The regions that overlap the addresses from `from` up to `to`.
#define ht_each_region_in(region, regions, from, to) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                  \
    for (const struct ht_region *region =                                                                              \
             (regions)->all.items +                                                                                    \
             ht_first_where(at, 0, (regions)->all.count, (regions)->all.items[at].end > (from));                       \
         (region) < (regions)->all.items + (regions)->all.count && (region)->start < (to); (region)++)

// How many of these bytes of the region are resident. Past a bound on the work, it is their share of the region's.
int64_t ht_regions_resident_bytes(struct ht_regions *regions, const struct ht_region *region, uint64_t start,
                                  uint64_t end);

// Counts as the process's own the pages that it shares with its snapshots' clones alone.
void ht_regions_leave_out_clones(struct ht_regions *regions, size_t clone_count);
