#include "recorder/waits/waits.h"

#include <errno.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/proc.h"
#include "recorder/remote/memory.h"
#include "recorder/waits/suspensions.h"

struct ht_waiting_process {
    struct ht_waiters waiters;
    struct ht_remote_stack stack;
    struct ht_suspensions suspensions;
    int64_t unexplained_cpu_ns; // The process's, less that of its threads as last seen.
    bool was_unwatched;         // This round is long overdue, as when the recorder was stopped along with the program.
    int refusal;                // Why its stacks could not be read in the last round, as an errno; else 0.

    int64_t over_ns; // When it was first seen to have gone or stopped; else 0.
    unsigned refused_rounds;
};

enum { RESTLESS_ROUNDS = 10 }; // A thread that has run within so many will probably run again soon.

enum outcome { IS_RUNNING, IS_READ, HAS_MOVED, IS_UNREADABLE };

// `clocks` were read before. A reading is good if the thread has had no turn since.
static enum outcome read_stack(struct ht_waiting_process *process, struct ht_waiter *waiter,
                               struct ht_task_clocks *clocks, int *failure) {
    struct ht_task *task = &waiter->task;
    struct ht_blocking before;
    *failure = ht_task_blocking(task, &before);
    if (*failure || !before.sp)
        return *failure ? IS_UNREADABLE : IS_RUNNING;
    bool is_read = ht_remote_stack_read(&process->stack, task->tid, &before, waiter->work_address);
    *failure = ht_remote_refusal();
    uint64_t turns = clocks->turns;
    struct ht_blocking after = before;
    if (*failure || (clocks->is_coarse && ht_task_blocking(task, &after)) || !ht_task_clocks(task, clocks))
        return IS_UNREADABLE;
    if (clocks->turns != turns || memcmp(&before, &after, sizeof before) != 0)
        return HAS_MOVED;
    return is_read ? IS_READ : IS_UNREADABLE;
}

// Completes the observation of a thread that has run. Returns false if it has died.
static bool locate(struct ht_waiting_process *process, struct ht_waiter *waiter, struct ht_observation *observation) {
    int failure;
    ht_remote_stack_prepare(&process->stack, waiter->task.tid);
    enum outcome outcome = read_stack(process, waiter, &observation->clocks, &failure);
    // The first reading of a stack is the slow one. A thread that runs by now was blocked all the same.
    if (outcome == HAS_MOVED && read_stack(process, waiter, &observation->clocks, &failure) == IS_READ)
        outcome = IS_READ;
    waiter->is_stack_current = outcome == IS_READ;
    if (outcome == IS_READ) {
        uint32_t submitter = ht_ledger_stacks_node(&process->waiters.reader->rows.stacks, process->stack.submitter);
        observation->node = ht_remote_stack_node(&process->stack, waiter->origin, submitter);
        ht_suspensions_note_wait(&process->suspensions, waiter, &process->stack, observation->node);
        observation->node =
            observation->node ? observation->node : ht_waiters_marker(&process->waiters, waiter, "[no stack]");
        return true;
    }
    if (outcome == IS_RUNNING && observation->clocks.turns == waiter->account.clocks.turns)
        return true;
    uint64_t sleeps = waiter->status.sleeps;
    if (!ht_task_status(&waiter->task, &waiter->status) || waiter->status.is_dead)
        return false;
    observation->may_have_slept = waiter->status.sleeps != sleeps;
    if (outcome == HAS_MOVED || (outcome == IS_UNREADABLE && !waiter->status.is_running))
        observation->node = ht_waiters_marker(&process->waiters, waiter, "[not sampled]");
    if (failure && failure != ESRCH)
        process->refusal = failure;
    return true;
}

static void update_unmoved(struct ht_waiting_process *process, struct ht_waiter *waiter, int64_t now_ns) {
    waiter->unmoved_rounds++;
    ht_waiters_update(&process->waiters, waiter,
                      (struct ht_observation){now_ns, waiter->account.clocks, waiter->account.node});
}

