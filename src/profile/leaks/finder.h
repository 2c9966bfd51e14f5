// Looks inside one group for the rows that grow, since a leak may share its line with a cache that hides it.
#pragma once

#include "profile/leaks/call_paths.h"
#include "profile/leaks/site_history.h"

struct ht_leak_finder {
    const struct ht_row_histories *histories;
    const struct ht_call_path *paths;
    bool *is_growing; // For each row. All false between searches.
};

// Puts the growing rows of a set first, and returns them: none, all, or a part that stands clearly apart from the rest.
struct ht_row_set ht_growing_rows(const struct ht_leak_finder *finder, struct ht_row_set set);
