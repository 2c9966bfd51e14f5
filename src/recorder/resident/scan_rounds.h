// Decides when to take an RSS scan of which image. It is slow, so it is done in rounds that take a small share of the
// time, and only for the images whose memory has changed.
#pragma once

#include "recorder/ledger/reader.h"

struct ht_rss_scan_rounds {
    int64_t next_ns, spent_ns;
};

// Tells the process how much change is worth asking about. Each round does it too.
void ht_rss_scan_set_slack(const struct ht_ledger_reader *reader, int64_t now_ns);

// Whether a process that is about to end waits for the next tick.
bool ht_rss_scan_is_awaited(const ht_ledger_readers *readers);

// Lets a process go on, if it waits for one.
void ht_rss_scan_dismiss(const struct ht_ledger_reader *reader);

// Call it after the ledgers and the resident sizes have been read, and before the tick is committed.
void ht_rss_scan_round(struct ht_rss_scan_rounds *rounds, const ht_ledger_readers *readers, int64_t now_ns,
                       bool is_last_tick);
