// Wall time: finds out where the threads of the followed processes wait, without signalling or stopping any, and adds
// that time to the capture as steps of HT_SERIES_WAIT_TIME. Times are nanoseconds since the run began.
#pragma once

#include "recorder/ledger/reader.h"

// Zeroed but for its first field, it is ready.
struct ht_waits {
    struct ht_interner *interner;

    int64_t due_ns;  // Of the next round of samples.
    int64_t paid_ns; // By then, the rounds so far will have been within their share of a core.
    uint64_t rounds;

    uint32_t refusal_warning, refused_count;
    int first_refused_pid;
    bool has_warned_of_missed_events;
};

// Takes a round of samples if one is due. It reads the clock, to keep its cost down.
void ht_waits_sample(struct ht_waits *waits, const ht_ledger_readers *readers, int64_t now_ns);

// In each tick, once the ledgers have been read.
void ht_waits_tick(struct ht_waits *waits, const ht_ledger_readers *readers, int64_t now_ns, bool is_last);

// Before the reader is destroyed.
void ht_waits_forget(struct ht_ledger_reader *reader);

void ht_waits_renumber(struct ht_ledger_reader *reader, const struct ht_renumbering *renumbering);
