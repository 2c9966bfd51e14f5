// Every use of the agent's tables from a hook lies between ht_enter and ht_leave. Whoever starts or stops recording
// closes the gate, waits for the threads inside to leave, and then has the tables alone.
// Passing costs a thread two plain stores: it is the closer who pays for the memory barrier.
#pragma once

#include "agent/threads/thread.h"

bool ht_enter_slowly(void);

// A forked child's thread may point to a record that it has not inherited.
HT_INLINE bool ht_is_inside(void) {
    return ht_agent.has_tables && ht_tls.thread && ht_tls.thread->is_inside;
}

// For a thread that ht_enter_quickly has returned, which therefore has not exited.
HT_INLINE void ht_leave_quickly(struct ht_thread *thread) {
    HT_ASSERT(ht_tls.is_guarded && thread->is_inside);
    ht_release(thread->is_inside, false); // With the acquire in are_others_inside.
    ht_set_guard(false);
}

HT_INLINE void ht_leave(void) {
    if (ht_likely(!ht_tls.exited)) {
        ht_leave_quickly(ht_tls.thread);
        return;
    }
    ht_thread_detach(); // The thread has no other chance to return its record.
    ht_set_guard(false);
}

// For a guarded thread, and a byte of ht_agent that is `open` only while the gate is. The thread has been guarded since
// before it loaded `thread`, in case a signal handler forks.
HT_INLINE bool ht_step_inside(struct ht_thread *thread, const uint8_t *sign, uint8_t open) {
    ht_store(thread->is_inside, true);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    // Acquire, with the releases in ht_session_apply.
    if (ht_likely(ht_acquire(*sign) == open))
        return true;
    ht_store(thread->is_inside, false);
    return false;
}

// Returns the thread, guarded and inside, or NULL if that takes more than a step.
HT_INLINE struct ht_thread *ht_enter_quickly(const uint8_t *sign, uint8_t open) {
    if (ht_unlikely(ht_tls.is_guarded))
        return NULL;
    ht_set_guard(true);
    struct ht_thread *thread = ht_likely(ht_load(*sign) == open) ? ht_tls.thread : NULL;
    if (ht_likely(thread && ht_step_inside(thread, sign, open)))
        return thread;
    ht_set_guard(false);
    return NULL;
}

// Returns false if this call is not to be recorded. Otherwise the thread is guarded, has a record, and must call
// ht_leave.
HT_INLINE bool ht_enter(void) {
    return ht_likely(ht_enter_quickly(&ht_agent.gate, HT_GATE_OPEN)) || ht_enter_slowly();
}

// After the gate has been closed and the threads fenced. Returns false if another thread is still inside.
bool ht_gate_wait_until_empty(unsigned milliseconds);

// While a measure runs, threads wait at the gate instead of passing it by, until ht_session_apply.
// Returns false, having abandoned recording, if a thread is still inside after about five seconds.
bool ht_gate_close(void);
