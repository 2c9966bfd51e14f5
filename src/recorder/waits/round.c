#include "recorder/waits/round.h"

#include <errno.h>

#include "recorder/remote/memory.h"
#include "recorder/tree/proc.h"

enum { RESTLESS_ROUNDS = 10 }; // A thread that has run within so many will probably run again soon.

enum outcome { IS_RUNNING, IS_READ, HAS_MOVED, IS_UNREADABLE };

// `clocks` were read before. A reading is good if the thread has had no turn since.
static enum outcome read_stack(struct ht_waiting_process *process, struct ht_task *task, struct ht_task_clocks *clocks,
                               int *failure) {
    struct ht_blocking before;
    *failure = ht_task_blocking(task, &before);
    if (*failure || !before.sp)
        return *failure ? IS_UNREADABLE : IS_RUNNING;
    bool is_read = ht_remote_stack_read(&process->stack, task->tid, &before);
    *failure = ht_remote_refusal();
    uint64_t turns = clocks->turns;
    struct ht_blocking after = before;
    if (*failure || (clocks->is_coarse && ht_task_blocking(task, &after)) || !ht_task_clocks(task, clocks))
        return IS_UNREADABLE;
    if (clocks->turns != turns || memcmp(&before, &after, sizeof before) != 0)
        return HAS_MOVED;
    return is_read ? IS_READ : IS_UNREADABLE;
}

// Completes the sighting of a thread that has run. Returns false if it has died.
static bool locate(struct ht_waiting_process *process, struct ht_waiter *waiter, struct ht_sighting *sighting) {
    int failure;
    ht_remote_stack_prepare(&process->stack, waiter->task.tid);
    enum outcome outcome = read_stack(process, &waiter->task, &sighting->clocks, &failure);
    // The first reading of a stack is the slow one. A thread that runs by now was blocked all the same.
    if (outcome == HAS_MOVED && read_stack(process, &waiter->task, &sighting->clocks, &failure) == IS_READ)
        outcome = IS_READ;
    waiter->is_still = outcome == IS_READ;
    if (outcome == IS_READ) {
        sighting->node = ht_remote_stack_node(&process->stack, waiter->origin);
        sighting->node = sighting->node ? sighting->node : ht_waiters_marker(&process->waiters, waiter, "[no stack]");
        return true;
    }
    if (outcome == IS_RUNNING && sighting->clocks.turns == waiter->account.clocks.turns)
        return true;
    uint64_t sleeps = waiter->status.sleeps;
    if (!ht_task_status(&waiter->task, &waiter->status) || waiter->status.is_dead)
        return false;
    sighting->may_have_slept = waiter->status.sleeps != sleeps;
    if (outcome == HAS_MOVED || (outcome == IS_UNREADABLE && !waiter->status.is_running))
        sighting->node = ht_waiters_marker(&process->waiters, waiter, "[not sampled]");
    if (failure && failure != ESRCH)
        process->refusal = failure;
    return true;
}

static void see_unmoved(struct ht_waiting_process *process, struct ht_waiter *waiter, int64_t now_ns) {
    waiter->unmoved_rounds++;
    ht_waiters_see(&process->waiters, waiter,
                   (struct ht_sighting){now_ns, waiter->account.clocks, waiter->account.node});
}

static void see_moved(struct ht_waiting_process *process, struct ht_waiter *waiter, struct ht_sighting sighting) {
    uint32_t node = sighting.node;
    // Neither end of so long a gap says much about what lay between, unless they agree.
    if (process->was_unwatched && (!node || node != waiter->account.node) &&
        (node || waiter->account.node || sighting.may_have_slept))
        waiter->account.node = sighting.node = ht_waiters_marker(&process->waiters, waiter, "[not sampled]");
    ht_waiters_see(&process->waiters, waiter, sighting);
    waiter->account.node = node;
    waiter->unmoved_rounds = 0;
}

static void sample(struct ht_waiting_process *process, struct ht_waiter *waiter, int64_t now_ns) {
    struct ht_sighting sighting = {now_ns};
    const struct ht_task_clocks *last = &waiter->account.clocks;
    if (!ht_task_clocks(&waiter->task, &sighting.clocks)) {
        waiter->presence = HT_GONE;
        ht_close_at(&waiter->task.clocks_fd);
    } else if (waiter->is_still && sighting.clocks.turns == last->turns && sighting.clocks.cpu_ns == last->cpu_ns) {
        see_unmoved(process, waiter, now_ns);
    } else if (waiter->presence == HT_PRESENT && locate(process, waiter, &sighting)) {
        see_moved(process, waiter, sighting);
    } else {
        waiter->presence = HT_DEAD;
        waiter->is_still = false;
    }
}

static int64_t unexplained_ns(const struct ht_waiters *waiters, int64_t cpu_ns) {
    ht_vector_each (waiter, &waiters->all)
        cpu_ns = ht_minus(cpu_ns, waiter->account.clocks.cpu_ns);
    return cpu_ns;
}

// If the threads that were moving explain all the CPU time that the process has used since the last round, then the
// still ones have not run, and need no system call.
void ht_sample_round(struct ht_waiting_process *process, int64_t now_ns) {
    struct ht_waiters *waiters = &process->waiters;
    ht_auto_vector ht_ids still = {0};
    process->refusal = 0;
    ht_vector_each (waiter, &waiters->all) {
        if (waiter->presence == HT_PRESENT && waiter->is_still && waiter->unmoved_rounds > RESTLESS_ROUNDS)
            ht_vector_push(&still, (uint32_t)(waiter - waiters->all.items));
        else if (waiter->presence == HT_PRESENT || waiter->presence == HT_DEAD)
            sample(process, waiter, now_ns);
    }
    int64_t cpu_ns = still.count ? ht_proc_cpu_ns(waiters->follower->pid) : 0;
    bool none_has_run = cpu_ns && unexplained_ns(waiters, cpu_ns) == process->unexplained_cpu_ns;
    ht_vector_each (index, &still)
        (none_has_run ? see_unmoved : sample)(process, &waiters->all.items[*index], now_ns);
    process->unexplained_cpu_ns = unexplained_ns(waiters, cpu_ns);
}
