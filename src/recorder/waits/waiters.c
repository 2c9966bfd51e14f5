#include "recorder/waits/waiters.h"

#include "base/clock.h"
#include "base/proc.h"

void ht_waiters_deinit(struct ht_waiters *waiters) {
    ht_vector_each (waiter, &waiters->all)
        ht_close_at(&waiter->task.clocks_fd);
    ht_vector_free(&waiters->all);
    ht_map_free(&waiters->by_own_tid);
}

uint32_t ht_waiters_marker(const struct ht_waiters *waiters, const struct ht_waiter *waiter, const char *words) {
    return ht_interner_marker_under(waiters->reader->rows.stacks.interner, waiter->origin, words);
}

uint32_t ht_waiters_thread(const struct ht_waiters *waiters, struct ht_waiter *waiter) {
    const char *name = *waiter->status.name ? waiter->status.name : "[other threads]";
    if (!waiter->thread)
        waiter->thread = ht_ledger_time_thread(&waiters->reader->time, name);
    return waiter->thread;
}

static void save(struct ht_waiters *waiters, struct ht_waiter *waiter) {
    if (ht_tally_is_zero(waiter->unsaved))
        return;
    struct ht_ledger_reader *reader = waiters->reader;
    uint32_t row = ht_ledger_time_row(&reader->time, ht_waiters_thread(waiters, waiter), waiter->unsaved_node);
    ht_pending_step(reader->rows.pending, HT_SERIES_WAIT_TIME, row, waiter->unsaved);
    waiter->unsaved = (struct ht_tally){0};
}

void ht_waiters_charge(struct ht_waiters *waiters, struct ht_waiter *waiter, uint32_t node, struct ht_tally time) {
    if (time.ns <= 0 || (node == waiter->loop_node && waiters->has_suspended_tasks))
        return;
    if (node != waiter->unsaved_node)
        save(waiters, waiter);
    waiter->unsaved_node = node;
    waiter->unsaved = ht_tally_plus(waiter->unsaved, time);
}

void ht_waiters_update(struct ht_waiters *waiters, struct ht_waiter *waiter, struct ht_observation observation) {
    uint32_t earlier = waiter->account.node;
    struct ht_wait_split split = ht_wait_account_update(&waiter->account, observation);
    ht_waiters_charge(waiters, waiter, earlier, (struct ht_tally){split.earlier_ns});
    ht_waiters_charge(waiters, waiter, observation.node, (struct ht_tally){split.later_ns, HT_ONE_BLOCK});
}

// NULL if there is none.
static struct ht_waiter *find(const struct ht_waiters *waiters, int own_tid) {
    uint32_t id = ht_map_get(&waiters->by_own_tid, (uint32_t)own_tid);
    return id ? &waiters->all.items[id - 1] : NULL;
}

static struct ht_waiter *add(struct ht_waiters *waiters, int own_tid, struct ht_wait_account account) {
    struct ht_waiter waiter = {{waiters->reader->pid, .clocks_fd = -1}, {own_tid}, .account = account};
    size_t index = ht_vector_push(&waiters->all, waiter); // NOLINT(clang-analyzer-core.NullDereference): it has grown.
    *ht_map_insert(&waiters->by_own_tid, (uint32_t)own_tid) = (uint32_t)index + 1;
    return &waiters->all.items[index];
}

static void apply_event(struct ht_waiters *waiters, struct ht_thread_event event, int64_t now_ns) {
    int64_t time_ns = ht_run_time(waiters->reader->origin_ns, event.time_ns, waiters->read_ns, now_ns);
    int64_t cpu_ns = ht_min(ht_max(event.cpu_ns, 0), INT64_MAX / 4);
    struct ht_waiter *waiter = find(waiters, event.tid);
    // An id may be given out again.
    if (!waiter || (waiter->presence == HT_GONE && cpu_ns < waiter->account.clocks.cpu_ns))
        waiter = add(waiters, event.tid, (struct ht_wait_account){time_ns, {cpu_ns}});
    if (time_ns > waiter->account.time_ns) {
        struct ht_observation observation = {time_ns, waiter->account.clocks, .may_have_slept = true};
        observation.clocks.cpu_ns = ht_max(cpu_ns, observation.clocks.cpu_ns);
        ht_waiters_update(waiters, waiter, observation);
        waiter->is_stack_current = false;
    }
    struct ht_ledger_stacks *stacks = &waiters->reader->rows.stacks;
    save(waiters, waiter);
    if (event.slot && event.slot < HT_LEDGER_SLOTS)
        waiter->thread = ht_ledger_stacks_thread(stacks, event.slot);
    waiter->origin = ht_ledger_stacks_node(stacks, event.origin);
    waiter->work_address = event.work;
    if (event.is_last && waiter->presence == HT_ANNOUNCED)
        waiter->presence = HT_GONE;
}

