#include "agent/time/timers.h"

#include <signal.h>
#include <sys/prctl.h>

#include "agent/core/attachment.h"
#include "agent/core/lock.h"
#include "agent/stacks/handoffs.h"
#include "agent/stacks/python.h"
#include "agent/stacks/python_threads.h"
#include "agent/time/sample.h"
#include "agent/time/signal.h"
#include "agent/time/thread_clock.h"
#include "agent/time/timer_table.h"

static void flush(struct ht_time_sample *sample, struct ht_timer *timer) {
    int64_t ns = ht_timer_take_ns(timer);
    if (!ns)
        return;
    struct ht_time_key key = timer->key;
    key.node = ht_time_node(0, timer->routine ? ht_time_native_frame(sample, timer->routine) : 0);
    key.node = ht_time_node(key.node, ht_time_markers.not_sampled);
    ht_time_add(key, ns, 0);
}

// A thread from a bare clone may share its thread-local storage or have none, and a runtime such as Go's may move the
// thread pointer at any time. glibc keeps a thread's id in its descriptor, which that leads to.
static bool has_own_storage(int tid) {
    pthread_t self = ht_thread_descriptor();
    return tid && ht_is_readable(self) && ht_is_readable(self + HT_KIB) && ht_tid_of(self) == tid;
}

static uint32_t base_of(const struct ht_thread *thread) {
    if (!thread)
        return 0;
    return thread->member.pool ? ht_handoff_base(thread->member.pool, thread) : thread->origin;
}

// A pool's thread that was running before the recording, and has not been through a hook since, is known by its stack.
static uint32_t base_by_stack(const struct ht_time_sample *sample, const struct ht_thread *thread) {
    struct ht_thread_pool *pool = NULL;
    for (size_t i = 1; !pool && i <= ht_min(sample->native_count, (size_t)HT_THREAD_ROOT_FRAMES); i++)
        pool = ht_thread_pool_at(sample->native[sample->native_count - i].address);
    return pool ? ht_handoff_base(pool, thread) : 0;
}

// For the calling thread, whose record may be NULL.
static void identify(struct ht_time_sample *sample, struct ht_timer *timer, const struct ht_thread *thread) {
    timer->routine = thread ? (uintptr_t)thread->routine : 0;
    timer->key.slot = thread && ht_load(thread->has_right_slot) ? thread->slot : 0;
    timer->key.name = 0;
    if (timer->key.slot)
        return;
    char *name = sample->text.bytes;
    const char *known = thread && thread->name[0] ? thread->name : timer->python_name;
    if (*known)
        memcpy(name, known, HT_THREAD_NAME_BYTES);
    else if (ht_syscall(SYS_prctl, PR_GET_NAME, name))
        *name = '\0';
    timer->key.name = ht_time_text(&sample->text, strnlen(name, HT_THREAD_NAME_BYTES));
}

// Code that blocks every signal relies on no handler looking at it: it may be switching stacks or thread pointers.
static bool blocks_every_signal(const ucontext_t *context) {
    const uint64_t telling = 1UL << (SIGPROF - 1) | 1UL << (SIGHUP - 1) | 1UL << (SIGUSR2 - 1) | 1UL << (SIGURG - 1);
    return (ht_peek(uint64_t, &context->uc_sigmask) & telling) == telling;
}

static void take_sample(struct ht_time_sample *sample, struct ht_timer *timer, const ucontext_t *context) {
    enum { MOST_DEFERRALS = 3 };
    bool has_storage = has_own_storage(timer->tid);
    const struct ht_thread *thread = has_storage ? ht_tls.thread : NULL;
    identify(sample, timer, thread);
    timer->key.origin = base_of(thread);
    context = ht_time_sample_context(sample, context);
    if (blocks_every_signal(context)) {
        flush(sample, timer);
        return;
    }
    // Python's frames are half linked for a few instructions only, so the time is left to the next sample.
    if (!ht_time_sample_begin(sample, has_storage) && timer->deferrals++ < MOST_DEFERRALS)
        return;
    timer->deferrals = 0;
    struct ht_time_key key = timer->key;
    ht_time_sample_finish(sample, context, &key);
    timer->key.is_python = key.is_python;
    if (!key.origin && !sample->python_count && !sample->is_python_broken && timer->tid != ht_agent.pid)
        key.origin = timer->key.origin = base_by_stack(sample, thread);
    int64_t ns = ht_timer_take_ns(timer);
    if (ns)
        ht_time_add(key, ns, 1);
}

static void remove_all_timers(void) {
    ht_timer_table_clear();
    ht_time_signal_stop();
}

// Recording may end without ht_timers_stop: when it is abandoned, or when whoever attached has gone.
static void do_housekeeping(void) {
    if (!ht_load(ht_agent.is_timing))
        return;
    if (ht_load(ht_agent.is_abandoned) || ht_attachment_has_lost_recorder())
        remove_all_timers();
    else
        ht_timer_table_update();
}

