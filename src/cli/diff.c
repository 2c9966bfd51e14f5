// heaptide diff
#include "report/diff/report.h"

#include "base/file.h"
#include "cli/command.h"
#include "cli/diff_objects.h"
#include "profile/diff/diff.h"

enum { OLD, NEW };

struct comparison {
    struct ht_arguments arguments; // With the options of any baseline.
    struct ht_operand operands[2];
    char *newest; // The path of the capture that was not named.
};

static bool report_on(const struct comparison *comparison, struct ht_diff_report report, struct ht_error *error) {
    const struct ht_arguments *arguments = &comparison->arguments;
    struct ht_query query;
    report.limit = ht_argument(arguments, HT_SET_FAIL_ABOVE);
    if (!ht_read_query(arguments, &query, error) || !ht_diff_report_judge(&report, error))
        return false;
    report.top_rows = query.top_rows;
    struct ht_error unseen;
    if (report.limit && !ht_operands_have_seen_enough(&comparison->operands[OLD], &comparison->operands[NEW],
                                                      report.gate == HT_ABOVE_LIMIT, &unseen))
        report.blind_spot = unseen.message;
    struct ht_output output;
    ht_output_to_standard(&output);
    if (ht_argument(arguments, HT_SET_JSON))
        ht_write_diff_json(output.stream, &report);
    else if (ht_argument(arguments, HT_SET_MARKDOWN))
        ht_write_diff_markdown(output.stream, &report);
    else
        ht_write_diff(output.stream, &report, ht_terminal_at(output.fd));
    ht_notes_free(&report.notes);
    if (!ht_output_close(&output, error))
        return false;
    if (report.blind_spot)
        return ht_fail(error, "cannot judge --fail-above %s: %s", report.limit, report.blind_spot);
    return ht_diff_report_check(&report, error) || ht_fail_with_status(HT_EXIT_ABOVE_LIMIT);
}

static bool compare_moments(struct comparison *comparison, struct ht_error *error) {
    const struct ht_arguments *arguments = &comparison->arguments;
    struct ht_operand *operand = &comparison->operands[OLD];
    if (!ht_operand_select(operand, arguments, error))
        return false;
    const struct ht_query *query = &operand->input.query;
    struct ht_time_window window = ht_selection_window(&query->selection);
    HT_AUTO_TWO_MOMENTS struct ht_two_moments moments;
    ht_two_moments_init(&moments, &operand->stacks, &query->selection, query->by, ht_has_chosen_view(arguments));
    bool is_cut = window.to_ns < ht_capture_run(query->capture)->duration_ns;
    ht_auto_free char *old_name = ht_format("at %s", ht_duration_label(window.from_ns).text);
    ht_auto_free char *new_name = ht_format("at %s", is_cut ? ht_duration_label(window.to_ns).text : "the end");
    return report_on(comparison, (struct ht_diff_report){&moments.diff, old_name, new_name, .queries = {query, query}},
                     error);
}

// With two of them, the first --pid is the old capture's.
static bool take_side(struct comparison *comparison, size_t which, struct ht_error *error) {
    struct ht_operand *operand = &comparison->operands[which];
    struct ht_arguments arguments = comparison->arguments;
    const ht_texts *pids = &arguments.lists[HT_SET_PID];
    if (operand->is_baseline) {
        ht_redact_baseline(&operand->side, !ht_argument(&arguments, HT_SET_NO_SOURCE));
        return true;
    }
    if (pids->count == 2 && comparison->operands[NEW].path)
        arguments.given[HT_SET_PID].text = pids->items[which];
    if (!ht_operand_select(operand, &arguments, error))
        return false;
    ht_side_init_selected(&operand->side, &operand->stacks, &operand->input.query.selection, operand->input.query.by,
                          false);
    if (comparison->operands[!which].is_baseline)
        ht_spell_for_baseline(&operand->side);
    return true;
}

static bool save(struct comparison *comparison, struct ht_operand *operand, struct ht_error *error) {
    const char *path = ht_argument(&comparison->arguments, HT_SET_SAVE_BASELINE);
    if (!ht_operand_save(operand, &comparison->arguments, error))
        return false;
    if (!ht_is_dash(path))
        ht_tell("saved the baseline %s", path);
    return true;
}

static bool compare_runs(struct comparison *comparison, struct ht_error *error) {
    struct ht_operand *old = &comparison->operands[OLD], *new = &comparison->operands[NEW];
    if (!take_side(comparison, OLD, error) || !take_side(comparison, NEW, error))
        return false;
    if (ht_view_is_time(old->side.view) != ht_view_is_time(new->side.view))
        return ht_fail(error, "%s has only time, so compare the two with --view cpu",
                       (ht_view_is_time(old->side.view) ? old : new)->path);
    HT_AUTO_DIFF struct ht_diff diff;
    ht_diff_init(&diff, &old->side, &new->side);
    struct ht_diff_report report = {
        &diff, old->path, new->path,
        .queries = {old->is_baseline ? NULL : &old->input.query, new->is_baseline ? NULL : &new->input.query}};
    return report_on(comparison, report, error) &&
           (!ht_argument(&comparison->arguments, HT_SET_SAVE_BASELINE) || save(comparison, new, error));
}

