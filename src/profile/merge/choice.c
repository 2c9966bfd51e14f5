// Sees that no process is counted twice, as it would be if a pattern matched a copy or an earlier merge.
#include "base/hash.h"
#include "profile/merge/merger.h"

// With these, no sum of a start and a duration overflows.
#define LATEST_START_NS (INT64_C(1) << 62)
#define LONGEST_RUN_NS (INT64_C(1) << 60)

static const struct ht_run *run_of(const void *source) {
    return ht_capture_run(&((const struct ht_merge_source *)source)->capture);
}

static int fullest_first(const void *a, const void *b) {
    const struct ht_merge_source *first = a, *second = b;
    if (first->capture.processes.count != second->capture.processes.count)
        return ht_order(second->capture.processes.count, first->capture.processes.count);
    if (run_of(a)->duration_ns != run_of(b)->duration_ns)
        return ht_order(run_of(b)->duration_ns, run_of(a)->duration_ns);
    return run_of(a)->complete != run_of(b)->complete ? ht_order(run_of(b)->complete, run_of(a)->complete)
                                                      : strcmp(first->name, second->name);
}

static int chosen_and_earliest_first(const void *a, const void *b) {
    const struct ht_merge_source *first = a, *second = b;
    if (!first->omission != !second->omission)
        return first->omission ? 1 : -1;
    int order = ht_order(run_of(a)->start_unix_ns, run_of(b)->start_unix_ns);
    return order ? order : strcmp(first->name, second->name);
}

// Its host and the nanosecond of its start. A merge keeps both, and may change its pid.
static uint64_t identity_of(const struct ht_capture *capture, const struct ht_process *process) {
    const char *host = ht_capture_string(capture, process->host);
    uint64_t start = (uint64_t)ht_plus(ht_capture_run(capture)->start_unix_ns, process->start_ns);
    return ht_hash_mix(ht_hash_mix(start) ^ ht_hash_bytes(host, strlen(host)));
}

static int64_t unix_end_ns(const struct ht_merge_source *source) {
    return run_of(source)->start_unix_ns + run_of(source)->duration_ns;
}

// `holders` gives each process's source, by its index plus 1.
static bool claim_processes(const ht_merge_sources *sources, struct ht_merge_source *source, struct ht_map *holders,
                            struct ht_error *error) {
    const struct ht_capture *capture = &source->capture;
    const struct ht_merge_source *holder = NULL;
    size_t held = 0;
    for (size_t id = 1; id < capture->processes.count; id++) {
        uint32_t other = ht_map_get(holders, identity_of(capture, &capture->processes.items[id]));
        holder = other ? &sources->items[other - 1] : holder;
        held += other != 0;
    }
    if (holder && (held + 1 < capture->processes.count || unix_end_ns(source) > unix_end_ns(holder)))
        return ht_fail(error, "%s and %s hold some of the same processes, which would be counted twice", holder->name,
                       source->name);
    if (holder)
        source->omission = "another of the captures holds the same recording";
    for (size_t id = 1; !holder && id < capture->processes.count; id++)
        *ht_map_insert(holders, identity_of(capture, &capture->processes.items[id])) =
            (uint32_t)(source - sources->items) + 1;
    return true;
}

bool ht_merge_choose(ht_merge_sources *sources, struct ht_error *error) {
    ht_auto_map struct ht_map holders = {0};
    ht_vector_sort(sources, fullest_first);
    ht_vector_each (source, sources) {
        const struct ht_run *run = run_of(source);
        if (source->capture.processes.count == 1)
            source->omission = "it was cut off before anything was recorded";
        else if ((uint64_t)run->start_unix_ns > LATEST_START_NS || (uint64_t)run->duration_ns > LONGEST_RUN_NS)
            return ht_fail(error, "cannot merge %s: its start or its duration is impossible", source->name);
        else if (!claim_processes(sources, source, &holders, error))
            return false;
    }
    ht_vector_sort(sources, chosen_and_earliest_first);
    return true;
}
