#include "recorder/waits/waits.h"

#include <errno.h>

#include "base/clock.h"
#include "base/hash.h"
#include "recorder/tree/proc.h"
#include "recorder/waits/round.h"
#include "recorder/waits/runnable.h"

// Samples take a twentieth of a core at most, after a start of this much.
enum { REST_PER_ROUND = 20 };
#define ADVANCE_NS (100 * HT_MILLISECOND)

#define LONG_OVERDUE_NS (500 * HT_MILLISECOND)

void ht_waits_forget(struct ht_ledger_reader *follower) {
    if (!follower->waiting)
        return;
    ht_waiters_deinit(&follower->waiting->waiters);
    ht_remote_stack_deinit(&follower->waiting->stack);
    free(follower->waiting);
    follower->waiting = NULL;
}

static const char *explain(int refusal) {
    if (refusal != EPERM && refusal != EACCES)
        return "this system has no way to read a thread from outside";
    if (ht_proc_ptrace_scope())
        return "the system forbids reading it from outside; see kernel.yama.ptrace_scope, or run with CAP_SYS_PTRACE";
    return "the system forbids reading it from outside; it is not dumpable, or is another user's, or a seccomp filter "
           "refuses process_vm_readv";
}

// A process that is starting a set-id program, or dying, may refuse for a moment.
static void warn_of_refusal(struct ht_waits *waits, struct ht_waiting_process *process) {
    enum { ENOUGH_ROUNDS = 2 };
    process->refused_rounds += process->refusal != 0;
    if (!process->refusal || process->refused_rounds != ENOUGH_ROUNDS)
        return;
    if (!waits->refused_count++)
        waits->first_refused_pid = process->waiters.follower->pid;
    ht_auto_free char *others = ht_format(" and %u more", waits->refused_count - 1);
    waits->refusal_warning = ht_interner_rewarn(waits->interner, waits->refusal_warning,
                                                "the waits of process %d%s are [not sampled]: %s (%s)",
                                                waits->first_refused_pid, waits->refused_count > 1 ? others : "",
                                                explain(process->refusal), strerror(process->refusal));
}

// NULL until the process has asked for its waits to be sampled.
static struct ht_waiting_process *process_of(const struct ht_waits *waits, struct ht_ledger_reader *follower) {
    if (!follower->waiting && ht_acquire(follower->map.memory.header->waits.news_count)) {
        follower->waiting = ht_new(struct ht_waiting_process, 1);
        follower->waiting->waiters = (struct ht_waiters){follower, .heard_ns = follower->start_ns};
        ht_remote_stack_init(&follower->waiting->stack, waits->interner, follower->pid);
        follower->waiting->stack.interpreter.loaded_ns = follower->rows.stacks.loaded_ns;
    }
    return follower->waiting;
}

static void sample_process(struct ht_waits *waits, struct ht_ledger_reader *follower, int64_t now_ns) {
    struct ht_waiting_process *process = process_of(waits, follower);
    if (!process)
        return;
    bool is_over = follower->successor_ns || ht_ledger_map_is_final(&follower->map, follower->pid);
    if (is_over) {
        process->over_ns = process->over_ns ? process->over_ns : now_ns;
        return;
    }
    process->was_unwatched = now_ns - waits->due_ns > LONG_OVERDUE_NS;
    ht_waiters_listen(&process->waiters, now_ns);
    const struct ht_python_layout *layout = process->stack.interpreter.layout;
    ht_remote_stack_describe(&process->stack, &follower->map.memory.header->waits.description);
    // A stack that was read before the agent had found the interpreter lacks its Python frames.
    if (process->stack.interpreter.layout != layout)
        ht_vector_each (waiter, &process->waiters.all)
            waiter->is_still = false;
    if (ht_waiters_look(&process->waiters, now_ns))
        ht_sample_round(process, now_ns);
    else
        process->refusal = ENOENT;
    warn_of_refusal(waits, process);
}

void ht_waits_sample(struct ht_waits *waits, const ht_ledger_readers *followers, int64_t now_ns) {
    if (now_ns < waits->due_ns)
        return;
    int64_t started_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    ht_vector_each (follower, followers)
        sample_process(waits, *follower, ht_now_ns() - (*follower)->origin_ns);
    int64_t cost_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns;
    waits->paid_ns = ht_max(waits->paid_ns, now_ns) + REST_PER_ROUND * cost_ns;
    // The gaps vary, so that they cannot keep step with a program's own loop.
    int64_t period_ns = HT_SECOND / ht_max(ht_capture_run(waits->interner->capture)->cpu_rate, 1);
    int64_t gap_ns = ht_max(period_ns, waits->paid_ns - now_ns - REST_PER_ROUND * ADVANCE_NS);
    waits->due_ns = now_ns + gap_ns / 2 + (int64_t)(ht_hash_mix(++waits->rounds) % (uint64_t)(gap_ns + 1));
}

// Nothing more can be learned of the threads. Those that were blocked are taken to have stayed so.
static void end_all(struct ht_waiters *waiters, int64_t end_ns) {
    ht_vector_each (waiter, &waiters->all) {
        if (waiter->presence == HT_PRESENT && waiter->account.node && end_ns > waiter->account.time_ns)
            ht_waiters_see(waiters, waiter, (struct ht_sighting){end_ns, waiter->account.clocks});
        waiter->presence = HT_GONE;
    }
}

static void settle(struct ht_waits *waits, struct ht_waiting_process *process, int64_t now_ns, bool is_last) {
    struct ht_waiters *waiters = &process->waiters;
    ht_waiters_listen(waiters, now_ns);
    int64_t end_ns = ht_min(waiters->follower->end_ns, process->over_ns ? process->over_ns : now_ns);
    if (is_last || process->over_ns || ht_ledger_reader_has_gone(waiters->follower))
        end_all(waiters, end_ns);
    ht_vector_each (waiter, &waiters->all) {
        if (waiter->presence != HT_GONE)
            continue;
        ht_wait_account_close(&waiter->account);
        if (waiter->account.blocked_ns)
            ht_waiters_charge(waiters, waiter, ht_waiters_marker(waiters, waiter, "[not sampled]"),
                              (struct ht_tally){waiter->account.blocked_ns});
    }
    ht_spread_runnable_time(waiters);
    ht_waiters_save(waiters);
    if (waiters->has_missed_news && !waits->has_warned_of_news)
        ht_interner_warn(waits->interner, "process %d started threads too fast for all their waits to be counted",
                         waiters->follower->pid);
    waits->has_warned_of_news |= waiters->has_missed_news;
}

void ht_waits_tick(struct ht_waits *waits, const ht_ledger_readers *followers, int64_t now_ns, bool is_last) {
    if (!ht_capture_run(waits->interner->capture)->has_wall)
        return;
    ht_vector_each (follower, followers) {
        if (is_last)
            sample_process(waits, *follower, now_ns);
        if (process_of(waits, *follower))
            settle(waits, (*follower)->waiting, now_ns, is_last);
    }
}
