// A comparison for people: on a terminal, and in Markdown.
#include "base/text.h"
#include "report/diff/report.h"
#include "report/text/parts.h"
#include "report/text/table.h"

enum { USUAL_ROWS = 10, MOST_NOISY_ROWS = 3 };
enum cell { CHANGE, REMARK, OLD, NEW, NAME, SOURCE, CELL_COUNT };

static char *value_cell(const struct ht_side *side, uint32_t index, int64_t value) {
    if (index == HT_NO_MATCH && side->omitted_below > 1)
        return ht_format("<%s", ht_value_label(side->view, side->omitted_below).text);
    return ht_copy_text(value ? ht_value_label(side->view, value).text : "0");
}

// The caller frees each cell.
static void fill_cells(const struct ht_diff *diff, const struct ht_difference *row, char **cells) {
    cells[CHANGE] = ht_copy_text(ht_change_label(diff->new->view, ht_change_of(row)).text);
    cells[REMARK] = ht_copy_text(ht_is_noise(row) ? "noise" : "");
    cells[OLD] = value_cell(diff->old, row->old_index, row->old_value);
    cells[NEW] = value_cell(diff->new, row->new_index, row->new_value);
    cells[NAME] = ht_difference_name(diff, row);
    cells[SOURCE] = ht_copy_text(diff->new->by == HT_BY_LINE ? ht_difference_line(diff, row)->source : "");
}

static size_t rows_to_show(const struct ht_diff_report *report) {
    const struct ht_diff *diff = report->diff;
    if (report->top_rows)
        return ht_min(report->top_rows, diff->real_count + diff->noise_count);
    return ht_min(USUAL_ROWS, diff->real_count + ht_min(diff->noise_count, MOST_NOISY_ROWS));
}

// NULL if every change is shown.
static char *words_for_the_rest(const struct ht_diff *diff, size_t shown) {
    size_t real = diff->real_count - ht_min(shown, diff->real_count),
           all = diff->real_count + diff->noise_count - shown;
    struct ht_label count = ht_count_label((int64_t)all);
    if (!all)
        return NULL;
    if (real == all || !real)
        return ht_format("%s more change%s%s", count.text, all == 1 ? "" : "s", real ? "" : " within the noise");
    return ht_format("%s more changes, %s of them beyond the noise", count.text, ht_count_label((int64_t)real).text);
}

static char *total_of(const struct ht_screen *screen, const struct ht_side *side) {
    return ht_view_is_time(side->view) ? ht_copy_text(ht_duration_label(side->total.tally.ns).text)
                                       : ht_size_with_error(screen, side->total);
}

static void show_total(struct ht_screen *screen, const char *which, const struct ht_side *side, const char *name) {
    ht_auto_free char *total = total_of(screen, side);
    ht_screen_phrase(screen, HT_TONE_PLAIN, "%s %s", which, total);
    ht_screen_words(screen, HT_TONE_FAINT, HT_MARGIN, name);
    ht_screen_new_line(screen);
}

static void show_rows(struct ht_screen *screen, const struct ht_diff *diff, size_t count) {
    struct ht_text_table table = {.columns = {[CHANGE] = {"change", HT_TONE_STRONG, .is_number = true},
                                              [REMARK] = {.tone = HT_TONE_FAINT, .is_close = true},
                                              [OLD] = {"old", .is_number = true},
                                              [NEW] = {"new", .is_number = true},
                                              [NAME] = {ht_grouping_names[diff->new->by], HT_TONE_ACCENT,
                                                        .has_paths = diff->new->by <= HT_BY_FILE, .weight = 10},
                                              [SOURCE] = {.weight = 8}},
                                  .column_count = CELL_COUNT};
    ht_vector_resize(&table.cells, count * CELL_COUNT);
    for (size_t i = 0; i < count; i++)
        fill_cells(diff, &diff->rows.items[i], table.cells.items + i * CELL_COUNT);
    ht_screen_new_line(screen);
    ht_text_table_finish(&table, screen);
}

