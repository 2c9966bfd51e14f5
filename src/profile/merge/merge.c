#include <stdarg.h>
#include <stdio.h>

#include "profile/merge/merger.h"

enum { MOST_SOURCE_WARNINGS = 50 };

void ht_merge_warn(struct ht_merger *merger, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ht_vector_push(&merger->merged->warnings, (struct ht_warning){ht_merge_string(merger, text)});
}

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
        ht_merge_warn(merger, "the merged captures have %zu more warnings", count - MOST_SOURCE_WARNINGS);
}

bool ht_merge(struct ht_capture *merged, ht_merge_sources *sources, struct ht_error *error) {
    if (!ht_merge_choose(sources, error))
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
