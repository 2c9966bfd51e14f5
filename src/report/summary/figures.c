// The figures at the head of the summary.
#include "report/summary/parts.h"
#include "report/text/parts.h"

enum { SPARKLINE_COLUMNS = 20, MOST_STAGE_COLUMNS = 32 };

// Of the CPU time. Less for the collector or the GIL is not worth a figure.
#define LEAST_MARKED_SHARE 0.01

static void show_sparkline(struct ht_screen *screen, const struct ht_query *query) {
    ht_auto_vector ht_usage_series series = ht_usage_series_of(query->capture, &query->selection);
    int64_t highs[SPARKLINE_COLUMNS], highest = 0;
    // Untouched heap has no part in the shape of resident memory.
    for (size_t i = 0; query->selection.view == HT_VIEW_RESIDENT && i < series.count; i++) {
        series.items[i].heap_bytes = series.items[i].resident_bytes;
        series.items[i].heap_high_bytes = series.items[i].resident_high_bytes;
    }
    ht_usage_series_highs(&series, highs, SPARKLINE_COLUMNS);
    for (size_t i = 0; i < SPARKLINE_COLUMNS; i++)
        highest = ht_max(highest, highs[i]);
    // A few ticks have no shape, and a thread or a tag has no series of its own.
    if (series.count < 4 || !highest || ht_selection_is_partial(&query->selection))
        return;
    ht_auto_free char *line = ht_sparkline(screen->terminal, highs, SPARKLINE_COLUMNS);
    ht_screen_phrase(screen, HT_TONE_ACCENT, "%s", line);
}

// allocated 808 MiB ±0.9% in 9.92 million blocks
static void show_blocks(struct ht_screen *screen, const char *kind, struct ht_amount amount) {
    ht_auto_free char *size = ht_size_with_error(screen, amount);
    ht_screen_phrase(screen, HT_TONE_PLAIN, "%s %s", kind, size);
    ht_auto_free char *count = ht_format("in %s", ht_counted(ht_block_count(amount.tally), "block").text);
    ht_screen_words(screen, HT_TONE_PLAIN, HT_MARGIN, count);
}

static void end_line(struct ht_screen *screen) {
    if (screen->column)
        ht_screen_new_line(screen);
}

static void show_view_total(struct ht_screen *screen, const struct ht_query *query, const struct ht_overview *overview,
                            const struct ht_profile *profile) {
    enum ht_view view = profile->view;
    if (view == HT_VIEW_MOMENT || view == HT_VIEW_RESIDENT) {
        ht_auto_free char *live = ht_size_with_error(screen, profile->total);
        ht_screen_phrase(screen, HT_TONE_STRONG, "%s %s", view == HT_VIEW_RESIDENT ? "resident in rows" : "heap", live);
        ht_auto_free char *when = ht_format("at %s", ht_duration_label(profile->time_ns).text);
        ht_screen_words(screen, HT_TONE_STRONG, HT_MARGIN, when);
    } else if (ht_view_is_churn(view)) {
        struct ht_tally allocated = overview->allocated.tally;
        ht_screen_phrase(screen, HT_TONE_PLAIN, "%s/s in %s blocks/s",
                         ht_size_label(ht_rate_of(overview, allocated.bytes)).text,
                         ht_count_label(ht_rate_of(overview, ht_block_count(allocated))).text);
        if (!ht_view_lack(query->capture, HT_VIEW_TEMPORARY))
            show_blocks(screen, "temporary", overview->temporary);
    }
    end_line(screen);
}

static void show_memory(struct ht_screen *screen, const struct ht_query *query, const struct ht_overview *overview,
                        const struct ht_profile *profile) {
    ht_auto_free char *peak = ht_size_with_error(screen, overview->peak);
    ht_auto_free char *when = ht_format(" at %s", ht_duration_label(overview->peak_ns).text);
    ht_screen_phrase(screen, HT_TONE_STRONG, "peak heap %s%s", peak, overview->peak.tally.bytes ? when : "");
    if (overview->peak_resident_bytes)
        ht_screen_phrase(screen, HT_TONE_PLAIN, "resident %s", ht_size_label(overview->peak_resident_bytes).text);
    show_sparkline(screen, query);
    ht_screen_new_line(screen);
    if (!ht_tally_is_zero(overview->allocated.tally) || overview->end.tally.bytes) {
        ht_auto_free char *end = ht_size_with_error(screen, overview->end);
        ht_screen_phrase(screen, HT_TONE_PLAIN, "at the end %s", end);
        show_blocks(screen, "allocated", overview->allocated);
        ht_screen_new_line(screen);
        show_view_total(screen, query, overview, profile);
    }
    if (overview->earlier_bytes)
        ht_screen_phrase(screen, HT_TONE_PLAIN, "besides %s held before attaching",
                         ht_size_label(overview->earlier_bytes).text);
    end_line(screen);
}

