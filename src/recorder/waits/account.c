#include "recorder/waits/account.h"

#include "base/clock.h"

// A thread whose turns are shorter than this gives them up. Its time in the queue comes after waking, and so is spent
// inside the call that blocked.
#define SHORT_TURN_NS (500 * HT_MICROSECOND)

struct ht_wait_split ht_wait_account_update(struct ht_wait_account *account, struct ht_observation observation) {
    // A reading that came through the ledger may be anything.
    int64_t elapsed_ns = observation.time_ns - account->time_ns;
    int64_t cpu_ns = ht_min(ht_max(observation.clocks.cpu_ns - account->clocks.cpu_ns, 0), elapsed_ns + 60 * HT_SECOND);
    int64_t off_ns = elapsed_ns - cpu_ns, runnable_ns = off_ns;
    if (account->node || observation.node || observation.may_have_slept) {
        uint64_t turns = observation.clocks.turns - account->clocks.turns;
        bool was_preempted = turns && cpu_ns > 0 && (uint64_t)cpu_ns / turns >= SHORT_TURN_NS;
        int64_t queue_ns = ht_min(observation.clocks.queue_ns - account->clocks.queue_ns, off_ns);
        runnable_ns = was_preempted ? ht_max(queue_ns, 0) : 0;
    }
    account->runnable_ns += runnable_ns;
    account->blocked_ns += off_ns - runnable_ns;

    // A wait that no sample has met goes to the next that one does discover, which is right on average.
    struct ht_wait_split split = {0};
    if (account->blocked_ns > 0 && (account->node || observation.node)) {
        split.earlier_ns = account->node ? account->blocked_ns / (observation.node ? 2 : 1) : 0;
        split.later_ns = account->blocked_ns - split.earlier_ns;
        account->blocked_ns = 0;
    }
    account->time_ns = observation.time_ns;
    account->clocks = observation.clocks;
    account->node = observation.node;
    return split;
}

void ht_wait_account_close(struct ht_wait_account *account) {
    int64_t sum_ns = ht_max(account->blocked_ns + account->runnable_ns, 0);
    account->blocked_ns = ht_min(ht_max(account->blocked_ns, 0), sum_ns);
    account->runnable_ns = sum_ns - account->blocked_ns;
}
