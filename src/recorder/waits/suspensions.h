// Samples where the asyncio tasks of one process are suspended, and charges each the time for which it waits there.
// That takes the place of the event loop's own wait.
#pragma once

#include "recorder/waits/stack.h"
#include "recorder/waits/waiters.h"

// A zeroed one is ready.
struct ht_suspensions {
    int64_t sampled_ns, due_ns; // When the last round was, and when the next may be.
    uint64_t draws;
    size_t seen_symbols; // Of the capture's, none of which is a coroutine.
    bool may_have_tasks;
    int loop_tid; // The thread that was seen in an event loop: 0 for none, and -1 for several.

    // Since the last tick.
    HT_VECTOR(struct ht_suspension {
        uint32_t node;
        struct ht_tally time;
    }) unsaved;
    struct ht_map unsaved_ids; // From a node to its index plus 1.
};

void ht_suspensions_deinit(struct ht_suspensions *suspensions);

// For a thread that has been read: notes whether it only waits for its event loop's next event.
void ht_suspensions_note_wait(struct ht_suspensions *suspensions, struct ht_waiter *waiter,
                              const struct ht_remote_stack *stack, uint32_t node);

// Takes a round of samples if one is due.
void ht_suspensions_sample(struct ht_suspensions *suspensions, struct ht_waiters *waiters,
                           struct ht_remote_stack *stack, int64_t now_ns);

// Passes on the charges as steps of this tick.
void ht_suspensions_save(struct ht_suspensions *suspensions, struct ht_waiters *waiters);