void ht_waiters_read_events(struct ht_waiters *waiters, int64_t now_ns) {
    struct ht_ledger_map *map = &waiters->reader->map;
    // Acquire, with the agent's addition in time/waits.c: the description is there.
    uint32_t count = ht_acquire(map->memory.header->waits.event_count);
    ht_ledger_map_refresh(map);
    if (count - waiters->event_count > HT_LEDGER_THREAD_EVENTS) {
        waiters->event_count = count - HT_LEDGER_THREAD_EVENTS;
        waiters->has_missed_events = true;
    }
    for (; waiters->event_count != count; waiters->event_count++) {
        const struct ht_thread_event *entry =
            &map->memory.header->waits.events[waiters->event_count % HT_LEDGER_THREAD_EVENTS];
        // Acquire, with the release of `number` in the agent's time/waits.c: the entry is whole.
        if (ht_acquire(entry->number) != waiters->event_count + 1)
            return; // Its thread is still writing it.
        apply_event(waiters, *entry, now_ns);
    }
    waiters->read_ns = now_ns;
}

static void discover(struct ht_waiters *waiters, int tid, int64_t now_ns) {
    struct ht_task task = {waiters->reader->pid, tid, -1};
    struct ht_task_status status;
    struct ht_task_clocks clocks;
    if (ht_task_status(&task, &status) && ht_task_clocks(&task, &clocks)) {
        struct ht_waiter *waiter = find(waiters, status.own_tid);
        if (!waiter || (waiter->presence != HT_ANNOUNCED && clocks.cpu_ns < waiter->account.clocks.cpu_ns))
            waiter = add(waiters, status.own_tid, (struct ht_wait_account){now_ns, clocks});
        ht_close_at(&waiter->task.clocks_fd);
        waiter->task = (struct ht_task){task.pid, tid, ht_take_fd(&task.clocks_fd)};
        waiter->status = status;
        waiter->status.sleeps = 0; // Not known as of the account's time.
        waiter->presence = HT_PRESENT;
    }
    ht_close_at(&task.clocks_fd);
}

static bool is_listed(const struct ht_waiter *waiter) {
    return waiter->presence == HT_PRESENT || waiter->presence == HT_DEAD;
}

bool ht_waiters_list(struct ht_waiters *waiters, int64_t now_ns) {
    size_t count = ht_proc_thread_count(waiters->reader->pid), listed = 0, announced = 0;
    ht_vector_each (waiter, &waiters->all) {
        listed += is_listed(waiter);
        announced += waiter->presence == HT_ANNOUNCED;
    }
    if (!count || (listed == count && !announced))
        return count;
    ht_auto_map struct ht_map known = {0};
    ht_vector_each (waiter, &waiters->all)
        if (is_listed(waiter))
            *ht_map_insert(&known, (uint32_t)waiter->task.tid) = true;
    ht_auto_vector ht_ids tids = ht_proc_threads(waiters->reader->pid);
    ht_vector_each (tid, &tids)
        if (!ht_map_get(&known, *tid))
            discover(waiters, (int)*tid, now_ns);
    ht_vector_each (waiter, &waiters->all)
        if (waiter->presence == HT_ANNOUNCED)
            waiter->presence = HT_GONE;
    return true;
}

