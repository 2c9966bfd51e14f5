#include "base/hash.h"
#include "capture/warnings.h"
#include "profile/merge/merger.h"

// With these, no sum of a start and a duration overflows.
#define LATEST_START_NS (INT64_C(1) << 62)
#define LONGEST_RUN_NS (INT64_C(1) << 60)

static const struct ht_run *run_of(const void *source) {
    return ht_capture_run(&((const struct ht_merge_source *)source)->capture);
}

static int fullest_first(const void *a, const void *b) {
    const struct ht_merge_source *first = a, *second = b;
    return ht_order(second->capture.processes.count, first->capture.processes.count) ?: ht_order(run_of(b)->duration_ns, run_of(a)->duration_ns) ?: ht_order(run_of(b)->complete, run_of(a)->complete) ?: strcmp(first->name, second->name);
}

static int chosen_and_earliest_first(const void *a, const void *b) {
    const struct ht_merge_source *first = a, *second = b;
    return ht_order(first->omission != NULL, second->omission != NULL) ?: ht_order(run_of(a)->start_unix_ns, run_of(b)->start_unix_ns) ?: strcmp(first->name, second->name);
}

// A process's host and the nanosecond of its start. A merge keeps both, and may change its pid.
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

// Sets each source's `omission`, and puts those without one first, by their starts. No process may count twice, as it
// would if a pattern matched a copy or an earlier merge, so this fails if two sources overlap.
static bool choose_sources(ht_merge_sources *sources, struct ht_error *error) {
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

enum { MOST_SOURCE_WARNINGS = 50 };

static bool has_failed(const struct ht_capture *capture) {
    return ht_process_has_failed(&capture->processes.items[ht_capture_run(capture)->first_process]);
}

// The whole goes by the command and the ending of the first to fail, since that is what became of the job.
static void name_run(struct ht_merger *merger) {
    const struct ht_merge_source *chosen = merger->sources.items;
    ht_vector_each (source, &merger->sources)
        if (has_failed(&source->capture) && (!has_failed(&chosen->capture) || source->end_ns < chosen->end_ns))
            chosen = source;
    struct ht_run *run = ht_capture_run(merger->merged);
    const struct ht_run *own = ht_capture_run(&chosen->capture);
    run->command = chosen->ids[HT_TABLE_STRINGS][own->command];
    run->folder = chosen->ids[HT_TABLE_STRINGS][own->folder];
    run->first_process = chosen->ids[HT_TABLE_PROCESSES][own->first_process];
    run->cgroup_limit_bytes = own->cgroup_limit_bytes;
    run->cgroup_oom_kills = own->cgroup_oom_kills;
}

static int coarseness(uint32_t level) {
    static const int ranks[HT_LEVEL_COUNT + 1] = {[HT_LEVEL_EXACT] = -2, [HT_LEVEL_COUNT] = -1};
    return ranks[level];
}

// Samples are weighted already, so only their errors depend on the gap, and the widest overstates those.
static void take_level(struct ht_merger *merger) {
    struct ht_run *run = ht_capture_run(merger->merged);
    const struct ht_run *coarsest = NULL;
    bool is_mixed = false;
    ht_vector_each (source, &merger->sources) {
        const struct ht_run *own = ht_capture_run(&source->capture);
        if (own->lacks_memory)
            continue;
        if (own->level != HT_LEVEL_EXACT) {
            is_mixed |= run->sample_bytes && run->sample_bytes != own->sample_bytes;
            run->sample_bytes = ht_max(run->sample_bytes, own->sample_bytes);
            run->track_above_bytes = ht_max(run->track_above_bytes, own->track_above_bytes);
        }
        is_mixed |= coarsest && coarsest->level != own->level;
        if (!coarsest || coarseness(own->level) > coarseness(coarsest->level))
            coarsest = own;
    }
    run->lacks_memory = !coarsest;
    coarsest = coarsest ? coarsest : ht_capture_run(&merger->sources.items[0].capture);
    run->level = coarsest->level;
    if (!run->sample_bytes) {
        run->sample_bytes = coarsest->sample_bytes;
        run->track_above_bytes = coarsest->track_above_bytes;
    }
    if (is_mixed)
        ht_merge_warn(merger,
                      "the merged captures differ in level or --sample-bytes; errors are those of the coarsest");
}

static void warn_of_lack(struct ht_merger *merger, size_t having, const char *what) {
    if (having && having < merger->sources.count)
        ht_merge_warn(merger, "only %zu of the %zu merged captures recorded %s", having, merger->sources.count, what);
}

static void take_contents(struct ht_merger *merger) {
    struct ht_run *run = ht_capture_run(merger->merged);
    size_t memory = 0, cpu = 0, wall = 0, details = 0, logs = 0, whole_logs = 0;
    run->complete = true;
    ht_vector_each (source, &merger->sources) {
        const struct ht_run *own = ht_capture_run(&source->capture);
        memory += !own->lacks_memory;
        cpu += own->cpu_rate != 0;
        wall += own->has_wall;
        details += own->has_details;
        logs += own->log != HT_LOG_NONE;
        whole_logs += own->log == HT_LOG_WHOLE;
        run->complete &= own->complete;
        run->was_attached |= own->was_attached;
        run->cpu_rate = ht_max(run->cpu_rate, own->cpu_rate);
        run->symbols_ns = ht_max(run->symbols_ns, own->symbols_ns);
        run->peak_resident_bytes = ht_max(run->peak_resident_bytes, own->peak_resident_bytes);
    }
    run->has_wall = wall > 0;
    run->has_details = details > 0;
    if (logs)
        run->log = whole_logs == merger->sources.count ? HT_LOG_WHOLE : HT_LOG_CUT;
    warn_of_lack(merger, memory, "memory");
    warn_of_lack(merger, cpu, "processor time");
    warn_of_lack(merger, wall, "waiting");
    warn_of_lack(merger, details, "temporary blocks, sizes and resident pages");
    warn_of_lack(merger, logs, "events");
}

// What every rank warns of is said once.
static void take_warnings(struct ht_merger *merger) {
    ht_auto_map struct ht_map seen = {0};
    size_t count = 0;
    ht_vector_each (source, &merger->sources) {
        const struct ht_capture *capture = &source->capture;
        if (!ht_capture_run(capture)->complete && count++ < MOST_SOURCE_WARNINGS)
            ht_merge_warn(merger, "%s is incomplete, and counts only as far as it goes", source->name);
        for (size_t id = 1; id < capture->warnings.count; id++) {
            uint32_t text = capture->warnings.items[id].text;
            if (!(*ht_map_insert(&seen, source->ids[HT_TABLE_STRINGS][text]))++ && count++ < MOST_SOURCE_WARNINGS)
                ht_merge_warn(merger, "%s: %s", source->name, ht_capture_string(capture, text));
        }
    }
    if (count > MOST_SOURCE_WARNINGS)
        ht_merge_warn(merger, "the merged captures have %zu" HT_MORE_WARNINGS, count - MOST_SOURCE_WARNINGS);
}

bool ht_merge(struct ht_capture *merged, ht_merge_sources *sources, struct ht_error *error) {
    if (!choose_sources(sources, error))
        return false;
    struct ht_merger merger = {merged, {sources->items}};
    ht_vector_each (source, sources)
        merger.sources.count += !source->omission;
    if (!merger.sources.count)
        return true;
    ht_merge_align(&merger);
    ht_merge_records(&merger);
    ht_merge_pids(&merger);
    ht_merge_ticks(&merger);
    ht_merge_peak(&merger);
    ht_merge_end(&merger);
    name_run(&merger);
    take_level(&merger);
    take_contents(&merger);
    take_warnings(&merger);
    ht_dictionary_free(&merger.strings);
    for (size_t table = 0; table < HT_COUNT(merger.known); table++)
        ht_map_free(&merger.known[table]);
    return true;
}

void ht_merge_sources_free(ht_merge_sources *sources) {
    ht_vector_each (source, sources) {
        ht_capture_deinit(&source->capture);
        for (enum ht_table table = 0; table < HT_TABLE_COUNT; table++)
            free(source->ids[table]);
    }
    ht_vector_free(sources);
}
