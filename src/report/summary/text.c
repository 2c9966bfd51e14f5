// The answer on one screen.
#include "base/clock.h"
#include "base/shell_word.h"
#include "profile/leaks/leaks.h"
#include "report/encoding/streams.h"
#include "report/summary/parts.h"
#include "report/summary/summary.h"
#include "report/text/parts.h"

// A table of groups has the usual rows or fewer, so that the summary fits the lines of the smallest usual screen.
enum { SCREEN_LINES = 24, USUAL_ROWS = 10, LEAST_ROWS = 3, LINES_AROUND_ROWS = 3 };
enum { USUAL_PROCESS_ROWS = 8, LEAST_PROCESS_ROWS = 2 };

// Leaks are worth a look in a run of this length, if they make up this share of its peak.
#define SUSPECT_SHARE 0.2
#define LEAST_SUSPECT_NS (5 * HT_SECOND)

// Under a wrapper such as a shell script, the process that matters has gone by the tree's end.
static void note_early_leaver(const struct ht_capture *capture, ht_notes *notes) {
    const struct ht_image *largest = capture->images.items;
    ht_vector_each (image, &capture->images)
        if (image->peak_bytes > largest->peak_bytes && !capture->processes.items[image->process].folded_count)
            largest = image;
    if (!ht_image_is_at_end(largest) && largest->process != ht_capture_run(capture)->first_process)
        ht_note(notes, "processes that had ended by then are left out: add --pid %u for the end of the largest",
                capture->processes.items[largest->process].pid);
}

static char *as_shell_word(const char *path) {
    ht_buffer word = {0};
    ht_put_bytes(&word, "./", *path == '-' ? 2 : 0);
    ht_put_shell_word(&word, path, strlen(path));
    ht_vector_push(&word, 0);
    return (char *)word.items;
}

struct summary {
    struct ht_query query; // With the view that is shown.
    const struct ht_summary_style *style;
    struct ht_answer answer;
    struct ht_overview overview;
    struct ht_query time_query; // Of the table that follows the first, if it has a profile.
    struct ht_profile time;
    size_t process_rows;
    ht_notes notes;
};

static void gather_notes(struct summary *summary) {
    const struct ht_query *query = &summary->query;
    summary->notes = ht_notes_on(query->capture, &summary->overview);
    if (query->selection.view == HT_VIEW_END && !query->selection.pid)
        note_early_leaver(query->capture, &summary->notes);
    if (query->by <= HT_BY_FILE)
        ht_note_caveats(&summary->notes, &summary->answer.profile, &summary->time, &summary->answer.stacks);
}

// What the heap has gained since the middle of the run, or -1 if it did not keep rising.
static int64_t late_growth(const struct summary *summary) {
    enum { QUARTERS = 4 };
    ht_auto_vector ht_usage_series series = ht_usage_series_of(summary->query.capture, &summary->query.selection);
    int64_t highs[QUARTERS];
    ht_usage_series_highs(&series, highs, QUARTERS);
    if (highs[1] >= highs[2] || highs[2] >= highs[3])
        return -1;
    return ht_max(ht_minus(summary->overview.end.tally.bytes, ht_max(highs[0], highs[1])), 0);
}

static bool is_leaking(const struct summary *summary) {
    // The late growth is cheap to find, and spares most runs the search.
    int64_t growth = summary->overview.duration_ns < LEAST_SUSPECT_NS ? -1 : late_growth(summary);
    if (growth < 0)
        return false;
    struct ht_selection selection = summary->query.selection;
    selection.view = HT_VIEW_END;
    HT_AUTO_LEAKS struct ht_leaks leaks;
    ht_leaks_init(&leaks, &(struct ht_leak_search){&summary->answer.stacks, &selection, HT_BY_LINE});
    double seconds = (double)ht_minus(leaks.to_ns, leaks.from_ns) / HT_SECOND;
    double leaked_bytes = leaks.is_judged ? leaks.bytes_per_second * seconds : (double)growth;
    return leaked_bytes > SUSPECT_SHARE * (double)summary->overview.peak.tally.bytes;
}

static void show_next_step(struct ht_screen *screen, const struct summary *summary, uint32_t largest_pid) {
    const struct ht_selection *selection = &summary->query.selection;
    ht_auto_free char *file = as_shell_word(summary->style->path);
    ht_auto_free char *process = selection->pid ? ht_format(" --pid %u", selection->pid) : ht_copy_text("");
    bool is_first_look = !summary->style->has_chosen_view;
    if (selection->view == HT_VIEW_END || (is_first_look && is_leaking(summary)))
        ht_screen_phrase(screen, HT_TONE_FAINT, "next: heaptide leaks %s%s", file, process);
    else if (largest_pid)
        ht_screen_phrase(screen, HT_TONE_FAINT, "next: heaptide summary %s --pid %u", file, largest_pid);
    else
        ht_screen_phrase(screen, HT_TONE_FAINT, "next: heaptide report %s --open", file);
}

