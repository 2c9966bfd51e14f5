// Turns the ledgers of a process tree into a capture, one tick at a time. It is told the time, and never waits.
// Times are nanoseconds since the run began.
#pragma once

#include "recorder/resident/resident.h"
#include "recorder/resident/scan_rounds.h"
#include "recorder/snapshots/queue.h"
#include "recorder/tree/tree_peak.h"
#include "recorder/tree/unrecorded.h"
#include "recorder/waits/waits.h"

enum { HT_MOST_NEW_LEDGERS = 50 }; // Between two ticks, as a rule.

struct ht_recorder {
    struct ht_capture *capture;
    int64_t origin_ns; // When the run began, on the clock that the agents read.
    struct ht_interner interner;
    struct ht_pending pending;
    struct ht_processes processes;
    struct ht_unrecorded unrecorded;
    struct ht_resident resident;
    struct ht_proc_status earlier; // Of a running process that is about to send its first ledger.
    struct ht_rss_scan_rounds scans;
    struct ht_tree_peak peak;
    struct ht_waits waits;
    struct ht_snapshot_queue snapshots;
    ht_arrivals backlog;       // See ht_recorder_admit_some.
    ht_ledger_readers readers; // In the order of their arrival.
    ht_ledger_readers ended;   // Readers whose images have gone, and that are yet to be freed.
};

// `resolver` may be NULL. The recorder must not be moved afterwards, and owns none of its arguments.
void ht_recorder_init(struct ht_recorder *recorder, struct ht_capture *capture, struct ht_writer *writer,
                      struct ht_resolver *resolver, int64_t origin_ns);
void ht_recorder_deinit(struct ht_recorder *recorder);

// Closes the arrival's descriptor.
void ht_recorder_admit(struct ht_recorder *recorder, struct ht_arrival *arrival, int64_t now_ns);

// Admits the backlog in order, but only so many ledgers of processes that have gone, since a tick has all of theirs in
// memory at once. What is left needs further ticks.
void ht_recorder_admit_some(struct ht_recorder *recorder, int64_t now_ns);

// For between ticks, which do it too. Returns the most events that any one ring held.
size_t ht_recorder_drain_events(struct ht_recorder *recorder, int64_t now_ns);

// All that have arrived must have been admitted, or be in the backlog. Returns whether any row or the resident size has
// changed.
bool ht_recorder_tick(struct ht_recorder *recorder, int64_t now_ns);

// The last tick. Afterwards `readers` holds the images that are still running.
void ht_recorder_finish(struct ht_recorder *recorder, int64_t now_ns);

// Frees the ledgers of the others, which is slow if they are large. Another thread may do it while the capture is
// saved.
void ht_recorder_free_ended(struct ht_recorder *recorder);
