#include "recorder/waits/waiters.h"

#include "recorder/tree/proc.h"

void ht_waiters_deinit(struct ht_waiters *waiters) {
    ht_vector_each (waiter, &waiters->all)
        ht_close_at(&waiter->task.clocks_fd);
    ht_vector_free(&waiters->all);
    ht_map_free(&waiters->by_own_tid);
}

uint32_t ht_waiters_marker(const struct ht_waiters *waiters, const struct ht_waiter *waiter, const char *words) {
    return ht_interner_marker_under(waiters->follower->rows.stacks.interner, waiter->origin, words);
}

uint32_t ht_waiters_thread(const struct ht_waiters *waiters, struct ht_waiter *waiter) {
    struct ht_ledger_reader *follower = waiters->follower;
    const char *name = *waiter->status.name ? waiter->status.name : "[other threads]";
    if (!waiter->thread)
        waiter->thread =
            ht_ledger_time_thread(&follower->time, ht_interner_string(follower->rows.stacks.interner, name));
    return waiter->thread;
}

static void save(struct ht_waiters *waiters, struct ht_waiter *waiter) {
    if (ht_tally_is_zero(waiter->unsaved))
        return;
    struct ht_ledger_reader *follower = waiters->follower;
    uint32_t row = ht_ledger_time_row(&follower->time, ht_waiters_thread(waiters, waiter), waiter->unsaved_node);
    ht_pending_step(follower->rows.pending, HT_SERIES_WAIT_TIME, row, waiter->unsaved);
    waiter->unsaved = (struct ht_tally){0};
}

void ht_waiters_charge(struct ht_waiters *waiters, struct ht_waiter *waiter, uint32_t node, struct ht_tally time) {
    if (time.bytes <= 0)
        return;
    if (node != waiter->unsaved_node)
        save(waiters, waiter);
    waiter->unsaved_node = node;
    waiter->unsaved = ht_tally_plus(waiter->unsaved, time);
}

void ht_waiters_see(struct ht_waiters *waiters, struct ht_waiter *waiter, struct ht_sighting sighting) {
    uint32_t earlier = waiter->account.node;
    struct ht_wait_shares shares = ht_wait_account_see(&waiter->account, sighting);
    ht_waiters_charge(waiters, waiter, earlier, (struct ht_tally){shares.earlier_ns});
    ht_waiters_charge(waiters, waiter, sighting.node, (struct ht_tally){shares.later_ns, HT_ONE_BLOCK});
}

// NULL if there is none.
static struct ht_waiter *find(const struct ht_waiters *waiters, int own_tid) {
    uint32_t id = ht_map_get(&waiters->by_own_tid, (uint32_t)own_tid);
    return id ? &waiters->all.items[id - 1] : NULL;
}

static struct ht_waiter *add(struct ht_waiters *waiters, int own_tid, struct ht_wait_account account) {
    struct ht_waiter waiter = {{waiters->follower->pid, .clocks_fd = -1}, {own_tid}, .account = account};
    size_t index = ht_vector_push(&waiters->all, waiter); // NOLINT(clang-analyzer-core.NullDereference): it has grown.
    *ht_map_insert(&waiters->by_own_tid, (uint32_t)own_tid) = (uint32_t)index + 1;
    return &waiters->all.items[index];
}

static void hear(struct ht_waiters *waiters, struct ht_thread_event news, int64_t now_ns) {
    int64_t time_ns = ht_run_time(waiters->follower->origin_ns, news.time_ns, waiters->heard_ns, now_ns);
    int64_t cpu_ns = ht_min(ht_max(news.cpu_ns, 0), INT64_MAX / 4);
    struct ht_waiter *waiter = find(waiters, news.tid);
    // An id may be given out again.
    if (!waiter || (waiter->presence == HT_GONE && cpu_ns < waiter->account.clocks.cpu_ns))
        waiter = add(waiters, news.tid, (struct ht_wait_account){time_ns, {cpu_ns}});
    if (time_ns > waiter->account.time_ns) {
        struct ht_sighting sighting = {time_ns, waiter->account.clocks, .may_have_slept = true};
        sighting.clocks.cpu_ns = ht_max(cpu_ns, sighting.clocks.cpu_ns);
        ht_waiters_see(waiters, waiter, sighting);
        waiter->is_still = false;
    }
    struct ht_ledger_stacks *stacks = &waiters->follower->rows.stacks;
    save(waiters, waiter);
    if (news.slot && news.slot < HT_LEDGER_SLOTS)
        waiter->thread = ht_ledger_stacks_thread(stacks, news.slot);
    waiter->origin = ht_ledger_stacks_node(stacks, news.origin);
    if (news.is_last && waiter->presence == HT_ANNOUNCED)
        waiter->presence = HT_GONE;
}

void ht_waiters_listen(struct ht_waiters *waiters, int64_t now_ns) {
    struct ht_ledger_map *map = &waiters->follower->map;
    uint32_t count = ht_acquire(map->memory.header->waits.news_count);
    ht_ledger_map_refresh(map);
    if (count - waiters->news_count > HT_LEDGER_THREAD_EVENTS) {
        waiters->news_count = count - HT_LEDGER_THREAD_EVENTS;
        waiters->has_missed_news = true;
    }
    for (; waiters->news_count != count; waiters->news_count++) {
        const struct ht_thread_event *entry =
            &map->memory.header->waits.news[waiters->news_count % HT_LEDGER_THREAD_EVENTS];
        if (ht_acquire(entry->number) != waiters->news_count + 1)
            return; // Its thread is still writing it.
        hear(waiters, *entry, now_ns);
    }
    waiters->heard_ns = now_ns;
}

static void meet(struct ht_waiters *waiters, int tid, int64_t now_ns) {
    struct ht_task task = {waiters->follower->pid, tid, -1};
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

bool ht_waiters_look(struct ht_waiters *waiters, int64_t now_ns) {
    size_t count = ht_proc_thread_count(waiters->follower->pid), listed = 0, announced = 0;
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
    ht_auto_vector ht_ids tids = ht_proc_threads(waiters->follower->pid);
    ht_vector_each (tid, &tids)
        if (!ht_map_get(&known, *tid))
            meet(waiters, (int)*tid, now_ns);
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
