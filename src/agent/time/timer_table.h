// The threads whose CPU time is sampled, each with its timer and with how much of its time has been charged.
// Every function may be called in a signal handler, and needs ht_agent.timers_lock unless it says otherwise.
#pragma once

#include "ledger/ledger.h"
#include "ledger/time.h"

struct ht_timer {
    int tid;            // 0 if the timer is unused.
    int id;             // Negative if the system refused it.
    bool is_adopted;    // The thread may not tell us of its end.
    int64_t charged_ns; // By the thread's clock.

    unsigned deferrals;
    char python_name[HT_THREAD_NAME_BYTES]; // What Python called the thread when recording began.

    // As of the thread's last sample.
    struct ht_time_key key;
    uintptr_t routine;
};

// Once in each process, without the lock. Returns false if there is no memory.
bool ht_timer_table_start(void);

int64_t ht_timer_period_ns(void);

// Counting and indexing need no lock. A timer's signal carries its index, and any number gives some timer.
size_t ht_timer_count(void);
struct ht_timer *ht_timer_at(size_t index);

// NULL if the thread has none.
struct ht_timer *ht_timer_of(int tid);

// Unless the thread `is_new`, the time that it has used so far is not for us to charge. NULL if there is no room.
struct ht_timer *ht_timer_add(int tid, bool is_new, bool is_adopted);
void ht_timer_remove(struct ht_timer *timer);
void ht_timer_table_clear(void);

// Returns the time that has not been charged yet, which the caller then must charge. Any thread, no lock.
int64_t ht_timer_take_ns(struct ht_timer *timer);

// Adopts the threads that no hook has seen start, and forgets those that have gone unseen.
void ht_timer_table_update(void);

// Call it for each signal, without the lock. The more threads there are, the rarer an update is due.
bool ht_timer_table_is_due(void);