void ht_write_diff(FILE *out, const struct ht_diff_report *report, struct ht_terminal terminal) {
    const struct ht_diff *diff = report->diff;
    struct ht_screen screen = {out, terminal};
    ht_auto_free char *headline = ht_diff_headline(diff);
    ht_screen_put(&screen, HT_TONE_PLAIN, "heaptide:");
    ht_screen_words(&screen, report->gate == HT_ABOVE_LIMIT ? HT_TONE_WARNING : HT_TONE_STRONG, HT_MARGIN, headline);
    ht_screen_new_line(&screen);
    show_total(&screen, "old", diff->old, report->old_name);
    show_total(&screen, "new", diff->new, report->new_name);
    size_t shown = rows_to_show(report);
    if (shown)
        show_rows(&screen, diff, shown);
    ht_auto_free char *rest = words_for_the_rest(diff, shown);
    if (rest) {
        ht_screen_phrase(&screen, HT_TONE_FAINT, "%s", rest);
        ht_screen_new_line(&screen);
    }
    if (report->notes.count)
        ht_screen_new_line(&screen);
    ht_vector_each (note, &report->notes)
        ht_show_remark(&screen, note->kind == HT_NOTE_WARNING ? "warning" : "note", note->text);
}

// In a code span nothing is markup, HTML or a mention, but a bar would still end a table's cell.
void ht_put_markdown_code(FILE *out, const char *text, bool is_in_table) {
    ht_auto_free char *printable = ht_text_printable(text);
    size_t longest_run = 0;
    for (const char *run = printable; (run = strchr(run, '`')); run += strspn(run, "`"))
        longest_run = ht_max(longest_run, strspn(run, "`"));
    ht_auto_free char *fence = memset(ht_new(char, longest_run + 2), '`', longest_run + 1);
    const char *padding = longest_run ? " " : "";
    if (!*printable)
        return;
    fprintf(out, "%s%s", fence, padding);
    for (const char *next = printable; *next; next++)
        fprintf(out, "%s%c", *next == '|' && is_in_table ? "\\" : "", *next);
    fprintf(out, "%s%s", padding, fence);
}

static void put_markdown_row(FILE *out, const struct ht_diff *diff, const struct ht_difference *row) {
    char *cells[CELL_COUNT];
    fill_cells(diff, row, cells);
    fprintf(out, ht_is_noise(row) ? "| %s (noise)" : "| **%s**", cells[CHANGE]);
    for (enum cell cell = OLD; cell < (diff->new->by == HT_BY_LINE ? CELL_COUNT : SOURCE); cell++) {
        fputs(" | ", out);
        if (cell >= NAME)
            ht_put_markdown_code(out, cells[cell], true);
        else
            fputs(cells[cell], out);
    }
    fputs(" |\n", out);
    for (enum cell cell = 0; cell < CELL_COUNT; cell++)
        free(cells[cell]);
}

static void put_markdown_total(FILE *out, const char *which, const struct ht_side *side, const char *name) {
    ht_auto_free char *total = total_of(&(struct ht_screen){0}, side);
    fprintf(out, "- %s: %s, ", which, total);
    ht_put_markdown_code(out, name, false);
    fputc('\n', out);
}

const char *ht_gate_markdown(bool is_above_limit, bool is_blind) {
    if (is_blind)
        return "**could not be judged**";
    return is_above_limit ? "**failed**" : "passed";
}

void ht_write_diff_markdown(FILE *out, const struct ht_diff_report *report) {
    const struct ht_diff *diff = report->diff;
    ht_auto_free char *headline = ht_diff_headline(diff);
    fprintf(out, "### heaptide: %s\n\n", headline);
    put_markdown_total(out, "Old", diff->old, report->old_name);
    put_markdown_total(out, "New", diff->new, report->new_name);
    if (report->limit)
        fprintf(out, "- Limit: %s, %s\n", report->limit,
                ht_gate_markdown(report->gate == HT_ABOVE_LIMIT, report->blind_spot));
    size_t shown = rows_to_show(report);
    bool has_source = diff->new->by == HT_BY_LINE;
    if (shown)
        fprintf(out, "\n| change | old | new | %s |%s\n|--:|--:|--:|:--|%s\n", ht_grouping_names[diff->new->by],
                has_source ? " source |" : "", has_source ? ":--|" : "");
    for (size_t i = 0; i < shown; i++)
        put_markdown_row(out, diff, &diff->rows.items[i]);
    ht_auto_free char *rest = words_for_the_rest(diff, shown);
    if (rest)
        fprintf(out, "\n%s.\n", rest);
    ht_vector_each (note, &report->notes) {
        // These kinds quote the capture.
        bool has_names = note->kind == HT_NOTE_WARNING || note->kind == HT_NOTE_CAVEAT;
        fputs("\n> Note: ", out);
        if (has_names)
            ht_put_markdown_code(out, note->text, false);
        else
            fputs(note->text, out);
        fputs(".\n", out);
    }
}