static void update_moved(struct ht_waiting_process *process, struct ht_waiter *waiter,
                         struct ht_observation observation) {
    uint32_t node = observation.node;
    // Neither end of so long a gap says much about what lay between, unless they agree.
    if (process->was_unwatched && (!node || node != waiter->account.node) &&
        (node || waiter->account.node || observation.may_have_slept))
        waiter->account.node = observation.node = ht_waiters_marker(&process->waiters, waiter, "[not sampled]");
    ht_waiters_update(&process->waiters, waiter, observation);
    waiter->account.node = node;
    waiter->unmoved_rounds = 0;
}

static void sample(struct ht_waiting_process *process, struct ht_waiter *waiter, int64_t now_ns) {
    struct ht_observation observation = {now_ns};
    const struct ht_task_clocks *last = &waiter->account.clocks;
    if (!ht_task_clocks(&waiter->task, &observation.clocks)) {
        waiter->presence = HT_GONE;
        ht_close_at(&waiter->task.clocks_fd);
    } else if (waiter->is_stack_current && observation.clocks.turns == last->turns &&
               observation.clocks.cpu_ns == last->cpu_ns) {
        update_unmoved(process, waiter, now_ns);
    } else if (waiter->presence == HT_PRESENT && locate(process, waiter, &observation)) {
        update_moved(process, waiter, observation);
    } else {
        waiter->presence = HT_DEAD;
        waiter->is_stack_current = false;
    }
}

static int64_t unexplained_ns(const struct ht_waiters *waiters, int64_t cpu_ns) {
    ht_vector_each (waiter, &waiters->all)
        cpu_ns = ht_minus(cpu_ns, waiter->account.clocks.cpu_ns);
    return cpu_ns;
}

// If the threads that were moving explain all the CPU time that the process has used since the last round, then the
// still ones have not run, and need no system call.
static void sample_threads(struct ht_waiting_process *process, int64_t now_ns) {
    struct ht_waiters *waiters = &process->waiters;
    ht_auto_vector ht_ids still = {0};
    process->refusal = 0;
    ht_vector_each (waiter, &waiters->all) {
        if (waiter->presence == HT_PRESENT && waiter->is_stack_current && waiter->unmoved_rounds > RESTLESS_ROUNDS)
            ht_vector_push(&still, (uint32_t)(waiter - waiters->all.items));
        else if (waiter->presence == HT_PRESENT || waiter->presence == HT_DEAD)
            sample(process, waiter, now_ns);
    }
    int64_t cpu_ns = still.count ? ht_proc_cpu_ns(waiters->reader->pid) : 0;
    bool none_has_run = cpu_ns && unexplained_ns(waiters, cpu_ns) == process->unexplained_cpu_ns;
    ht_vector_each (index, &still)
        (none_has_run ? update_unmoved : sample)(process, &waiters->all.items[*index], now_ns);
    process->unexplained_cpu_ns = unexplained_ns(waiters, cpu_ns);
}

// Samples take a twentieth of a core at most, after a start of this much.
enum { REST_PER_ROUND = 20 };
#define ADVANCE_NS (100 * HT_MILLISECOND)

#define LONG_OVERDUE_NS (500 * HT_MILLISECOND)

void ht_waits_forget(struct ht_ledger_reader *reader) {
    if (!reader->waiting)
        return;
    ht_waiters_deinit(&reader->waiting->waiters);
    ht_remote_stack_deinit(&reader->waiting->stack);
    ht_suspensions_deinit(&reader->waiting->suspensions);
    free(reader->waiting);
    reader->waiting = NULL;
}

void ht_waits_renumber(struct ht_ledger_reader *reader, const struct ht_renumbering *renumbering) {
    if (reader->waiting)
        ht_vector_each (waiter, &reader->waiting->waiters.all)
            ht_renumber(renumbering, HT_TABLE_THREADS, &waiter->thread);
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
        waits->first_refused_pid = process->waiters.reader->pid;
    ht_auto_free char *others = ht_format(" and %u more", waits->refused_count - 1);
    waits->refusal_warning = ht_interner_rewarn(waits->interner, waits->refusal_warning,
                                                "the waits of process %d%s are [not sampled]: %s (%s)",
                                                waits->first_refused_pid, waits->refused_count > 1 ? others : "",
                                                explain(process->refusal), strerror(process->refusal));
}

