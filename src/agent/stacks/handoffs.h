// Gives the work of a thread pool to the Python call that is waiting for it.
//
// A thread that hands work to a pool leaves a handoff there: the node of its Python stack, and the words of the
// interpreter that keep their values until the call returns. A thread of the pool has the kernel compare those words,
// and takes the node if they still hold. So the end of a call needs no hook, no thread reads another's frames, and
// neither side ever waits for the other.
//
// A pool that reads ahead goes on with a call's tasks after it has returned, and the next call that waits did not ask
// for them. Once a task is seen to outlive its call, no call gets the pool's work until the pool has been idle.
#pragma once

#include "agent/stacks/thread_pools.h"
#include "agent/threads/thread.h"

// Notes that the calling thread's present Python call has work for the pool. `submits`: it is waking one thread, as
// for a new task. From inside the gate.
void ht_handoff_publish(struct ht_thread *thread, struct ht_thread_pool *pool, bool submits, const void *hook_frame);

// Puts a thread that `starter` is about to create into a pool, which is a handoff too. From inside the gate.
void ht_handoff_enlist(struct ht_thread *thread, struct ht_thread *starter, struct ht_thread_pool *pool,
                       const void *hook_frame);

// The node that a thread of the pool should hang its stack from now: that of the one call which waits for the pool, or
// else the pool's marker. `thread` is NULL if it has no record. Signals: safe.
uint32_t ht_handoff_base(struct ht_thread_pool *pool, const struct ht_thread *thread);

// For a thread of a pool that is about to wait, or else to wake others. From inside the gate.
void ht_handoff_note_member(struct ht_thread *thread, bool waits, bool submits);

// Before the gate opens: while it was closed, the pools' threads have ended their tasks unseen.
void ht_handoff_forget_tasks(void);

void ht_handoff_update_base(struct ht_thread *thread, const void *hook_frame);

// Brings the calling thread's `base` up to date, and returns whether it is in a pool. From inside the gate.
HT_INLINE bool ht_handoff_follow(struct ht_thread *thread, const void *hook_frame) {
    if (ht_likely(!thread->member.pool && thread->member.pools_seen == ht_load(ht_thread_pool_count)))
        return false;
    ht_handoff_update_base(thread, hook_frame);
    return thread->member.pool;
}