static void show_ending(struct ht_screen *screen, const struct summary *summary, uint32_t largest_pid) {
    const struct ht_summary_style *style = summary->style;
    bool has_more =
        summary->overview.allocated.tally.bytes || ht_cpu_ns(summary->overview.time) || summary->overview.time.wait_ns;
    if (!style->path || (!style->was_just_saved && !has_more))
        return;
    ht_screen_new_line(screen);
    if (style->was_just_saved)
        ht_screen_phrase(screen, HT_TONE_PLAIN, "saved %s", style->path);
    if (has_more)
        show_next_step(screen, summary, largest_pid);
    ht_screen_new_line(screen);
}

static void show_head(struct ht_screen *screen, const struct summary *summary) {
    ht_show_title(screen, &summary->query);
    ht_show_figures(screen, &summary->query, &summary->overview, &summary->answer.profile);
}

static void show_tail(struct ht_screen *screen, const struct summary *summary) {
    const struct ht_query *query = &summary->query;
    enum ht_view view = query->selection.view;
    if (view == HT_VIEW_RESIDENT && summary->style->has_chosen_view)
        ht_show_resident_parts(screen, &summary->overview);
    if (ht_view_is_churn(view))
        ht_show_churn(screen, query, &summary->overview);
    uint32_t largest_pid = 0;
    if (query->capture->processes.count > 2 && !query->selection.pid) {
        ht_screen_new_line(screen);
        largest_pid = ht_show_processes(screen, query->capture, summary->process_rows);
    }
    ht_show_remarks(screen, query->capture, &summary->notes);
    show_ending(screen, summary, largest_pid);
}

static size_t lines_beside_tables(const struct summary *summary) {
    FILE *nowhere = ht_stream_through(NULL, NULL);
    struct ht_screen trial = {nowhere, summary->style->terminal};
    show_head(&trial, summary);
    show_tail(&trial, summary);
    fclose(nowhere);
    return trial.line;
}

// Holds a first look to the screen, and returns the rows that each table of groups may have.
static size_t fit_screen(struct summary *summary, size_t table_count) {
    if (summary->style->has_chosen_view || !table_count)
        return USUAL_ROWS;
    size_t least_lines = table_count * (LEAST_ROWS + LINES_AROUND_ROWS), taken = lines_beside_tables(summary);
    while (taken + least_lines > SCREEN_LINES && summary->process_rows > LEAST_PROCESS_ROWS) {
        summary->process_rows--;
        taken = lines_beside_tables(summary);
    }
    size_t lines = ht_max(SCREEN_LINES - ht_min(taken, SCREEN_LINES), least_lines);
    return ht_min(lines / table_count - LINES_AROUND_ROWS, USUAL_ROWS);
}

static void show_tables(struct ht_screen *screen, struct summary *summary) {
    const struct ht_query *queries[] = {&summary->query, &summary->time_query};
    const struct ht_profile *profiles[] = {&summary->answer.profile, &summary->time};
    size_t rows = fit_screen(summary, (size_t)!!profiles[0]->total.tally.value + !!profiles[1]->total.tally.value);
    for (size_t i = 0; i < HT_COUNT(profiles); i++) {
        if (profiles[i]->total.tally.value) {
            ht_screen_new_line(screen);
            ht_show_groups(screen, queries[i], profiles[i], &summary->answer.stacks, rows);
        }
    }
}

// Untouched heap would hide who uses memory, and time that was asked for should not need asking for again.
static void adapt_views(struct summary *summary) {
    struct ht_query *query = &summary->query;
    if (ht_peak_is_mostly_untouched(&summary->overview)) {
        query->selection.view = HT_VIEW_RESIDENT;
        ht_profile_deinit(&summary->answer.profile);
        ht_profile_init(&summary->answer.profile, query->capture, &query->selection, HT_VIEW_RESIDENT);
    }
    summary->time_query = *query;
    summary->time_query.selection.view = ht_view_lack(query->capture, HT_VIEW_WALL) ? HT_VIEW_CPU : HT_VIEW_WALL;
    if (ht_query_check(&summary->time_query, &(struct ht_error){0}))
        ht_profile_init(&summary->time, query->capture, &query->selection, summary->time_query.selection.view);
}

void ht_write_summary(FILE *out, const struct ht_query *query, const struct ht_summary_style *style) {
    struct summary summary = {*query, style, .process_rows = USUAL_PROCESS_ROWS};
    bool is_first_look = !style->has_chosen_view && query->selection.view == HT_VIEW_PEAK;
    if (is_first_look)
        summary.query.selection.view = ht_default_view(query->capture);
    ht_answer_init(&summary.answer, &summary.query);
    summary.overview = ht_overview_of(&summary.answer.profile, &summary.query.selection);
    if (is_first_look && summary.query.selection.view == HT_VIEW_PEAK)
        adapt_views(&summary);
    gather_notes(&summary);

    struct ht_screen screen = {out, style->terminal};
    show_head(&screen, &summary);
    show_tables(&screen, &summary);
    show_tail(&screen, &summary);
    ht_answer_deinit(&summary.answer);
    ht_profile_deinit(&summary.time);
    ht_notes_free(&summary.notes);
}
