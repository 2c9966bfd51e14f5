// Follows how often work begins under each tag of one ledger, as steps of HT_SERIES_TAG_ENTRIES.
#pragma once

#include "recorder/ledger/time.h"

// For each tag, its entries as last read, plus 1. A zeroed one is ready.
typedef HT_VECTOR(uint64_t) ht_tag_entries;

// A tag's first reading only sets where it is counted from, since the program may have counted before the recording.
void ht_ledger_tags_read(ht_tag_entries *entries, struct ht_ledger_time *time);
