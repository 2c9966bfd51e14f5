#include "agent/core/state.h"

#include "agent/core/system.h"

struct ht_agent ht_agent;
struct ht_agent_session ht_session;
HT_HOT struct ht_ledger_view ht_ledger;
HT_HOT struct ht_settings ht_settings;
HT_HOT bool ht_stacks_are_off;
__thread struct ht_tls ht_tls __attribute__((tls_model("initial-exec")));

bool ht_is_agents_process(void) {
    return ht_agent.pid == ht_syscall(SYS_getpid);
}

void ht_ledger_note(enum ht_ledger_note note) {
    __atomic_fetch_or(&ht_ledger.header->notes, note, __ATOMIC_RELAXED);
}

void ht_agent_stop_seeing_all(void) {
    ht_store(ht_agent.has_fast_path, false);
    ht_store(ht_agent.sees_all_frees, false);
    ht_store(ht_agent.sees_all_sizes, 0);
}

void ht_agent_abandon(enum ht_ledger_note reason) {
    ht_ledger_note(reason);
    ht_store(ht_agent.is_abandoned, true);
    if (reason == HT_NOTE_OUT_OF_MEMORY)
        ht_store(ht_agent.is_short_of_memory, true);
    ht_agent_stop_seeing_all();
    // Release, with the acquire in ht_enter_slowly: a thread that finds the gate closed sees why.
    ht_release(ht_agent.gate, HT_GATE_CLOSED);
}
