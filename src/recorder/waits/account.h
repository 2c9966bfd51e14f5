// Divides up the time that one thread spent off the processors. How much that is comes from the kernel's clocks, so
// that waiting and running add up to the thread's life. Samples only say where it belongs.
#pragma once

#include "recorder/waits/task.h"

struct ht_wait_account {
    int64_t time_ns; // As of this moment,
    struct ht_task_clocks clocks;
    uint32_t node; // when it was blocked here. 0 if it was not.

    // Not charged to any stack yet. Either may be a little negative, while the clocks catch up.
    int64_t blocked_ns, runnable_ns;
};

struct ht_observation {
    int64_t time_ns;
    struct ht_task_clocks clocks;
    uint32_t node;       // Where it is blocked; 0 if it is not.
    bool may_have_slept; // Since the observation before.
};

// What to charge to the stacks of the observation before, and of this one.
struct ht_wait_split {
    int64_t earlier_ns, later_ns;
};

struct ht_wait_split ht_wait_account_update(struct ht_wait_account *account, struct ht_observation observation);

// Settles a negative debt against the other, for when no more observations will come.
void ht_wait_account_close(struct ht_wait_account *account);
