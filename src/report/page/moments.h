// The page's timeline: some of the capture's ticks, and all that changed from one of them to the next.
#pragma once

#include "report/page/cells.h"

// The ids of about `most` ticks, in order: the fullest of each bin of time, some that have an RSS scan, the last, and
// those that the query names. The caller frees it.
ht_ids ht_moments_choose(const struct ht_query *query, size_t most);

// Whether the last tick by that time is one of them.
bool ht_moments_have(const ht_ids *moments, const struct ht_capture *capture, int64_t time_ns);

// Writes their times, the shortest times that name them, and the usage of the tree and of each process that can be
// chosen.
void ht_moments_write_usage(const ht_ids *moments, const struct ht_page_model *model, ht_bundle *bundle);

// Writes how the cells changed. Gives up, and returns false, after `most` changes.
bool ht_moments_write_changes(const ht_ids *moments, const struct ht_capture *capture, const struct ht_cells *cells,
                              const char *name, size_t most, ht_bundle *bundle);
