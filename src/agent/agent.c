// The agent's life. It starts at the first allocation or in its constructor, and again in each forked child.
#include <unistd.h>

#include "agent/core/pages.h"
#include "agent/core/recorder_link.h"
#include "agent/core/system.h"
#include "agent/hooks/hooks.h"
#include "agent/loader/next.h"
#include "agent/process/forked_blocks.h"
#include "agent/process/inheritance.h"
#include "agent/session.h"
#include "agent/stacks/starters.h"
#include "agent/store/ledger_file.h"
#include "agent/time/timers.h"
#include "base/hash.h"

static void init_in_new_program(void) {
    struct ht_settings settings;
    if (ht_inherited_settings(&settings, &ht_own_starter) && !ht_other_agent() &&
        (!settings.only_pid || settings.only_pid == (uint64_t)ht_agent.pid) &&
        ht_session_start(&settings, HT_OWNED_BY_LAUNCHER, 0, 0)) {
        ht_hooks_install_early();
        ht_inheritance_offer(&settings);
    }
}

static void init_in_forked_child(struct ht_agent_session parent) {
    struct ht_settings settings = ht_settings;
    ht_own_starter = ht_starter_after_fork();
    // Workers that drew alike would all err the same way.
    settings.seed = ht_hash_mix(settings.seed + parent.forks) | 1;
    enum ht_ownership ownership = parent.ownership == HT_OWNED_BY_LAUNCHER ? parent.ownership : HT_OWNED_BY_PROGRAM;
    if (parent.is_recording && !settings.only_pid && !ht_is_sandboxed)
        ht_session_start(&settings, ownership, parent.reservoir, parent.pid);
}

HT_COLD void ht_upcall_init(void) {
    ht_next_require();
    // The loader allocates before there is an environment to read.
    uint8_t gate = HT_GATE_UNSTARTED;
    if (ht_tls.is_guarded || (!environ && !ht_session.pid) ||
        !ht_compare_exchange(ht_agent.gate, &gate, HT_GATE_CLOSED))
        return;
    ht_tls = (struct ht_tls){0};
    ht_set_guard(true);
    struct ht_agent_session parent = ht_session;
    ht_agent.pid = (int32_t)ht_syscall(SYS_getpid);
    ht_session = (struct ht_agent_session){.pid = ht_agent.pid};
    if (parent.pid)
        init_in_forked_child(parent);
    else
        init_in_new_program();
    ht_set_guard(false);
}

// A signal handler may fork while its thread is in a hook, and the child may return there. That child needs the tables
// to finish the hook, and is not recorded.
static bool is_in_hook(void) {
    return ht_tls.is_guarded && ht_agent.has_tables;
}

static void before_fork(void) {
    ht_add(ht_session.forks, 1);
    ht_starter_before_fork(HT_CALLER());
    ht_forked_blocks_list();
    if (is_in_hook())
        ht_pages_set_inherited(true);
}

static void in_parent(void) {
    ht_starter_after_fork();
    ht_forked_blocks_drop();
    if (is_in_hook())
        ht_pages_set_inherited(false);
}

// The child's agent would start at its first sample anyway. Starting it now names children that allocate little.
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
    ht_upcall_init();
    bool was_guarded = ht_guard();
    ht_forked_blocks_adopt();
    ht_hooks_after_fork();
    ht_timers_begin_thread(false);
    ht_set_guard(was_guarded);
}

// What cannot be done from inside a hook, where libc may hold its locks.
__attribute__((constructor(101))) static void on_load(void) {
    ht_upcall_init();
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
