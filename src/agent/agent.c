// The agent's life. It wakes at the first allocation or in its constructor, and again in each forked child.
#include "agent/core/state.h"

#include <unistd.h>

#include "agent/core/pages.h"
#include "agent/core/recorder_link.h"
#include "agent/core/system.h"
#include "agent/hooks/hooks.h"
#include "agent/loader/next.h"
#include "agent/process/inheritance.h"
#include "agent/session.h"
#include "agent/stacks/starters.h"
#include "agent/store/ledger_file.h"
#include "agent/time/timers.h"
#include "base/hash.h"

struct ht_agent ht_agent;
HT_HOT struct ht_settings ht_settings;
HT_HOT bool ht_stacks_are_off;
__thread struct ht_tls ht_tls __attribute__((tls_model("initial-exec")));

static void wake_in_new_program(void) {
    struct ht_settings settings;
    if (ht_inherited_settings(&settings, &ht_own_starter) && !ht_other_agent() &&
        (!settings.only_pid || settings.only_pid == (uint64_t)ht_agent.pid) &&
        ht_session_start(&settings, HT_OWNED_BY_LAUNCHER, 0, 0)) {
        ht_hooks_install_early();
        ht_inheritance_offer(&settings);
    }
}

static void wake_in_forked_child(struct ht_agent_session parent) {
    struct ht_settings settings = ht_settings;
    ht_own_starter = ht_starter_after_fork();
    // Workers that drew alike would all err the same way.
    settings.seed = ht_hash_mix(settings.seed + parent.forks) | 1;
    enum ht_ownership ownership = parent.ownership == HT_OWNED_BY_LAUNCHER ? parent.ownership : HT_OWNED_BY_PROGRAM;
    if (parent.is_recording && !settings.only_pid && !ht_is_sandboxed)
        ht_session_start(&settings, ownership, parent.reservoir, parent.pid);
}

HT_COLD void ht_agent_init(void) {
    ht_next_require();
    // The loader allocates before there is an environment to read.
    uint8_t gate = HT_GATE_UNSTARTED;
    if (ht_tls.busy || (!environ && !ht_session.pid) || !ht_compare_exchange(ht_agent.gate, &gate, HT_GATE_CLOSED))
        return;
    ht_tls = (struct ht_tls){0};
    ht_set_guard(true);
    struct ht_agent_session parent = ht_session;
    ht_agent.pid = (int32_t)ht_syscall(SYS_getpid);
    ht_session = (struct ht_agent_session){.pid = ht_agent.pid};
    if (parent.pid)
        wake_in_forked_child(parent);
    else
        wake_in_new_program();
    ht_set_guard(false);
}

bool ht_is_agents_process(void) {
    return ht_agent.pid == ht_syscall(SYS_getpid);
}

void ht_agent_abandon(enum ht_ledger_note reason) {
    ht_ledger_note(reason);
    ht_store(ht_agent.is_abandoned, true);
    if (reason == HT_NOTE_OUT_OF_MEMORY)
        ht_store(ht_agent.is_short_of_memory, true);
    ht_store(ht_agent.has_fast_path, false);
    ht_release(ht_agent.gate, HT_GATE_CLOSED);
    ht_store(ht_agent.sees_all_frees, false);
    ht_store(ht_agent.sees_all_sizes, 0);
}

// A signal handler may fork while its thread is in a hook, and the child may return there. That child needs the tables
// to finish the hook, and is not recorded.
static bool is_in_hook(void) {
    return ht_tls.busy && ht_agent.has_tables;
}

static void before_fork(void) {
    ht_add(ht_session.forks, 1);
    ht_starter_before_fork(HT_CALLER());
    if (is_in_hook())
        ht_pages_set_inherited(true);
}

static void in_parent(void) {
    ht_starter_after_fork();
    if (is_in_hook())
        ht_pages_set_inherited(false);
}

// The child would wake at its first sample anyway. Waking now names children that allocate little.
static void in_forked_child(void) {
    if (is_in_hook()) {
        ht_ledger_replace_with_scratch();
        ht_session.is_recording = ht_agent.is_timing = ht_agent.has_time_tables = false;
        ht_agent_abandon(HT_NOTE_STUCK_LOCK);
        return;
    }
    bool was_not_wiped = ht_agent.pid && (ht_is_sandboxed || !ht_is_agents_process());
    if (was_not_wiped)
        ht_pages_clear(&ht_agent, sizeof ht_agent);
    ht_agent_init();
    bool was_guarded = ht_tls.busy;
    ht_set_guard(true);
    ht_hooks_after_fork();
    ht_timers_begin_thread(false);
    ht_set_guard(was_guarded);
}

// What cannot be done from inside a hook, where libc may hold its locks.
__attribute__((constructor(101))) static void on_load(void) {
    ht_agent_init();
    if (ht_other_agent())
        return;
    ht_set_guard(true);
    ht_inheritance_hide();
    pthread_atfork(before_fork, in_parent, in_forked_child);
    if (ht_agent.level)
        ht_hooks_update();
    ht_timers_begin_thread(false);
    ht_set_guard(false);
}
