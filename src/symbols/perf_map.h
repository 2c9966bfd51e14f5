// The names of generated code, from the text that a runtime writes for perf: a line of "START SIZE name" for each
// function, in hexadecimal. A later line overrules an earlier one. A zeroed map is empty.
#pragma once

#include "base/bytes.h"
#include "base/map.h"

struct ht_perf_map {
    uint64_t read_bytes; // Of the file, up to the end of a line.
    ht_buffer last_line; // Tells a file that has grown from one that was written anew.
    ht_buffer names;
    HT_VECTOR(struct ht_perf_entry) entries;
    struct ht_map newest_entries; // For each bucket of addresses, an index plus 1.
};

// Leaves it empty.
void ht_perf_map_free(struct ht_perf_map *map);

// Reads the whole lines that are new in the file, and returns whether there were any. Past 64 MiB of names and entries,
// the older ones are forgotten.
bool ht_perf_map_update(struct ht_perf_map *map, int fd);

// NULL if the address has no name. The name lasts until the next update.
const char *ht_perf_map_find(const struct ht_perf_map *map, uint64_t address);
