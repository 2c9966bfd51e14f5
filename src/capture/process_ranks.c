#include "capture/process_ranks.h"

#include "capture/rss_scans.h"

enum criterion { KILLED, HEAP, RESIDENT, AT_PEAK, AT_FULLEST, FAILED, TIME, LATEST, CRITERION_COUNT };

// A process that has 0 or less of a criterion is not ranked by it.
typedef int64_t scores[CRITERION_COUNT];

static void add_fullest_rss_scan(const struct ht_capture *capture, scores *all) {
    struct ht_rss_scan_sweep sweep;
    int64_t fullest_ns = ht_fullest_rss_scan_ns(capture, NULL, 0, INT64_MAX);
    for (ht_rss_scan_sweep_init(&sweep, capture, NULL); ht_rss_scan_sweep_next(&sweep, fullest_ns);)
        continue;
    ht_vector_each (id, &sweep.standing) {
        const struct ht_rss_scan *scan = &capture->scans.items[*id];
        all[capture->images.items[scan->image].process][AT_FULLEST] = ht_rss_scan_fullness(scan);
    }
    ht_rss_scan_sweep_deinit(&sweep);
}

static void add_to(int64_t *sum, int64_t value) {
    *sum = ht_plus(*sum, value);
}

// The caller frees them.
static scores *scores_of(const struct ht_capture *capture) {
    scores *all = ht_allocate_zeroed(capture->processes.count, sizeof(scores));
    for (size_t id = 1; id < capture->processes.count; id++) {
        const struct ht_process *process = &capture->processes.items[id];
        int64_t end_ns = process->end_ns > 0 ? process->end_ns : INT64_MAX;
        all[id][KILLED] = ht_process_was_killed(process) ? end_ns : 0;
        all[id][FAILED] = ht_process_has_failed(process) ? end_ns : 0;
        all[id][RESIDENT] = process->peak_resident_bytes;
        all[id][LATEST] = end_ns;
    }
    ht_vector_each (image, &capture->images)
        all[image->process][HEAP] = ht_max(all[image->process][HEAP], image->peak_bytes);
    ht_vector_each (row, &capture->rows)
        add_to(&all[capture->images.items[row->image].process][AT_PEAK], row->tree_peak.bytes);
    ht_vector_each (step, &capture->steps)
        if (step->series == HT_SERIES_PYTHON_TIME || step->series == HT_SERIES_NATIVE_TIME)
            add_to(&all[capture->images.items[capture->rows.items[step->row].image].process][TIME], step->change.bytes);
    add_fullest_rss_scan(capture, all);
    return all;
}

struct entry {
    int64_t criterion;
    uint32_t process;
};

typedef HT_VECTOR(struct entry) queue;

// The best comes last. Of equals that is the earliest, so that a fold does not trade one for another.
static int best_last(const void *a, const void *b) {
    const struct entry *first = a, *second = b;
    return ht_order(first->criterion, second->criterion) ?: ht_order(second->process, first->process);
}

static void take_best(queue *from, bool *is_taken, ht_ids *ranked) {
    while (from->count && is_taken[from->items[from->count - 1].process])
        from->count--;
    if (!from->count)
        return;
    uint32_t process = from->items[--from->count].process;
    is_taken[process] = true;
    ht_vector_push(ranked, process);
}

ht_ids ht_rank_processes(const struct ht_capture *capture, const bool *is_candidate) {
    static const enum criterion turns[] = {HEAP,   KILLED, AT_PEAK, RESIDENT, KILLED, AT_FULLEST,
                                           LATEST, KILLED, FAILED,  TIME,     KILLED, LATEST};
    ht_auto_free scores *all = scores_of(capture);
    queue queues[CRITERION_COUNT] = {0};
    for (enum criterion criterion = 0; criterion < CRITERION_COUNT; criterion++) {
        for (uint32_t id = 1; id < capture->processes.count; id++)
            if (is_candidate[id] && !capture->processes.items[id].folded_count && all[id][criterion] > 0)
                ht_vector_push(&queues[criterion], (struct entry){all[id][criterion], id});
        ht_vector_sort(&queues[criterion], best_last);
    }
    ht_auto_free bool *is_taken = ht_new(bool, capture->processes.count);
    ht_ids ranked = {0};
    for (size_t turn = 0; queues[LATEST].count; turn++)
        take_best(&queues[turns[turn % HT_COUNT(turns)]], is_taken, &ranked);
    for (enum criterion criterion = 0; criterion < CRITERION_COUNT; criterion++)
        ht_vector_free(&queues[criterion]);
    return ranked;
}