void ht_waiters_save(struct ht_waiters *waiters) {
    size_t kept = 0;
    ht_vector_each (waiter, &waiters->all) {
        save(waiters, waiter);
        if (waiter->presence == HT_GONE)
            ht_close_at(&waiter->task.clocks_fd);
        else
            waiters->all.items[kept++] = *waiter;
    }
    if (kept == waiters->all.count)
        return;
    waiters->all.count = kept;
    ht_map_free(&waiters->by_own_tid);
    for (uint32_t i = 0; i < kept; i++)
        *ht_map_insert(&waiters->by_own_tid, (uint32_t)waiters->all.items[i].status.own_tid) = i + 1;
}

// A thread that is ready to run, but has no processor, cannot be read from outside. It is where its CPU samples are.

#define MARKER "[waiting for a processor]"

// Less than the first may be only the lag of a running thread's clock. Past the second, CPU samples are not awaited.
#define LEAST_NS (10 * HT_MILLISECOND)
#define MOST_NS (250 * HT_MILLISECOND)

// For one thread of the capture.
struct total {
    struct ht_waiter *waiter;
    int64_t cpu_ns, runnable_ns;
};

struct totals {
    HT_VECTOR(struct total) all;
    struct ht_map by_thread; // To indexes plus 1.
};

static bool is_due(const struct ht_waiter *waiter) {
    return waiter->account.runnable_ns > (waiter->presence == HT_GONE ? 0 : LEAST_NS);
}

static struct total *total_of_thread(const struct totals *totals, uint32_t thread) {
    uint32_t id = ht_map_get(&totals->by_thread, thread);
    return id ? &totals->all.items[id - 1] : NULL;
}

static struct total *total_of_step(const struct totals *totals, const struct ht_pending *pending, struct ht_step step) {
    bool is_cpu = step.series == HT_SERIES_PYTHON_TIME || step.series == HT_SERIES_NATIVE_TIME;
    return is_cpu && step.change.ns > 0 ? total_of_thread(totals, pending->capture->rows.items[step.row].thread) : NULL;
}

static void spread(struct ht_waiters *waiters, const struct totals *totals) {
    const struct ht_ledger_rows *rows = &waiters->reader->rows;
    // Charging adds steps.
    for (size_t i = 0, count = rows->pending->steps.count; i < count; i++) {
        struct ht_step step = rows->pending->steps.items[i];
        struct total *total = total_of_step(totals, rows->pending, step);
        if (!total || !total->runnable_ns || total->cpu_ns < step.change.ns)
            continue;
        int64_t part_ns = (int64_t)((__int128)total->runnable_ns * step.change.ns / total->cpu_ns);
        total->runnable_ns -= part_ns;
        total->cpu_ns -= step.change.ns;
        uint32_t node = rows->pending->capture->rows.items[step.row].node;
        ht_waiters_charge(waiters, total->waiter, ht_interner_marker_under(rows->stacks.interner, node, MARKER),
                          (struct ht_tally){part_ns, step.change.samples});
    }
}

void ht_spread_runnable_time(struct ht_waiters *waiters) {
    const struct ht_pending *pending = waiters->reader->rows.pending;
    struct totals totals = {0};
    ht_vector_each (waiter, &waiters->all) {
        uint32_t *id = is_due(waiter) ? ht_map_insert(&totals.by_thread, ht_waiters_thread(waiters, waiter)) : NULL;
        if (id && !*id)
            *id = (uint32_t)ht_vector_push(&totals.all, (struct total){waiter}) + 1;
    }
    if (!totals.all.count)
        return;
    ht_vector_each (step, &pending->steps) {
        struct total *total = total_of_step(&totals, pending, *step);
        if (total)
            total->cpu_ns = ht_plus(total->cpu_ns, step->change.ns);
    }
    ht_vector_each (waiter, &waiters->all) {
        struct total *total = is_due(waiter) ? total_of_thread(&totals, waiter->thread) : NULL;
        int64_t *runnable_ns = &waiter->account.runnable_ns;
        if (total && total->cpu_ns > 0)
            total->runnable_ns += *runnable_ns;
        else if (total && (waiter->presence == HT_GONE || *runnable_ns > MOST_NS))
            ht_waiters_charge(waiters, waiter, ht_waiters_marker(waiters, waiter, MARKER),
                              (struct ht_tally){*runnable_ns});
        else
            continue;
        *runnable_ns = 0;
    }
    spread(waiters, &totals);
    ht_vector_free(&totals.all);
    ht_map_free(&totals.by_thread);
}