static bool check_usage(const struct ht_arguments *arguments, struct ht_error *error) {
    char *const *paths = arguments->operands.items;
    if (ht_argument(arguments, HT_SET_JSON) && ht_argument(arguments, HT_SET_MARKDOWN))
        return ht_fail(error, "choose one of --json and --markdown");
    if (arguments->operands.count > 2)
        return ht_fail(error, "two files at a time: '%s' follows '%s' and '%s'", paths[2], paths[0], paths[1]);
    if (arguments->operands.count == 2 && ht_is_dash(paths[OLD]) && ht_is_dash(paths[NEW]))
        return ht_fail(error, "only one of OLD and NEW can be standard input");
    return true;
}

// The newest capture stands in for one that is not named: the only one, or the one after a baseline.
static bool read_operands(struct comparison *comparison, struct ht_error *error) {
    struct ht_arguments *arguments = &comparison->arguments;
    for (size_t which = OLD; which <= NEW; which++) {
        struct ht_operand *operand = &comparison->operands[which];
        bool is_named = which < arguments->operands.count;
        if (!is_named && which == NEW && !comparison->operands[OLD].is_baseline)
            break;
        if (!is_named)
            comparison->newest = ht_newest_capture(error);
        const char *path = is_named ? arguments->operands.items[which] : comparison->newest;
        if (!path || !ht_operand_read(operand, path, error) ||
            !ht_output_spares(NULL, path, operand->is_baseline ? "the baseline" : "the capture", error) ||
            (operand->is_baseline && !ht_operand_lend_options(operand, arguments, error)))
            return false;
    }
    return true;
}

// A baseline that is brought up to date replaces OLD, but a capture that is named there would be lost.
static bool check_saving(const struct ht_operand *operands, const char *path, struct ht_error *error) {
    if (operands[NEW].is_baseline)
        return ht_fail(error, "a baseline is saved from a capture, and %s is none", operands[NEW].path);
    if (operands[NEW].path && ht_is_standard_output(path))
        return ht_fail(error, "the comparison goes to standard output, so --save-baseline needs a file");
    for (size_t which = OLD; which <= NEW; which++)
        if (operands[which].input.has_capture && !ht_output_spares(path, operands[which].path, "the capture", error))
            return false;
    return true;
}

static bool compare_snapshots(struct comparison *comparison, struct ht_error *error) {
    struct ht_operand *operands = comparison->operands;
    if (ht_argument(&comparison->arguments, HT_SET_SAVE_BASELINE))
        return ht_fail(error, "a baseline holds no snapshot; keep the capture itself");
    return ht_diff_objects(&comparison->arguments, &operands[OLD], &operands[NEW], error);
}

static bool compare(struct comparison *comparison, struct ht_error *error) {
    const struct ht_arguments *arguments = &comparison->arguments;
    bool saves = ht_argument(arguments, HT_SET_SAVE_BASELINE);
    bool has_moments = ht_argument(arguments, HT_SET_FROM) || ht_argument(arguments, HT_SET_TO);
    if (!check_usage(arguments, error) ||
        ((saves || has_moments || arguments->operands.count) && !read_operands(comparison, error)))
        return false;
    if (ht_wants_objects_diff(arguments) && (saves || has_moments || comparison->operands[NEW].path))
        return compare_snapshots(comparison, error);
    if (saves && !check_saving(comparison->operands, ht_argument(arguments, HT_SET_SAVE_BASELINE), error))
        return false;
    if (comparison->operands[NEW].path)
        return compare_runs(comparison, error);
    if (saves && ht_argument(arguments, HT_SET_FAIL_ABOVE))
        return ht_fail(error, "--fail-above needs OLD and NEW; with one capture, --save-baseline only saves");
    if (saves)
        return take_side(comparison, OLD, error) && save(comparison, comparison->operands, error);
    if (!has_moments)
        return ht_fail(error, "name two captures, OLD and NEW, or two moments of one, as in --from 10s --to 1min");
    return compare_moments(comparison, error);
}

static bool show_differences(const struct ht_arguments *arguments, struct ht_error *error) {
    struct comparison comparison = {ht_arguments_copy(arguments)};
    bool is_done = compare(&comparison, error);
    ht_operand_close(&comparison.operands[OLD]);
    ht_operand_close(&comparison.operands[NEW]);
    ht_arguments_deinit(&comparison.arguments);
    free(comparison.newest);
    return is_done;
}

const struct ht_command ht_diff_command = {
    .name = "diff",
    .purpose = "show what changed between two captures, or two moments of one",
    .usage = "heaptide diff OLD NEW [OPTION...]\n"
             "       heaptide diff [FILE] --from TIME [--to TIME] [OPTION...]\n"
             "       heaptide diff [FILE] --save-baseline BASELINE [OPTION...]",
    .details = "Compares your lines by their text, so they may have moved and the checkout may lie elsewhere. A change "
               "that sampling could explain is marked as noise. OLD may be a baseline, which is small enough to commit "
               "and remembers its view. For two captures, give --pid once for each. With --by holder or --by type it "
               "compares snapshots, as heaptide objects shows them.",
    .groups = HT_GROUP_DIFF | HT_GROUP_SELECT,
    .perform = show_differences,
};
