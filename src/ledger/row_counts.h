// How a row's live tally is changed and read without a lock; ledger.h says what the fields mean. The orders hold on a
// processor that reorders loads and stores, and if the process dies between any two stores. The model check in
// tests/libraries/test_weak_memory.py runs these functions.
#pragma once

#include "arch/arch.h"
#include "ledger/ledger.h"

// For the one thread that writes the row. `epoch` is the header's `peak_bytes`.
HT_INLINE void ht_row_change_alone(struct ht_ledger_row *row, int64_t epoch, int64_t bytes, int64_t blocks) {
    if (row->epoch != epoch) {
        // Releases, with the acquires in ht_row_read: whoever sees these sees the new peak, and then `saved` with
        // `epoch`.
        ht_release(row->saved.bytes, row->live.bytes);
        ht_release(row->saved.blocks, row->live.blocks);
        ht_release(row->epoch, epoch);
        __atomic_thread_fence(__ATOMIC_RELEASE); // With the same: no later count is seen before the epoch.
    }
    ht_add_alone(&row->live.bytes, bytes);
    ht_add_alone(&row->live.blocks, blocks);
}

static inline struct ht_tally ht_tally_acquire(const struct ht_tally *tally) {
    int64_t bytes = ht_acquire(tally->bytes);
    return (struct ht_tally){bytes, ht_acquire(tally->blocks)};
}

// Any number of threads may do this at once, and any of them may be frozen midway, so each does all of it. Nobody adds
// to `live` until the epoch is current. A thread that comes late fails its exchanges, or stores what is there already.
// Each acquire pairs with the exchanges and additions here.
static inline void ht_row_change_together(struct ht_ledger_row *row, int64_t epoch, struct ht_tally change) {
    for (int64_t seen = ht_acquire(row->epoch); seen < epoch; seen = ht_acquire(row->epoch)) {
        struct ht_tally saved = ht_tally_acquire(&row->saved), live = ht_tally_acquire(&row->live);
        if (ht_acquire(row->epoch) != seen)
            continue;
        ht_compare_exchange(row->saved.bytes, &saved.bytes, live.bytes);
        ht_compare_exchange(row->saved.blocks, &saved.blocks, live.blocks);
        ht_compare_exchange(row->epoch, &seen, epoch);
    }
    ht_add(row->live.bytes, change.bytes);
    ht_add(row->live.blocks, change.blocks);
}

// All but the key, in the reverse of the order in which it is stored. The acquires pair with both functions above.
static inline struct ht_ledger_row ht_row_read(const struct ht_ledger_row *row) {
    struct ht_ledger_row copy = {.live = ht_tally_acquire(&row->live)};
    copy.epoch = ht_acquire(row->epoch);
    copy.saved = ht_tally_acquire(&row->saved);
    copy.total = ht_tally_acquire(&row->total);
    return copy;
}
