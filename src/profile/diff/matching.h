// Finds the lines of one run in another, although they have moved or been edited, or the checkout lies elsewhere.
#pragma once

#include "profile/places.h"

// What a line, or another group of a table, is known by. Any text may be empty.
struct ht_line {
    const char *file, *function, *source;
    uint32_t number; // 0 if unknown.
    int64_t value;   // What it owns, which helps to pair lines that have no text in common. May be 0.
};

// The texts are borrowed. The file's path is cut to what would be the same on another machine.
struct ht_line ht_line_of(const struct ht_places *places, const struct ht_place *place);

// Hashes the line's three texts.
uint64_t ht_line_hash(const struct ht_line *line);

#define HT_NO_MATCH UINT32_MAX

// For each old line, the index of the new one that it became, or HT_NO_MATCH. The caller frees it.
uint32_t *ht_match_lines(const struct ht_line *old, size_t old_count, const struct ht_line *new, size_t new_count);

// For each old place, the new one, or 0. No two have the same. The values are by place. The caller frees it.
uint32_t *ht_match_places(const struct ht_places *old, const int64_t *old_values, const struct ht_places *new,
                          const int64_t *new_values);
