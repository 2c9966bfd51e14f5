// Follows the rows of one ledger, and keeps its image's rows in the capture in step with them.
// The program may be writing meanwhile, so a reading is exact only once the program has gone.
#pragma once

#include "recorder/ledger/pending.h"
#include "recorder/ledger/stacks.h"
#include "recorder/ledger/starts.h"

struct ht_ledger_rows {
    struct ht_ledger_stacks stacks;
    struct ht_pending *pending;
    uint32_t image;
    struct ht_start start;

    int64_t live_bytes; // The sum of the rows.
    int64_t pool_bytes; // The part of that which is in unseen pools, and which the agent does not count.
    int64_t epoch;      // The agent's peak, which no race can spoil.
    int64_t peak_bytes; // The agent's peak with the pools as they were then, or a higher sum at some tick.
    bool has_own_peak;  // peak_bytes is a sum at a tick, and not the agent's.

    ht_ids members;      // The image's rows in the capture.
    ht_ids group_states; // For each group of the ledger, the index of its first state plus 1.
    HT_VECTOR(struct ht_row_state) states;
    ht_ids pools;              // The states of the rows of unseen pools.
    ht_ids last_dirty;         // Groups.
    ht_ids changed_since_peak; // States whose share of the peak may differ from what is live.
};

void ht_ledger_rows_deinit(struct ht_ledger_rows *rows);

// The capture's row for a thread's own row of the ledger, or 0 if there is none. It may be called between ticks.
uint32_t ht_ledger_rows_find(struct ht_ledger_rows *rows, uint32_t id);

void ht_ledger_rows_renumber(struct ht_ledger_rows *rows, const struct ht_renumbering *renumbering);

// Reads what has changed; the final reading reads everything.
void ht_ledger_rows_read(struct ht_ledger_rows *rows, bool is_final);

// The resident bytes of an unseen pool that go under one of the capture's nodes.
struct ht_pool_part {
    uint32_t node;
    int64_t bytes;
};

typedef HT_VECTOR(struct ht_pool_part) ht_pool_parts;

// After a reading: sets what the rows of unseen pools hold. Those rows are no `members`.
void ht_ledger_rows_set_pools(struct ht_ledger_rows *rows, const ht_pool_parts *parts);

// After the final reading: stores the rows' `end`. If the image `leaves`, nothing of it stays live.
void ht_ledger_rows_finish(struct ht_ledger_rows *rows, bool leaves);
