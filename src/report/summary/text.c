// The answer on one screen.
#include "report/encoding/streams.h"
#include "report/summary/parts.h"
#include "report/summary/summary.h"
#include "report/text/parts.h"

// A table of groups has the usual rows or fewer, so that the summary fits the lines of the smallest usual screen.
enum { SCREEN_LINES = 24, USUAL_ROWS = 10, LEAST_ROWS = 3, LINES_AROUND_ROWS = 3 };
enum { USUAL_PROCESS_ROWS = 8, LEAST_PROCESS_ROWS = 2 };

struct summary {
    const struct ht_summary_style *style;
    struct ht_findings findings;
    size_t process_rows;
};

static void show_ending(struct ht_screen *screen, const struct summary *summary) {
    const char *saved = summary->style->was_just_saved ? summary->findings.query.path : NULL;
    ht_auto_free char *next = ht_next_command(&summary->findings, ht_rival_pid(&summary->findings.query));
    if (!saved && !next)
        return;
    ht_screen_new_line(screen);
    ht_show_way_to_holders(screen, &summary->findings);
    if (saved)
        ht_screen_phrase(screen, HT_TONE_PLAIN, "saved %s", saved);
    if (next)
        ht_screen_phrase(screen, HT_TONE_FAINT, "next: %s", next);
    ht_screen_new_line(screen);
}

static void show_head(struct ht_screen *screen, const struct summary *summary) {
    ht_show_title(screen, &summary->findings.query);
    ht_show_figures(screen, &summary->findings);
}

static void show_tail(struct ht_screen *screen, const struct summary *summary) {
    const struct ht_query *query = &summary->findings.query;
    enum ht_view view = query->selection.view;
    ht_show_holders(screen, &summary->findings);
    if (view == HT_VIEW_RESIDENT && summary->findings.query.has_chosen_view)
        ht_show_resident_parts(screen, &summary->findings.overview);
    if (ht_view_is_churn(view))
        ht_show_churn(screen, query, &summary->findings.overview);
    if (query->capture->processes.count > 2 && !query->selection.pid) {
        ht_screen_new_line(screen);
        ht_show_processes(screen, query->capture, summary->process_rows);
    }
    ht_show_remarks(screen, query->capture, &summary->findings.notes);
    show_ending(screen, summary);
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
    if (summary->findings.query.has_chosen_view || !table_count)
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
    struct ht_findings *findings = &summary->findings;
    const struct ht_stacks *stacks = &findings->answer.stacks;
    bool has_lead = findings->answer.profile.total.tally.value, has_time = findings->time.total.tally.ns;
    size_t rows = fit_screen(summary, (size_t)has_lead + has_time);
    if (has_lead) {
        ht_screen_new_line(screen);
        ht_show_groups(screen, &findings->query, &findings->answer.profile, stacks, &findings->ranking, rows);
    }
    if (has_time) {
        HT_AUTO_RANKING struct ht_ranking ranking;
        ht_ranking_init(&ranking, &findings->time_query, &findings->time, stacks,
                        ht_max(findings->query.top_rows, rows + 1));
        ht_screen_new_line(screen);
        ht_show_groups(screen, &findings->time_query, &findings->time, stacks, &ranking, rows);
    }
}

void ht_write_summary(FILE *out, const struct ht_query *query, const struct ht_summary_style *style) {
    struct summary summary = {style, .process_rows = USUAL_PROCESS_ROWS};
    ht_findings_init(&summary.findings, query, ht_max(query->top_rows, USUAL_ROWS + 1));
    struct ht_screen screen = {out, style->terminal};
    show_head(&screen, &summary);
    show_tables(&screen, &summary);
    show_tail(&screen, &summary);
    ht_findings_deinit(&summary.findings);
}
