#include "agent/threads/gate.h"

#include "agent/core/fence.h"
#include "agent/core/system.h"
#include "agent/loader/next.h"

enum { NAP_US = 100, MOST_NAPS = 30000 };

HT_NOINLINE bool ht_enter_slowly(void) {
    ht_next_require();
    if (ht_unlikely(ht_load(ht_agent.gate) == HT_GATE_UNSTARTED))
        ht_upcall_init();
    if (ht_tls.is_guarded)
        return false;
    ht_set_guard(true);
    for (unsigned naps = 0; naps < MOST_NAPS && ht_load(ht_agent.gate) != HT_GATE_CLOSED; naps++) {
        uint8_t gate = ht_acquire(ht_agent.gate); // With the release in ht_session_apply: the tables exist.
        struct ht_thread *thread = gate == HT_GATE_OPEN ? ht_thread_require() : NULL;
        if (thread && ht_step_inside(thread, &ht_agent.gate, HT_GATE_OPEN))
            return true;
        if (gate == HT_GATE_UNSTARTED)
            break;
        ht_nap(NAP_US);
    }
    ht_set_guard(false);
    return false;
}

static bool are_others_inside(void) {
    // Acquire, with the release in ht_leave: a thread that has left is done with the tables.
    for (const struct ht_thread *thread = ht_threads(); thread; thread = thread->next)
        if (thread != ht_tls.thread && ht_acquire(thread->is_inside))
            return true;
    return false;
}

bool ht_gate_wait_until_empty(unsigned milliseconds) {
    for (unsigned naps = 0; naps < milliseconds * 1000 / NAP_US && are_others_inside(); naps++)
        ht_nap(NAP_US);
    return !are_others_inside();
}

bool ht_gate_close(void) {
    ht_store(ht_agent.has_fast_path, false);
    bool pauses = ht_load(ht_agent.slow_flags) & HT_SLOW_MEASURES && !ht_load(ht_agent.is_abandoned);
    if (ht_exchange(ht_agent.gate, pauses ? HT_GATE_PAUSED : HT_GATE_CLOSED) == HT_GATE_OPEN)
        ht_fence_all_threads();
    for (unsigned naps = 0; ht_agent.has_tables && !ht_load(ht_agent.is_abandoned) && are_others_inside(); naps++) {
        if (naps == MOST_NAPS)
            ht_agent_abandon(HT_NOTE_STUCK_LOCK);
        ht_nap(NAP_US);
    }
    return !ht_load(ht_agent.is_abandoned);
}
