// The threads of one process, as its agent announces them and as /proc lists them, and the rows that they wait in.
#pragma once

#include "recorder/ledger/reader.h"
#include "recorder/waits/account.h"

enum ht_presence {
    HT_ANNOUNCED, // Not looked for in /proc yet.
    HT_PRESENT,
    HT_DEAD, // But still listed in /proc.
    HT_GONE,
};

struct ht_waiter {
    struct ht_task task;
    struct ht_task_status status; // As last read.
    enum ht_presence presence;
    uint32_t thread, origin; // The capture's. `thread` is 0 until it is announced or asked for.
    uintptr_t work_address;  // See struct ht_thread_event.
    uint32_t loop_node;      // Where it last waited in an event loop, or 0.
    struct ht_wait_account account;
    bool is_stack_current; // The account's node holds for as long as its clocks stand.
    uint64_t unmoved_rounds;

    struct ht_tally unsaved; // Since the last tick, at this node.
    uint32_t unsaved_node;
};

struct ht_waiters {
    struct ht_ledger_reader *reader;
    HT_VECTOR(struct ht_waiter) all;
    struct ht_map by_own_tid; // To indexes plus 1.
    uint32_t event_count;     // As far as it has been read,
    int64_t read_ns;          // and when that was.
    bool has_missed_events;
    bool has_suspended_tasks; // Their waits then stand for those of the event loops.
};

void ht_waiters_deinit(struct ht_waiters *waiters);

// Takes in the thread events that the agent has published.
void ht_waiters_read_events(struct ht_waiters *waiters, int64_t now_ns);

// Lists the process's threads, if they may have changed. Returns false if /proc does not show the process.
bool ht_waiters_list(struct ht_waiters *waiters, int64_t now_ns);

// Brings the thread's account up to the observation, and charges what that settles.
void ht_waiters_update(struct ht_waiters *waiters, struct ht_waiter *waiter, struct ht_observation observation);

// The capture's thread. One that has not been announced goes by the kernel's name for it.
uint32_t ht_waiters_thread(const struct ht_waiters *waiters, struct ht_waiter *waiter);

// For time whose stack is not known: a marker under the place where the thread was started.
uint32_t ht_waiters_marker(const struct ht_waiters *waiters, const struct ht_waiter *waiter, const char *words);

void ht_waiters_charge(struct ht_waiters *waiters, struct ht_waiter *waiter, uint32_t node, struct ht_tally time);

// Passes on the charges as steps of this tick, and drops the threads that have gone.
void ht_waiters_save(struct ht_waiters *waiters);

// Spreads that time over the CPU steps of the tick so far. That of threads which have gone is all charged.
void ht_spread_runnable_time(struct ht_waiters *waiters);
