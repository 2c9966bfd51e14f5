// Keeps the process's live total well enough to know the moment of the peak, without a shared write on each call.
//
// Each thread adds to its own counter, and now and then flushes it into the total. One thread at a time holds the
// token, and taking it flushes the last holder, so while threads take turns the holder knows the total to the byte and
// checks the peak on every allocation. When the token changes hands too often the threads are running in parallel: then
// nobody holds it, and each checks the peak only when it flushes, which it does every HT_PEAK_SLACK bytes.
#pragma once

#include "agent/store/ledger_file.h"
#include "arch/arch.h"

#define HT_PEAK_SLACK ((int64_t)(32 * HT_KIB))

struct ht_peak_counter {
    int64_t live;    // Only its thread writes it.
    int64_t flushed; // The part of `live` that is in the total. Any thread may exchange it.
    int64_t live_blocks, flushed_blocks;
    int32_t calls_until_poll; // Calls left, while running in parallel, before the next poll for other threads.
    uint32_t last_poll;
    struct ht_peak_counter *next;
};

struct ht_peak {
    _Alignas(64) struct ht_peak_counter *token;
    int64_t total, total_blocks;
    struct ht_tally high; // The peak since ht_peak_restart_high, which is never above the ledger's.
};

extern HT_HIDDEN struct ht_peak ht_peak;

// The token while threads run in parallel.
#define HT_PEAK_PARALLEL ((struct ht_peak_counter *)1)

void ht_peak_start(void);

// Forgets all counts. Needs the gate closed.
void ht_peak_reset(void);

// Lowers ht_peak.high to what is live.
void ht_peak_restart_high(void);

// Needs the lock. A counter is registered once, and passes from thread to thread.
void ht_peak_register(struct ht_peak_counter *counter);

// When a thread ends.
void ht_peak_retire(struct ht_peak_counter *counter);

// The sum of all counters, whether flushed or not.
struct ht_tally ht_peak_live(void);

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

// Adds if that needs no flushing. Otherwise it returns false.
HT_INLINE bool ht_peak_adds_alone(struct ht_peak_counter *counter, struct ht_tally weight) {
    HT_ASSERT(weight.bytes >= 0);
    int64_t live = counter->live + weight.bytes, pending = live - ht_load(counter->flushed);
    struct ht_peak_counter *token = ht_load(ht_peak.token);
    if (ht_unlikely(pending > HT_PEAK_SLACK ||
                    (token != counter && (token != HT_PEAK_PARALLEL || --counter->calls_until_poll < 0))))
        return false;
    ht_store(counter->live, live);
    ht_add_alone(&counter->live_blocks, weight.blocks);
    int64_t total = ht_likely(token == counter) ? ht_load(ht_peak.total) + pending : 0;
    if (token == counter && total > ht_load(ht_peak.high.bytes))
        ht_peak_raise((struct ht_tally){total, ht_load(ht_peak.total_blocks) + counter->live_blocks -
                                                   ht_load(counter->flushed_blocks)});
    return true;
}

void ht_peak_add_and_flush(struct ht_peak_counter *counter, struct ht_tally weight);

// Call it after the row has changed.
HT_INLINE void ht_peak_add(struct ht_peak_counter *counter, struct ht_tally weight) {
    if (!ht_peak_adds_alone(counter, weight))
        ht_peak_add_and_flush(counter, weight);
}

// Subtracts if that needs no flushing. Otherwise it returns false.
HT_INLINE bool ht_peak_subtracts_alone(struct ht_peak_counter *counter, struct ht_tally weight) {
    struct ht_peak_counter *token = ht_load(ht_peak.token);
    int64_t live = counter->live - weight.bytes;
    if (ht_unlikely(live - ht_load(counter->flushed) < -HT_PEAK_SLACK ||
                    (token != counter && (token != HT_PEAK_PARALLEL || --counter->calls_until_poll < 0))))
        return false;
    ht_store(counter->live, live);
    ht_add_alone(&counter->live_blocks, -weight.blocks);
    return true;
}

void ht_peak_flush_and_subtract(struct ht_peak_counter *counter, struct ht_tally weight);

// Call it before the row changes, so that a peak which another thread has reached is marked while the block is live.
HT_INLINE void ht_peak_subtract(struct ht_peak_counter *counter, struct ht_tally weight) {
    if (!ht_peak_subtracts_alone(counter, weight))
        ht_peak_flush_and_subtract(counter, weight);
}
