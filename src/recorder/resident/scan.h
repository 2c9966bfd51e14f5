// Explains one image's resident memory, from its mappings, the spans in its ledger and its rows.
#pragma once

#include "recorder/ledger/reader.h"

// Call it between reading the rows and committing the tick. It adds an RSS scan, and the steps from `untouched`, which
// is that of the image's last RSS scan, to the new one, and sets the rows of unseen pools. It does nothing if the
// process cannot be looked at.
void ht_rss_scan_take(struct ht_ledger_rows *rows, const struct ht_ledger_map *map, bool is_forked, int64_t now_ns,
                      ht_untouched_rows *untouched);
