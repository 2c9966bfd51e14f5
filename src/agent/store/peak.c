#include "agent/store/peak.h"

#include "agent/core/clock.h"
#include "agent/core/rlimits.h"
#include "agent/core/state.h"

HT_HOT struct ht_peak ht_peak;

enum { PATIENCE = 512, QUICK_HANDOVER_NS = 20000, QUICK_HANDOVERS = 32, UNTIMED_HANDOVERS = 128 };

// Relaxed throughout: these only steer when shares are settled, and a lost update costs one more or one fewer.
static struct turns {
    _Alignas(64) struct ht_share *shares;
    int64_t tick_ns, last_handover_ns;
    uint32_t handovers_in_tick, quick_handovers;
    int64_t dated_peak_bytes;
    uint32_t visits; // Raised by each thread that runs out of patience.
} turns;

void ht_peak_start(void) {
    ht_peak = (struct ht_peak){0};
    turns = (struct turns){0};
}

void ht_peak_reset(void) {
    ht_peak = (struct ht_peak){0};
    turns.dated_peak_bytes = 0;
    for (struct ht_share *share = turns.shares; share; share = share->next)
        *share = (struct ht_share){.next = share->next};
}

void ht_peak_register(struct ht_share *share) {
    share->next = turns.shares;
    ht_release(turns.shares, share);
}

// Invariant: the total is the sum of all `settled`, whichever threads race here.
static void move_into_total(struct ht_share *share) {
    int64_t live = ht_load(share->live);
    if (live != ht_load(share->settled))
        ht_add(ht_peak.total, live - ht_exchange(share->settled, live));
    int64_t blocks = ht_load(share->live_blocks);
    if (blocks != ht_load(share->settled_blocks))
        ht_add(ht_peak.total_blocks, blocks - ht_exchange(share->settled_blocks, blocks));
}

static void move_all_into_total(void) {
    for (struct ht_share *share = ht_acquire(turns.shares); share; share = share->next)
        move_into_total(share);
}

void ht_peak_restart_high(void) {
    move_all_into_total();
    ht_peak_raise((struct ht_tally){ht_load(ht_peak.total), ht_load(ht_peak.total_blocks)});
}

static void hand_baton_to(struct ht_share *share) {
    struct ht_share *last = ht_exchange(ht_peak.baton, share);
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

static bool is_alone_again(struct ht_share *share) {
    if (share->patience >= 0)
        return false;
    share->patience = PATIENCE;
    uint32_t last_visit = share->last_visit;
    share->last_visit = ht_add(turns.visits, 1);
    return share->last_visit == last_visit + 1;
}

static void check_peak(void) {
    int64_t total = ht_load(ht_peak.total);
    if (total > ht_load(ht_peak.high.bytes))
        ht_peak_raise((struct ht_tally){total, ht_load(ht_peak.total_blocks)});
    // The holder of the baton may have raised the peak to this already, without stopping to read the clock.
    if (total == ht_peak_epoch() && total != ht_load(turns.dated_peak_bytes)) {
        ht_store(turns.dated_peak_bytes, total);
        ht_store(ht_ledger.header->peak_time_ns, ht_precise_now_ns());
    }
}

void ht_peak_settle(struct ht_share *share) {
    struct ht_share *baton = ht_load(ht_peak.baton);
    if (baton == HT_PEAK_PARALLEL) {
        if (is_alone_again(share))
            hand_baton_to(share);
    } else if (baton != share) {
        // The event log has threads take turns under its lock, so the peak can stay exact.
        hand_baton_to(!ht_settings.logs_events && handovers_are_quick() ? HT_PEAK_PARALLEL : share);
    }
    int64_t grown_bytes = share->live - ht_load(share->settled);
    move_into_total(share);
    check_peak();
    if (grown_bytes > 0)
        ht_rlimits_watch((size_t)grown_bytes);
}

void ht_peak_settle_and_subtract(struct ht_share *share, struct ht_tally weight) {
    ht_peak_settle(share);
    ht_store(share->live, share->live - weight.bytes);
    ht_add_alone(&share->live_blocks, -weight.blocks);
    if (weight.bytes > HT_PEAK_SLACK)
        move_into_total(share);
}

void ht_peak_retire(struct ht_share *share) {
    hand_baton_to(NULL);
    move_into_total(share);
    check_peak();
}
