#include "report/diff/report.h"

#include "base/text.h"
#include "profile/findings/findings.h"
#include "profile/short_names.h"

static bool parse_percentage(const char *text, double *share) {
    char *end;
    text += strspn(text, " +");
    *share = strtod(text, &end) / 100;
    return end > text && end <= text + strspn(text, "0123456789.") && strcmp(end + strspn(end, " "), "%") == 0;
}

bool ht_read_diff_limit(const char *text, enum ht_view view, int64_t old_value, double *limit, struct ht_error *error) {
    int64_t value;
    if (parse_percentage(text, limit)) {
        *limit *= (double)old_value;
        return true;
    }
    if (!ht_parse_value(view, text, &value, error))
        return ht_fail(error, "--fail-above: '%s' is neither a share, such as 10%%, nor a %s", text,
                       ht_view_is_time(view) ? "duration, such as 500ms" : "size, such as 20MiB");
    *limit = (double)value;
    return true;
}

static void note_if_incomplete(ht_notes *notes, const struct ht_side *side, const char *which) {
    if (side->stacks && !ht_capture_run(side->stacks->places.capture)->complete)
        ht_note(notes, "%s capture is incomplete, so it lacks the rest of its run", which);
}

// The capture's warnings, and the findings' notes but for those that a comparison words in its own terms.
static ht_notes notes_on_side(const struct ht_side *side, const struct ht_query *query) {
    ht_notes notes = {0};
    if (!query)
        return notes;
    for (size_t id = 1; id < query->capture->warnings.count; id++)
        ht_note_of(&notes, HT_NOTE_WARNING, "%s",
                   ht_capture_string(query->capture, query->capture->warnings.items[id].text));
    HT_AUTO_NOTES ht_notes found = ht_notes_on_query(query, side->stacks);
    ht_vector_each (note, &found)
        if (note->kind != HT_NOTE_INCOMPLETE && note->kind != HT_NOTE_SAMPLING)
            ht_note_of(&notes, note->kind, "%s", note->text);
    return notes;
}

// What both runs have a note on is said of the new one alone.
static void add_findings(struct ht_diff_report *report) {
    const struct ht_side *old = report->diff->old, *new = report->diff->new;
    bool is_one_run = old->stacks == new->stacks;
    HT_AUTO_NOTES ht_notes old_notes = notes_on_side(old, is_one_run ? NULL : report->queries[0]);
    HT_AUTO_NOTES ht_notes new_notes = notes_on_side(new, report->queries[1]);
    ht_vector_each (note, &old_notes)
        if (note->kind == HT_NOTE_WARNING || !ht_notes_have(&new_notes, note->kind))
            ht_note_of(&report->notes, note->kind, "in the old run, %s", note->text);
    ht_vector_each (note, &new_notes)
        ht_note_of(&report->notes, note->kind, "%s%s", is_one_run ? "" : "in the new run, ", note->text);
}

static void add_notes(struct ht_diff_report *report) {
    const struct ht_side *old = report->diff->old, *new = report->diff->new;
    if (old->stacks == new->stacks) {
        note_if_incomplete(&report->notes, old, "the");
    } else {
        note_if_incomplete(&report->notes, old, "the old");
        note_if_incomplete(&report->notes, new, "the new");
    }
    add_findings(report);
    if (old->level && new->level && old->level != new->level && new->view == HT_VIEW_PEAK)
        ht_note(&report->notes, "the runs were recorded at the levels %s and %s, and a sampled peak runs a little high",
                ht_level_names[old->level], ht_level_names[new->level]);
    if (report->gate == HT_ABOVE_LIMIT_BY_NOISE)
        ht_note(&report->notes, "the growth is above the limit, but sampling could explain it, so it does not fail: "
                                "record with --exact to be sure");
}

bool ht_diff_report_judge(struct ht_diff_report *report, struct ht_error *error) {
    double limit = INFINITY;
    if (report->limit &&
        !ht_read_diff_limit(report->limit, report->diff->new->view, report->diff->total.old_value, &limit, error))
        return false;
    report->gate = ht_diff_gate(report->diff, limit);
    add_notes(report);
    return true;
}

bool ht_diff_report_check(const struct ht_diff_report *report, struct ht_error *error) {
    if (report->gate != HT_ABOVE_LIMIT)
        return true;
    const struct ht_diff *diff = report->diff;
    const struct ht_difference *culprit = ht_diff_culprit(diff);
    ht_auto_free char *headline = ht_diff_headline(diff);
    if (!culprit)
        return ht_fail(error, "above the limit of %s: %s", report->limit, headline);
    ht_auto_free char *name = ht_difference_name(diff, culprit);
    return ht_fail(error, "above the limit of %s: %s; the most is at %s (%s)", report->limit, headline, name,
                   ht_change_label(diff->new->view, ht_change_of(culprit)).text);
}

struct ht_label ht_change_label(enum ht_view view, int64_t change) {
    struct ht_label label = {"0"};
    if (change)
        snprintf(label.text, sizeof label.text, "%c%.30s", change > 0 ? '+' : '-',
                 ht_value_label(view, llabs(change)).text);
    return label;
}

char *ht_diff_headline(const struct ht_diff *diff) {
    static const char *const subjects[HT_VIEW_COUNT] = {[HT_VIEW_PEAK] = "peak heap",
                                                        [HT_VIEW_END] = "heap at the end",
                                                        [HT_VIEW_ALLOCATED] = "allocation",
                                                        [HT_VIEW_TEMPORARY] = "temporary allocation",
                                                        [HT_VIEW_RESIDENT] = "resident memory",
                                                        [HT_VIEW_CPU] = "CPU time",
                                                        [HT_VIEW_WALL] = "wall time",
                                                        [HT_VIEW_MOMENT] = "live heap",
                                                        [HT_VIEW_NATIVE_CPU] = "native CPU time"};
    enum ht_view view = diff->new->view;
    const char *subject = subjects[diff->old->view == view ? view : HT_VIEW_MOMENT];
    int64_t change = ht_change_of(&diff->total);
    if (!change)
        return ht_format("%s is unchanged", subject);
    double share = ht_share(llabs(change), diff->total.old_value);
    ht_auto_free char *relative =
        share >= 9 ? ht_format(" (%.0f times as much)", share + 1) : ht_format(" (%s)", ht_percent_label(share).text);
    return ht_format("%s %s by %s%s%s", subject, change > 0 ? "grew" : "shrank",
                     ht_value_label(view, llabs(change)).text, diff->total.old_value ? relative : "",
                     ht_is_noise(&diff->total) ? ", which is within the sampling noise" : "");
}

char *ht_difference_name(const struct ht_diff *diff, const struct ht_difference *row) {
    const struct ht_side *side = row->new_index == HT_NO_MATCH ? diff->old : diff->new;
    const struct ht_line *line = ht_difference_line(diff, row);
    if (side->stacks)
        return ht_group_name(&side->stacks->places, side->by, side->owners.items[line - side->lines.items].member);
    if (side->by == HT_BY_PROCESS)
        return ht_copy_text(line->source);
    const char *file = side->by == HT_BY_FILE ? line->file : ht_base_name(line->file);
    ht_auto_free char *position = line->number ? ht_format("%s:%u", file, line->number) : ht_copy_text(file);
    return ht_format("%s%s%s", position, *position && *line->function ? " " : "", line->function);
}
