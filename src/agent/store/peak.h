// Keeps the process's live total well enough to know the moment of the peak, without a shared write on each call.
//
// Each thread adds to its own share, and now and then settles it into the total. One thread at a time holds the baton,
// and taking it settles the last holder, so while threads take turns the holder knows the total to the byte and checks
// the peak on every allocation. When the baton changes hands too often the threads are running in parallel: then
// nobody holds it, and each checks the peak only when it settles, which it does every HT_PEAK_SLACK bytes.
#pragma once

#include "agent/store/ledger_file.h"
#include "arch/arch.h"

#define HT_PEAK_SLACK ((int64_t)(32 * HT_KIB))

struct ht_share {
    int64_t live;    // Only the owner writes it.
    int64_t settled; // The part of `live` that is in the total. Any thread may exchange it.
    int64_t live_blocks, settled_blocks;
    int32_t patience; // Calls left, while running in parallel, before the next look at the others.
    uint32_t last_visit;
    struct ht_share *next;
};

struct ht_peak {
    _Alignas(64) struct ht_share *baton;
    int64_t total, total_blocks;
    struct ht_tally high; // The peak since ht_peak_restart_high, which is never above the ledger's.
};

extern HT_HIDDEN struct ht_peak ht_peak;

// The baton while threads run in parallel.
#define HT_PEAK_PARALLEL ((struct ht_share *)1)

void ht_peak_start(void);

// Forgets all counts. Needs the gate closed.
void ht_peak_reset(void);

// Lowers ht_peak.high to what is live.
void ht_peak_restart_high(void);

// Needs the lock. A share is registered once, and passes from thread to thread.
void ht_peak_register(struct ht_share *share);

// When a thread ends.
void ht_peak_retire(struct ht_share *share);

// Settles the share, takes the baton if that is due, and checks the peak.
void ht_peak_settle(struct ht_share *share);

HT_INLINE int64_t ht_peak_epoch(void) {
    return ht_load(ht_ledger.header->peak_bytes);
}

HT_INLINE void ht_peak_raise(struct ht_tally total) {
    ht_store(ht_peak.high.bytes, total.bytes);
    ht_store(ht_peak.high.blocks, total.blocks);
    // A plain store could lower the ledger's peak, if this thread was descheduled after reading it.
    int64_t peak = ht_peak_epoch();
    while (total.bytes > peak && !ht_compare_exchange(ht_ledger.header->peak_bytes, &peak, total.bytes))
        continue;
}

// Call it after the row has changed.
HT_INLINE void ht_peak_add(struct ht_share *share, struct ht_tally weight) {
    int64_t live = share->live + weight.bytes, pending = live - ht_load(share->settled);
    struct ht_share *baton = ht_load(ht_peak.baton);
    ht_store(share->live, live);
    ht_add_alone(&share->live_blocks, weight.blocks);
    if (ht_likely(baton == share && pending <= HT_PEAK_SLACK)) {
        int64_t total = ht_load(ht_peak.total) + pending;
        if (total > ht_load(ht_peak.high.bytes))
            ht_peak_raise((struct ht_tally){total, ht_load(ht_peak.total_blocks) + share->live_blocks -
                                                       ht_load(share->settled_blocks)});
    } else if (baton != HT_PEAK_PARALLEL || pending > HT_PEAK_SLACK || --share->patience < 0) {
        ht_peak_settle(share);
    }
}

// Subtracts if that needs no settling. Otherwise it returns false.
HT_INLINE bool ht_peak_subtracts_alone(struct ht_share *share, struct ht_tally weight) {
    struct ht_share *baton = ht_load(ht_peak.baton);
    int64_t live = share->live - weight.bytes;
    if (ht_unlikely(live - ht_load(share->settled) < -HT_PEAK_SLACK ||
                    (baton != share && (baton != HT_PEAK_PARALLEL || --share->patience < 0))))
        return false;
    ht_store(share->live, live);
    ht_add_alone(&share->live_blocks, -weight.blocks);
    return true;
}

void ht_peak_settle_and_subtract(struct ht_share *share, struct ht_tally weight);

// Call it before the row changes, so that a peak which another thread has reached is marked while the block is live.
HT_INLINE void ht_peak_subtract(struct ht_share *share, struct ht_tally weight) {
    if (!ht_peak_subtracts_alone(share, weight))
        ht_peak_settle_and_subtract(share, weight);
}
