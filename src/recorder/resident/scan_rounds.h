// Decides when to take an RSS scan of which image. It is slow, so it is done in rounds that take a small share of the
// time, and only for the images whose memory has changed.
#pragma once

#include "recorder/ledger/reader.h"

struct ht_rss_scan_rounds {
    int64_t next_ns, next_small_high_ns, spent_ns;
    int64_t faults, faulted_ns, next_faults_ns; // The tree's page faults, when they were counted, and the next look.
    // These bytes are the whole tree's.
    int64_t tick_bytes;          // At the last tick.
    int64_t scanned_bytes;       // The most at which all its processes were scanned.
    int64_t high_bytes, high_ns; // A level well above that, and since when the tree has been there; else 0.
    int64_t next_high_ns;        // The earliest time for another round at such a level.
    int64_t poll_ns;             // When ht_rss_scan_poll next has work to do.
};

// Tells the process how much change is worth asking about. Each round does it too.
void ht_rss_scan_set_slack(const struct ht_ledger_reader *reader, int64_t now_ns);

// Whether a process that is about to end waits for the next tick.
bool ht_rss_scan_is_awaited(const ht_ledger_readers *readers);

// Lets a process go on, if it waits for one.
void ht_rss_scan_dismiss(const struct ht_ledger_reader *reader);

// Watches for a new high while ticks are far apart. Returns whether a tick is needed now.
bool ht_rss_scan_poll(struct ht_rss_scan_rounds *rounds, const ht_ledger_readers *readers, int64_t now_ns);

// Call it after the ledgers have been read and `usage` has been measured, and before the tick is committed. It raises
// the resident high of `usage` to what the scans have found.
void ht_rss_scan_round(struct ht_rss_scan_rounds *rounds, const ht_ledger_readers *readers, struct ht_usage *usage,
                       bool is_last_tick);