static void on_timer(uint32_t index, const ucontext_t *context) {
    struct ht_time_sample *sample = ht_time_sample_take();
    if (!sample)
        return;
    // An older kernel still delivers the signal of a timer that has been deleted.
    struct ht_timer *timer = ht_timer_at(index);
    if (ht_acquire(timer->tid) == ht_own_tid()) // With the release in ht_timer_add.
        take_sample(sample, timer, context);
    if (ht_timer_table_is_due() && ht_try_lock_at(&ht_agent.timers_lock)) {
        do_housekeeping();
        ht_unlock_at(&ht_agent.timers_lock);
    }
    ht_time_sample_give_back(sample);
}

static bool hold_timers(void) {
    if (!ht_load(ht_agent.is_timing) || !ht_is_agents_process() || !ht_lock_at(&ht_agent.timers_lock))
        return false;
    if (ht_load(ht_agent.is_timing))
        return true;
    ht_unlock_at(&ht_agent.timers_lock);
    return false;
}

static void describe_own(struct ht_timer *timer, bool is_ending) {
    struct ht_time_sample *sample = ht_time_sample_take();
    if (!sample)
        return;
    identify(sample, timer, ht_tls.thread);
    // What a thread has used since its last sample was most likely for the same call.
    if (is_ending)
        flush(sample, timer);
    else
        timer->key.origin = base_of(ht_tls.thread);
    ht_time_sample_give_back(sample);
}

void ht_timers_begin_thread(bool is_new) {
    struct ht_thread *thread = ht_tls.thread;
    if (!thread || !hold_timers())
        return;
    int tid = ht_own_tid();
    struct ht_timer *timer = ht_timer_of(tid);
    if (is_new)
        ht_time_signal_reclaim();
    // The timer may be that of an adopted thread which had the same id.
    if (timer && is_new) {
        ht_timer_remove(timer);
        timer = NULL;
    }
    timer = timer ? timer : ht_timer_add(tid, is_new, false);
    if (timer && timer->python_name[0] && !thread->name[0])
        ht_thread_rename(pthread_self(), timer->python_name);
    ht_thread_for_allocation();
    if (timer) {
        timer->key.is_python |= is_new && ht_object_holds(&ht_python.object, (uintptr_t)thread->routine);
        describe_own(timer, false);
    }
    ht_unlock_at(&ht_agent.timers_lock);
}

void ht_timers_end_thread(void) {
    if (!hold_timers())
        return;
    struct ht_timer *timer = ht_timer_of(ht_own_tid());
    if (timer) {
        describe_own(timer, true);
        ht_timer_remove(timer);
    }
    ht_unlock_at(&ht_agent.timers_lock);
}

static void take_name(pthread_t handle, const char *name) {
    int tid = ht_tid_of(handle);
    struct ht_timer *timer = tid ? ht_timer_of(tid) : NULL;
    if (timer)
        memcpy(timer->python_name, name, strlen(name) + 1);
}

void ht_timers_name_threads(void) {
    ht_timers_begin_thread(false);
    if (!hold_timers())
        return;
    ht_python_name_threads(take_name);
    ht_unlock_at(&ht_agent.timers_lock);
}

void ht_upcall_poll_timers(void) {
    if (!ht_load(ht_agent.is_timing) || !ht_tls.thread)
        return;
    ht_python_watch();
    if (!ht_load(ht_tls.thread->has_right_slot))
        ht_timers_begin_thread(false);
}

void ht_timers_spare_injected_thread(void) {
    if (hold_timers()) {
        const struct ht_timer *timer = ht_timer_of(ht_own_tid());
        if (timer && timer->id >= 0)
            ht_time_signal_postpone(timer->id);
        ht_unlock_at(&ht_agent.timers_lock);
    }
    ht_time_signal_drop_pending();
}

void ht_timers_adopt(int tid) {
    if (!hold_timers())
        return;
    if (!ht_timer_of(tid))
        ht_timer_add(tid, true, true);
    ht_unlock_at(&ht_agent.timers_lock);
}

void ht_timers_flush(void) {
    struct ht_time_sample *sample = ht_time_sample_take();
    if (!sample)
        return;
    for (size_t i = 0; i < ht_timer_count(); i++)
        flush(sample, ht_timer_at(i));
    ht_time_sample_give_back(sample);
}

bool ht_timers_start(void) {
    if (ht_ledger.time && ht_load(ht_is_sandboxed))
        ht_ledger_note(HT_NOTE_SANDBOXED);
    if (!ht_ledger.time || ht_load(ht_is_sandboxed))
        return true;
    bool has_tables = ht_agent.has_time_tables;
    if (!(has_tables || ht_timer_table_start()) || !ht_time_samples_open(has_tables) || !ht_thread_require() ||
        !ht_lock_at(&ht_agent.timers_lock))
        return false;
    ht_release(ht_agent.has_time_tables, true); // With the acquire in ht_time_samples_wait.
    ht_time_signal_start(on_timer, ht_timer_period_ns());
    ht_timer_add(ht_own_tid(), false, false);
    ht_release(ht_agent.is_timing, true); // With the acquire in ht_time_sample_take.
    ht_timer_table_update();
    ht_unlock_at(&ht_agent.timers_lock);
    return true;
}

void ht_timers_stop(void) {
    if (!hold_timers())
        return;
    ht_timers_flush();
    ht_store(ht_agent.is_timing, false);
    remove_all_timers();
    ht_unlock_at(&ht_agent.timers_lock);
    if (!ht_time_samples_wait())
        ht_agent_abandon(HT_NOTE_STUCK_LOCK);
}