static void show_time(struct ht_screen *screen, const struct ht_run *run, const struct ht_overview *overview) {
    struct ht_time_split time = overview->time;
    ht_screen_phrase(screen, HT_TONE_STRONG, "CPU time %s", ht_duration_label(ht_cpu_ns(time)).text);
    if (time.python_ns) {
        ht_screen_phrase(screen, HT_TONE_PLAIN, "Python %s", ht_duration_label(time.python_ns).text);
        ht_screen_phrase(screen, HT_TONE_PLAIN, "native %s", ht_duration_label(time.native_ns).text);
    }
    struct ht_marked_time marked = overview->marked;
    if (ht_share(marked.collector_ns, ht_cpu_ns(time)) >= LEAST_MARKED_SHARE)
        ht_screen_phrase(screen, HT_TONE_PLAIN, "garbage collection %s", ht_duration_label(marked.collector_ns).text);
    if (run->has_wall)
        ht_screen_phrase(screen, HT_TONE_PLAIN, "threads waited %s",
                         ht_duration_label(ht_minus(time.wait_ns, marked.task_ns)).text);
    if (ht_share(marked.gil_ns, ht_cpu_ns(time)) >= LEAST_MARKED_SHARE)
        ht_screen_phrase(screen, HT_TONE_PLAIN, "%s of that for the GIL", ht_duration_label(marked.gil_ns).text);
    if (marked.task_ns)
        ht_screen_phrase(screen, HT_TONE_PLAIN, "tasks waited %s", ht_duration_label(marked.task_ns).text);
    if (run->lacks_memory && overview->peak_resident_bytes)
        ht_screen_phrase(screen, HT_TONE_PLAIN, "resident %s", ht_size_label(overview->peak_resident_bytes).text);
    ht_screen_new_line(screen);
}

static void show_limit(struct ht_screen *screen, const struct ht_run *run) {
    if (run->cgroup_limit_bytes > 0)
        ht_screen_phrase(screen, HT_TONE_PLAIN, "cgroup limit %s", ht_size_label(run->cgroup_limit_bytes).text);
    if (run->cgroup_oom_kills > 0)
        ht_screen_phrase(screen, HT_TONE_WARNING, "%s during the run",
                         ht_counted(run->cgroup_oom_kills, "OOM kill").text);
    end_line(screen);
}

static void show_stages(struct ht_screen *screen, const struct ht_findings *findings) {
    for (size_t i = 0; i < findings->ranking.stage_count; i++) {
        const struct ht_high *stage = &findings->ranking.stages[i];
        ht_auto_free char *name = ht_stage_name(findings, stage);
        size_t columns =
            ht_min(screen->terminal.columns - strlen("  stages:  1000 MiB at 1000 min"), MOST_STAGE_COLUMNS);
        ht_auto_free char *shown = ht_screen_cut(screen, name, columns);
        ht_screen_phrase(screen, HT_TONE_PLAIN, "%s%s %s at %s", i ? "" : "stages: ", shown,
                         ht_size_label(stage->bytes).text, ht_duration_label(stage->time_ns).text);
    }
    end_line(screen);
}

void ht_show_figures(struct ht_screen *screen, const struct ht_findings *findings) {
    const struct ht_query *query = &findings->query;
    const struct ht_overview *overview = &findings->overview;
    const struct ht_run *run = ht_capture_run(query->capture);
    if (!run->lacks_memory)
        show_memory(screen, query, overview, &findings->answer.profile);
    show_stages(screen, findings);
    if (run->cpu_rate)
        show_time(screen, run, overview);
    show_limit(screen, run);
}
