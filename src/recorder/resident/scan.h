// Explains one image's resident memory, from its mappings, the large blocks in its ledger and its rows.
#pragma once

#include "recorder/ledger/reader.h"

// Call it between reading the rows and committing the tick. It adds an RSS scan and the steps of untouched bytes since
// the last scan, and sets the rows of unseen pools. It does nothing if the process cannot be looked at.
void ht_rss_scan_take(struct ht_ledger_reader *reader, int64_t now_ns);
