// Unmaps the agent's memory when the program nears a limit on its own. core/rlimits.h decides when.
#include "agent/core/fence.h"
#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "agent/count/block_table.h"
#include "agent/store/ledger_file.h"
#include "agent/threads/gate.h"
#include "agent/time/sample.h"
#include "agent/time/timers.h"

// Needs the session's lock, which keeps the gate from being opened again.
static void give_back(void) {
    ht_agent_abandon(HT_NOTE_OUT_OF_MEMORY);
    if (ht_agent.has_tables)
        ht_fence_all_threads();
    // Briefly, since the caller may hold a lock of the program's allocator that a thread inside is waiting for.
    if (ht_agent.has_tables && !ht_gate_wait_until_empty(200))
        return;
    ht_timers_stop();
    if (ht_load(ht_agent.is_timing) || !ht_time_samples_wait() || !ht_lock())
        return;
    ht_store(ht_agent.has_given_back, true);
    ht_pages_give_back();
    ht_ledger_give_back();
    ht_block_table_seal();
    ht_unlock();
}

// Memory may have run short while the tables were being made.
static bool may_give_back(void) {
    bool is_outside = ht_agent.has_tables ? !ht_is_inside() : ht_load(ht_agent.is_short_of_memory);
    return is_outside && !ht_load(ht_is_sandboxed) && !ht_holds_locks() && ht_is_agents_process();
}

// A thread that finds another one at it waits, since its own request needs the room too.
bool ht_upcall_give_back(int64_t least_bytes) {
    enum { MOST_TRIES = 5, NAP_US = 1000, MOST_NAPS = 250 };
    if (ht_load(ht_agent.has_given_back) || ht_load(ht_agent.give_back_tries) >= MOST_TRIES || !may_give_back() ||
        (int64_t)(ht_pages_mapped_bytes() + ht_ledger_mapped_bytes() + HT_FILTER_SIZE) < least_bytes)
        return ht_load(ht_agent.has_given_back);
    bool was_guarded = ht_guard(), is_locked = false;
    for (unsigned naps = 0; !is_locked && naps < MOST_NAPS; naps++) {
        is_locked = pthread_mutex_trylock(&ht_agent.session_lock) == 0;
        if (!is_locked)
            ht_nap(NAP_US);
    }
    if (is_locked && !ht_agent.has_given_back)
        give_back();
    ht_add(ht_agent.give_back_tries, 1);
    if (is_locked)
        pthread_mutex_unlock(&ht_agent.session_lock);
    ht_set_guard(was_guarded);
    return ht_load(ht_agent.has_given_back);
}
