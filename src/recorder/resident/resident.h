// The resident memory of each image, and of the tree with shared pages counted once.
//
// Proportional sizes are too slow to read at every tick. They are read in rounds that take a small share of the time,
// and between rounds each process is assumed to share as much as it did. A tree whose pages lie still has fewer rounds.
#pragma once

#include "base/proc.h"
#include "recorder/ledger/reader.h"

struct ht_resident {
    int64_t next_look_ns;            // When to ask again whether pages have moved.
    int64_t round_ns, round_cost_ns; // Of the last round.
    size_t round_running;            // The processes that it saw.
};

// Updates the readers, and fills in the resident part of `usage`.
void ht_resident_measure(struct ht_resident *resident, const ht_ledger_readers *readers, struct ht_usage *usage);

// After a tick's RSS scans: measures again if they have found that the processes share much less than was thought, as
// after workers have copied their parent's pages.
void ht_resident_follow_scans(struct ht_resident *resident, const ht_ledger_readers *readers, struct ht_usage *usage);
