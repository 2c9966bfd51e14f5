#include "recorder/waits/runnable.h"

#include "base/clock.h"

#define MARKER "[waiting for a processor]"

// Less than the first may be only the lag of a running thread's clock. Past the second, CPU samples are not awaited.
#define LEAST_NS (10 * HT_MILLISECOND)
#define MOST_NS (250 * HT_MILLISECOND)

// For one thread of the capture.
struct share {
    struct ht_waiter *waiter;
    int64_t cpu_ns, runnable_ns;
};

struct shares {
    HT_VECTOR(struct share) all;
    struct ht_map by_thread; // To indexes plus 1.
};

static bool is_due(const struct ht_waiter *waiter) {
    return waiter->account.runnable_ns > (waiter->presence == HT_GONE ? 0 : LEAST_NS);
}

static struct share *share_of_thread(const struct shares *shares, uint32_t thread) {
    uint32_t id = ht_map_get(&shares->by_thread, thread);
    return id ? &shares->all.items[id - 1] : NULL;
}

static struct share *share_of_step(const struct shares *shares, const struct ht_pending *pending, struct ht_step step) {
    bool is_cpu = step.series == HT_SERIES_PYTHON_TIME || step.series == HT_SERIES_NATIVE_TIME;
    return is_cpu && step.change.bytes > 0 ? share_of_thread(shares, pending->capture->rows.items[step.row].thread)
                                           : NULL;
}

static void spread(struct ht_waiters *waiters, const struct shares *shares) {
    const struct ht_ledger_rows *rows = &waiters->follower->rows;
    // Charging adds steps.
    for (size_t i = 0, count = rows->pending->steps.count; i < count; i++) {
        struct ht_step step = rows->pending->steps.items[i];
        struct share *share = share_of_step(shares, rows->pending, step);
        if (!share || !share->runnable_ns || share->cpu_ns < step.change.bytes)
            continue;
        int64_t part_ns = (int64_t)((__int128)share->runnable_ns * step.change.bytes / share->cpu_ns);
        share->runnable_ns -= part_ns;
        share->cpu_ns -= step.change.bytes;
        uint32_t node = rows->pending->capture->rows.items[step.row].node;
        ht_waiters_charge(waiters, share->waiter, ht_interner_marker_under(rows->stacks.interner, node, MARKER),
                          (struct ht_tally){part_ns, step.change.blocks});
    }
}

void ht_spread_runnable_time(struct ht_waiters *waiters) {
    const struct ht_pending *pending = waiters->follower->rows.pending;
    struct shares shares = {0};
    ht_vector_each (waiter, &waiters->all) {
        uint32_t *id = is_due(waiter) ? ht_map_insert(&shares.by_thread, ht_waiters_thread(waiters, waiter)) : NULL;
        if (id && !*id)
            *id = (uint32_t)ht_vector_push(&shares.all, (struct share){waiter}) + 1;
    }
    if (!shares.all.count)
        return;
    ht_vector_each (step, &pending->steps) {
        struct share *share = share_of_step(&shares, pending, *step);
        if (share)
            share->cpu_ns = ht_plus(share->cpu_ns, step->change.bytes);
    }
    ht_vector_each (waiter, &waiters->all) {
        struct share *share = is_due(waiter) ? share_of_thread(&shares, waiter->thread) : NULL;
        int64_t *runnable_ns = &waiter->account.runnable_ns;
        if (share && share->cpu_ns > 0)
            share->runnable_ns += *runnable_ns;
        else if (share && (waiter->presence == HT_GONE || *runnable_ns > MOST_NS))
            ht_waiters_charge(waiters, waiter, ht_waiters_marker(waiters, waiter, MARKER),
                              (struct ht_tally){*runnable_ns});
        else
            continue;
        *runnable_ns = 0;
    }
    spread(waiters, &shares);
    ht_vector_free(&shares.all);
    ht_map_free(&shares.by_thread);
}
