// Finds the peak of all processes together: the largest of the sums at each tick, and of each image's own peak plus the
// others at the nearest tick. Keeps the rows' `tree_peak` and the run's `peak_bytes`.
#pragma once

#include "recorder/ledger/reader.h"

struct ht_tree_peak {
    int64_t bytes; // By the agents' own figures.
    // The image whose own peak is part of the tree's, or 0. Later readings make its rows exact.
    uint32_t leader;
};

// Call it when all ledgers have been read, before any image leaves. Returns the most heap there was since the last
// tick.
int64_t ht_tree_peak_update(struct ht_tree_peak *peak, struct ht_pending *pending, const ht_ledger_readers *readers,
                            int64_t last_tick_ns, int64_t now_ns);
