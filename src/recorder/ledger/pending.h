// Gathers what the ledgers say during one tick, and keeps track of the rows that a new tree peak would have to visit.
// Until the tick is committed, the `live` of the capture's rows is that of the tick before.
#pragma once

#include "capture/timeline.h"
#include "capture/writer.h"

struct ht_pending {
    struct ht_capture *capture;
    struct ht_writer *writer;
    ht_changes changes;
    HT_VECTOR(struct ht_step) steps;
    ht_ids unsettled; // Has every row whose `tree_peak`, `live` and, in a running image, `peak` are not all equal.
    HT_VECTOR(struct ht_pending_row {
        uint32_t change; // Its index in `changes` plus 1.
        bool is_unsettled;
    }) rows;
};

void ht_pending_deinit(struct ht_pending *pending);

// The row's change in this tick, to add to. Call it also for a row whose `peak` changes. Valid until the next call.
struct ht_change *ht_pending_change(struct ht_pending *pending, uint32_t row);

// Adds to one series of a row. It may be called between ticks, and more than once for the same series and row.
static inline void ht_pending_step(struct ht_pending *pending, enum ht_series series, uint32_t row,
                                   struct ht_tally change) {
    ht_vector_push(&pending->steps, (struct ht_step){.series = series, .row = row, .change = change});
}

// With this tick's change.
struct ht_tally ht_pending_live(const struct ht_pending *pending, uint32_t row);

void ht_pending_commit(struct ht_pending *pending, struct ht_usage usage);

// Directly after a commit.
void ht_pending_renumber(struct ht_pending *pending, const struct ht_renumbering *renumbering);
