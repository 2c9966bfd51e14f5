// What the rows of a table for people are called. The caller frees each text, which is not yet printable.
#pragma once

#include "profile/groups.h"

// etl.py:31, or db/__init__.py:7
char *ht_short_position(const struct ht_places *places, const struct ht_place *place);

// The user's file from the run's folder, and any other with its own folder.
char *ht_file_name(const struct ht_places *places, const struct ht_place *place);

// The function as people would say it: std::vector::push_back, or load for load.<locals>.<listcomp>.
char *ht_place_short_function(const struct ht_places *places, const struct ht_place *place);

// As ht_place_short_function, but with the template arguments where they tell two instances apart.
char *ht_place_distinct_function(const struct ht_places *places, const struct ht_place *place);

// etl.py:31 enrich
char *ht_line_name(const struct ht_places *places, const struct ht_place *place);

// pandas take_nd
char *ht_leaf_name(const struct ht_places *places, const struct ht_place *place);

char *ht_group_name(const struct ht_places *places, enum ht_grouping by, uint32_t member);

// What to call a group's `main_place`. NULL if that says nothing.
char *ht_callee_name(const struct ht_places *places, enum ht_grouping by, uint32_t main_place);

// Over a column of those. Not for the caller to free.
const char *ht_callee_heading(enum ht_grouping by, enum ht_view view);

// Ids differ from capture to capture, and change as one grows. So a row is known by a hash of its names, which is not
// 0.
typedef uint64_t ht_identity;

ht_identity ht_group_identity(const struct ht_places *places, enum ht_grouping by, uint32_t member);

// A group's name made printable, with its path shortened towards `columns`. What follows the path may still need a cut.
char *ht_name_within(const char *name, size_t columns, const char *ellipsis);