// NULL until the process has asked for its waits to be sampled.
static struct ht_waiting_process *process_of(const struct ht_waits *waits, struct ht_ledger_reader *reader) {
    // Acquire, with the agent's addition in time/waits.c: the description is there.
    if (!reader->waiting && ht_acquire(reader->map.memory.header->waits.event_count)) {
        reader->waiting = ht_new(struct ht_waiting_process, 1);
        *reader->waiting =
            (struct ht_waiting_process){.waiters = {reader, .read_ns = reader->start_ns},
                                        .stack.code = {waits->interner, reader->pid},
                                        .stack.interpreter = {waits->interner, reader->rows.stacks.loaded_ns}};
    }
    return reader->waiting;
}

static void sample_process(struct ht_waits *waits, struct ht_ledger_reader *reader, int64_t now_ns) {
    struct ht_waiting_process *process = process_of(waits, reader);
    if (!process)
        return;
    bool is_over = reader->successor_ns || ht_ledger_map_is_final(&reader->map, reader->pid);
    if (is_over) {
        process->over_ns = process->over_ns ? process->over_ns : now_ns;
        return;
    }
    process->was_unwatched = now_ns - waits->due_ns > LONG_OVERDUE_NS;
    ht_waiters_read_events(&process->waiters, now_ns);
    const struct ht_python_layout *layout = process->stack.interpreter.layout;
    ht_remote_stack_describe(&process->stack, &reader->map.memory.header->waits.description);
    // A stack that was read before the agent had found the interpreter lacks its Python frames.
    if (process->stack.interpreter.layout != layout)
        ht_vector_each (waiter, &process->waiters.all)
            waiter->is_stack_current = false;
    if (ht_waiters_list(&process->waiters, now_ns)) {
        ht_suspensions_sample(&process->suspensions, &process->waiters, &process->stack, now_ns);
        sample_threads(process, now_ns);
    } else {
        process->refusal = ENOENT;
    }
    warn_of_refusal(waits, process);
}

void ht_waits_sample(struct ht_waits *waits, const ht_ledger_readers *readers, int64_t now_ns) {
    if (now_ns < waits->due_ns)
        return;
    int64_t started_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    ht_each_reader (reader, readers)
        sample_process(waits, reader, ht_now_ns() - reader->origin_ns);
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
            ht_waiters_update(waiters, waiter, (struct ht_observation){end_ns, waiter->account.clocks});
        waiter->presence = HT_GONE;
    }
}

static void settle(struct ht_waits *waits, struct ht_waiting_process *process, int64_t now_ns, bool is_last) {
    struct ht_waiters *waiters = &process->waiters;
    ht_waiters_read_events(waiters, now_ns);
    int64_t end_ns = ht_min(waiters->reader->end_ns, process->over_ns ? process->over_ns : now_ns);
    if (is_last || process->over_ns || ht_ledger_reader_has_gone(waiters->reader))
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
    ht_suspensions_save(&process->suspensions, waiters);
    ht_waiters_save(waiters);
    if (waiters->has_missed_events && !waits->has_warned_of_missed_events)
        ht_interner_warn(waits->interner, "process %d started threads too fast for all their waits to be counted",
                         waiters->reader->pid);
    waits->has_warned_of_missed_events |= waiters->has_missed_events;
}

void ht_waits_tick(struct ht_waits *waits, const ht_ledger_readers *readers, int64_t now_ns, bool is_last) {
    if (!ht_capture_run(waits->interner->capture)->has_wall)
        return;
    ht_each_reader (reader, readers) {
        if (is_last)
            sample_process(waits, reader, now_ns);
        if (process_of(waits, reader))
            settle(waits, reader->waiting, now_ns, is_last);
    }
}
