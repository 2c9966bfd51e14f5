#include "agent/store/peak.h"

#include "agent/core/clock.h"
#include "agent/core/rlimits.h"
#include "agent/core/state.h"

HT_HOT struct ht_peak ht_peak;

enum { CALLS_PER_POLL = 512, QUICK_HANDOVER_NS = 20000, QUICK_HANDOVERS = 32, UNTIMED_HANDOVERS = 128 };

// Relaxed throughout: the statistics only steer when counters are flushed, and a lost update costs one more or one
// fewer.
static struct turns {
    _Alignas(64) struct ht_peak_counter *counters;
    int64_t tick_ns, last_handover_ns;
    uint32_t handovers_in_tick, quick_handovers;
    int64_t dated_peak_bytes;
    uint32_t polls; // Raised by each thread that polls, to tell the others that it is running.
} turns;

void ht_peak_start(void) {
    ht_peak = (struct ht_peak){0};
    turns = (struct turns){0};
}

void ht_peak_reset(void) {
    ht_peak = (struct ht_peak){0};
    turns.dated_peak_bytes = 0;
    for (struct ht_peak_counter *counter = turns.counters; counter; counter = counter->next)
        *counter = (struct ht_peak_counter){.next = counter->next};
}

void ht_peak_register(struct ht_peak_counter *counter) {
    counter->next = turns.counters;
    ht_release(turns.counters, counter); // With the acquire in move_all_into_total.
}

// Invariant: the total is the sum of all `flushed`, whichever threads race here.
static void move_into_total(struct ht_peak_counter *counter) {
    int64_t live = ht_load(counter->live);
    if (live != ht_load(counter->flushed))
        ht_add(ht_peak.total, live - ht_exchange(counter->flushed, live));
    int64_t blocks = ht_load(counter->live_blocks);
    if (blocks != ht_load(counter->flushed_blocks))
        ht_add(ht_peak.total_blocks, blocks - ht_exchange(counter->flushed_blocks, blocks));
}

static void move_all_into_total(void) {
    // Acquire, with the release in ht_peak_register: the list is whole.
    for (struct ht_peak_counter *counter = ht_acquire(turns.counters); counter; counter = counter->next)
        move_into_total(counter);
}

struct ht_tally ht_peak_live(void) {
    struct ht_tally sum = {0};
    // Acquire, with the release in ht_peak_register: the list is whole.
    for (const struct ht_peak_counter *counter = ht_acquire(turns.counters); counter; counter = counter->next)
        sum = ht_tally_plus(sum, (struct ht_tally){ht_load(counter->live), ht_load(counter->live_blocks)});
    return sum;
}

void ht_peak_restart_high(void) {
    move_all_into_total();
    ht_peak_raise((struct ht_tally){ht_load(ht_peak.total), ht_load(ht_peak.total_blocks)});
}

static void hand_token_to(struct ht_peak_counter *counter) {
    struct ht_peak_counter *last = ht_exchange(ht_peak.token, counter);
    if (last == HT_PEAK_PARALLEL)
        move_all_into_total();
    else if (last)
        move_into_total(last);
}

// Timing a handover is a system call, which is spared unless there have been many since the kernel's last tick.
static bool handovers_are_many(void) {
    int64_t tick_ns = ht_coarse_now_ns();
    uint32_t count = tick_ns == ht_load(turns.tick_ns) ? ht_load(turns.handovers_in_tick) + 1 : 0;
    ht_store(turns.tick_ns, tick_ns);
    ht_store(turns.handovers_in_tick, count);
    return count > UNTIMED_HANDOVERS;
}

static bool handovers_are_quick(void) {
    if (!handovers_are_many())
        return false;
    int64_t now = ht_precise_now_ns();
    uint32_t quick = now - ht_load(turns.last_handover_ns) < QUICK_HANDOVER_NS ? ht_load(turns.quick_handovers) + 1 : 0;
    ht_store(turns.last_handover_ns, now);
    ht_store(turns.quick_handovers, quick % QUICK_HANDOVERS);
    return quick == QUICK_HANDOVERS;
}

static bool is_alone_again(struct ht_peak_counter *counter) {
    if (counter->calls_until_poll >= 0)
        return false;
    counter->calls_until_poll = CALLS_PER_POLL;
    uint32_t last_poll = counter->last_poll;
    counter->last_poll = ht_add(turns.polls, 1);
    return counter->last_poll == last_poll + 1;
}

static void check_peak(void) {
    int64_t total = ht_load(ht_peak.total);
    if (total > ht_load(ht_peak.high.bytes))
        ht_peak_raise((struct ht_tally){total, ht_load(ht_peak.total_blocks)});
    // The holder of the token may have raised the peak to this already, without stopping to read the clock.
    if (total == ht_peak_epoch() && total != ht_load(turns.dated_peak_bytes)) {
        ht_store(turns.dated_peak_bytes, total);
        ht_store(ht_ledger.header->peak_time_ns, ht_precise_now_ns());
    }
}

// Flushes the counter, takes the token if that is due, and checks the peak.
static void flush(struct ht_peak_counter *counter) {
    struct ht_peak_counter *token = ht_load(ht_peak.token);
    if (token == HT_PEAK_PARALLEL) {
        if (is_alone_again(counter))
            hand_token_to(counter);
    } else if (token != counter) {
        // The event log has threads take turns under its lock, so the peak can stay exact.
        hand_token_to(!ht_settings.logs_events && handovers_are_quick() ? HT_PEAK_PARALLEL : counter);
    }
    int64_t grown_bytes = counter->live - ht_load(counter->flushed);
    move_into_total(counter);
    check_peak();
    if (grown_bytes > 0)
        ht_rlimits_watch((size_t)grown_bytes);
    if (ht_unlikely(ht_settings.takes_snapshots) && grown_bytes > 0)
        ht_upcall_heap_grew((size_t)grown_bytes);
}

void ht_peak_add_and_flush(struct ht_peak_counter *counter, struct ht_tally weight) {
    ht_store(counter->live, counter->live + weight.bytes);
    ht_add_alone(&counter->live_blocks, weight.blocks);
    flush(counter);
}

void ht_peak_flush_and_subtract(struct ht_peak_counter *counter, struct ht_tally weight) {
    flush(counter);
    ht_store(counter->live, counter->live - weight.bytes);
    ht_add_alone(&counter->live_blocks, -weight.blocks);
    if (weight.bytes > HT_PEAK_SLACK)
        move_into_total(counter);
}

void ht_peak_retire(struct ht_peak_counter *counter) {
    hand_token_to(NULL);
    move_into_total(counter);
    check_peak();
}
