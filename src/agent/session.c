#include "agent/session.h"

#include "agent/core/attachment.h"
#include "agent/core/clock.h"
#include "agent/core/lock.h"
#include "agent/core/pages.h"
#include "agent/count/block_table.h"
#include "agent/count/churn.h"
#include "agent/count/events.h"
#include "agent/count/measures.h"
#include "agent/count/pools.h"
#include "agent/count/ranges.h"
#include "agent/count/reservoir.h"
#include "agent/count/shadow.h"
#include "agent/loader/next.h"
#include "agent/process/interpreter.h"
#include "agent/process/thread_events.h"
#include "agent/snapshot/moments.h"
#include "agent/stacks/handoffs.h"
#include "agent/stacks/modules.h"
#include "agent/stacks/row_cache.h"
#include "agent/stacks/submitters.h"
#include "agent/store/rows.h"
#include "agent/store/slots.h"
#include "agent/store/stack_table.h"
#include "agent/threads/gate.h"
#include "agent/time/timers.h"
#include "agent/time/waits.h"
#include <errno.h>

const struct ht_settings ht_default_settings = {.version = HT_LEDGER_VERSION,
                                                .level = HT_LEVEL_COUNT,
                                                .sample_bytes = 64 * HT_KIB,
                                                .track_above_bytes = 256 * HT_KIB,
                                                .native_frames = HT_NATIVE_ALWAYS,
                                                .depth = 512,
                                                .max_ledger_bytes = 256 * HT_MIB};

static bool make_tables(bool is_restartable, int32_t parent_pid) {
    ht_pages_start();
    if (!ht_block_table_start() || !ht_ledger_open(is_restartable, parent_pid))
        return false;
    ht_peak_start();
    ht_shadow_start();
    ht_ranges_start();
    ht_events_start();
    ht_measures_start();
    ht_reservoir_start();
    ht_walkers_start();
    if (!ht_stack_table_start())
        return false;
    ht_thread_pools_start();
    ht_submitters_start();
    ht_agent.has_tables = ht_rows_start() && ht_row_cache_start() && ht_slots_start() && ht_modules_start() &&
                          ht_thread_events_start() && ht_threads_start() && ht_interpreter_start();
    return ht_agent.has_tables;
}

static bool reset_tables(void) {
    if (!ht_lock())
        return false;
    bool is_reset = ht_ledger_reset();
    if (is_reset) {
        ht_rows_reset();
        ht_churn_reset();
        ht_peak_reset();
        ht_threads_reset();
        ht_walkers_reset();
    }
    ht_unlock();
    return is_reset;
}

bool ht_session_require_tables(void) {
    if (ht_agent.has_tables || ht_agent.is_abandoned)
        return !ht_agent.is_abandoned;
    ht_settings = ht_default_settings;
    return make_tables(true, 0);
}

void ht_session_apply(void) {
    bool is_measuring = ht_agent.slow_flags & HT_SLOW_MEASURES, is_abandoned = ht_load(ht_agent.is_abandoned);
    bool sees_all = !is_abandoned && (is_measuring || (ht_agent.level && ht_agent.level != HT_LEVEL_SAMPLE));
    ht_store(ht_agent.sees_all_frees, sees_all);
    ht_store(ht_agent.sees_all_sizes, sees_all ? SIZE_MAX : 0);
    // Both releases pair with the acquire in ht_step_inside: a thread that gets in sees the tables and the settings.
    ht_release(ht_agent.has_fast_path, sees_all && !ht_agent.slow_flags);
    bool is_open = !is_abandoned && (is_measuring || ht_agent.level);
    if (!(is_open && ht_blocks_are_wanted()) && ht_gate_close() && ht_agent.has_tables)
        ht_ranges_forget(); // The ranges would go out of date.
    if (!is_open || ht_load(ht_agent.is_abandoned))
        return;
    if (ht_load(ht_agent.gate) == HT_GATE_CLOSED && ht_agent.has_tables)
        ht_handoff_forget_tasks();
    ht_release(ht_agent.gate, HT_GATE_OPEN);
}

bool ht_session_start(const struct ht_settings *settings, enum ht_ownership ownership, uint64_t reservoir,
                      int32_t parent_pid) {
    HT_ASSERT(ht_tls.is_guarded && !ht_session.is_recording);
    if (!ht_gate_close())
        return false;
    const struct ht_settings last = ht_settings;
    ht_settings = *settings;
    if (!ht_settings.seed)
        ht_settings.seed = ht_hash_mix((uint64_t)ht_precise_now_ns()) + (uint64_t)ht_agent.pid;
    bool has_ledger = ht_agent.has_tables ? reset_tables() : make_tables(ownership != HT_OWNED_BY_LAUNCHER, parent_pid);
    bool is_started = has_ledger && (ht_settings.level == HT_LEVEL_SAMPLE || ht_shadow_require()) &&
                      ht_reservoir_open(reservoir) && (!ht_settings.logs_events || ht_events_open()) &&
                      ht_timers_start();
    if (is_started) {
        if (ht_next.is_bypassed)
            ht_ledger_note(HT_NOTE_OWN_MALLOC);
        ht_agent.slow_flags |= (reservoir ? HT_SLOW_RESERVOIR : 0) | (ht_settings.logs_events ? HT_SLOW_EVENTS : 0);
        ht_store(ht_agent.recording_number, ht_agent.recording_number + 1);
        ht_store(ht_agent.level, (uint8_t)ht_settings.level);
        ht_tls.countdown = 0;
        ht_session.ownership = ownership;
        ht_session.reservoir = reservoir;
        ht_pools_reset(parent_pid);
        ht_waits_start();
        ht_snapshots_start();
        ht_release(ht_session.is_recording, true); // With the acquire in heaptide_active.
    } else if (!has_ledger) {
        ht_settings = last;
    }
    ht_session_apply();
    return is_started;
}

void ht_session_stop(void) {
    ht_store(ht_session.is_recording, false);
    ht_store(ht_attached_socket_id, 0);
    ht_timers_stop();
    bool is_alone = ht_gate_close();
    ht_store(ht_agent.level, 0);
    ht_agent.slow_flags &= HT_SLOW_MEASURES;
    // Release, with the recorder's acquire of the stop time: the ledger is final.
    ht_release(ht_ledger.header->stop_time_ns, ht_precise_now_ns());
    if (is_alone) {
        ht_block_table_clear();
        ht_shadow_clear();
        ht_ranges_forget_rows();
    }
    ht_session_apply();
}

void ht_session_stop_if_orphaned(void) {
    if (ht_session.is_recording && ht_attachment_has_lost_recorder())
        ht_session_stop();
}

struct ht_outside_call ht_outside_call_begin(void) {
    ht_upcall_init();
    ht_pages_wipe_on_fork(); // Before any lock is taken that a child could inherit.
    struct ht_outside_call scope = {ht_guard(), .saved_errno = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &scope.cancel_state);
    return scope;
}

void ht_outside_call_end(const struct ht_outside_call *scope) {
    ht_set_guard(scope->was_guarded);
    pthread_setcancelstate(scope->cancel_state, &(int){0});
    errno = scope->saved_errno;
}
