// Reads /proc/PID/pagemap through a window, for lookups that mostly run upward.
#pragma once

#include <unistd.h>

#include "arch/arch.h"
#include "recorder/resident/regions.h"

#define HT_PAGE_IS_PRESENT ((uint64_t)1 << 63)
#define HT_PAGE_IS_EXCLUSIVE ((uint64_t)1 << 56) // No other process maps it.

struct ht_pagemap {
    struct ht_regions *regions;
    bool has_failed; // The file could not be read, or the regions' bound on the work has been reached.
    uint64_t first_page, count;
    uint64_t entries[512];
};

// The entry of the page at an address below `limit`, or 0 once reading has failed.
static inline uint64_t ht_pagemap_entry(struct ht_pagemap *map, uint64_t address, uint64_t limit) {
    uint64_t page = address / ht_page_size();
    if (page - map->first_page >= map->count && !map->has_failed) {
        map->first_page = page;
        map->count = ht_min((limit - 1) / ht_page_size() + 1 - page, HT_COUNT(map->entries));
        size_t length = map->count * sizeof *map->entries;
        map->has_failed =
            map->count > map->regions->pages_left ||
            pread(map->regions->pagemap, map->entries, length, (off_t)(page * sizeof *map->entries)) != (ssize_t)length;
        map->regions->pages_left -= map->has_failed ? 0 : map->count;
    }
    return map->has_failed ? 0 : map->entries[page - map->first_page];
}
