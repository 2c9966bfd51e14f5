#include "cli/diff_objects.h"

#include "cli/command.h"
#include "report/diff/report.h"
#include "report/objects/report.h"

static unsigned objects_by(const struct ht_arguments *arguments) {
    const char *by = ht_argument(arguments, HT_SET_BY);
    return ht_choice_index(&ht_objects_by_choices, by ? by : "");
}

bool ht_wants_objects_diff(const struct ht_arguments *arguments) {
    return objects_by(arguments) < ht_objects_by_choices.count;
}

// With two of them, the first --pid is the old capture's.
static bool select_in(struct ht_operand *operand, const struct ht_arguments *typed, size_t which,
                      struct ht_error *error) {
    struct ht_arguments arguments = *typed;
    arguments.given[HT_SET_BY].text = NULL;
    if (arguments.lists[HT_SET_PID].count == 2)
        arguments.given[HT_SET_PID].text = arguments.lists[HT_SET_PID].items[which];
    if (!ht_read_query(&arguments, &operand->input.query, error))
        return false;
    if (!ht_input_select(&operand->input, &arguments, error) || !ht_objects_check(&operand->input.query, error))
        return ht_fail_while(error, "%s", operand->path);
    return true;
}

// Turns the window of `new` into the snapshots of one process that are nearest to its ends.
static bool split_window(struct ht_query *old, struct ht_query *new, struct ht_error *error) {
    const struct ht_capture *capture = new->capture;
    struct ht_time_window window = ht_selection_window(&new->selection);
    bool has_end = window.to_ns < INT64_MAX;
    new->selection = (struct ht_selection){has_end ? HT_VIEW_MOMENT : HT_VIEW_END, has_end ? window.to_ns : 0,
                                           .pid = new->selection.pid};
    uint32_t later = ht_choose_snapshot(capture, &new->selection);
    *old = *new;
    old->selection =
        (struct ht_selection){HT_VIEW_MOMENT, window.from_ns, .pid = ht_snapshot_owner(capture, later)->pid};
    if (ht_choose_snapshot(capture, &old->selection) != later)
        return true;
    return ht_fail(error, "the snapshot at %s is the nearest to both moments, so there is nothing to compare",
                   ht_duration_label(capture->snapshots.items[later].time_ns).text);
}

static bool report_on(const struct ht_arguments *arguments, const struct ht_operand *old_operand,
                      const struct ht_operand *new_operand, const struct ht_query *old, const struct ht_query *new,
                      struct ht_error *error) {
    HT_AUTO_OBJECTS struct ht_objects objects = {0};
    const char *limit = ht_argument(arguments, HT_SET_FAIL_ABOVE);
    double most = INFINITY;
    if (!ht_objects_init(&objects, new, old, error) ||
        (limit && !ht_read_diff_limit(limit, HT_VIEW_PEAK, objects.cut.total.old_bytes, &most, error)))
        return false;
    objects.by = objects_by(arguments);
    objects.limit = limit;
    objects.is_above_limit = (double)objects.cut.total.bytes > most;
    struct ht_error unseen;
    if (limit && !ht_operands_have_seen_enough(old_operand, new_operand, objects.is_above_limit, &unseen))
        objects.blind_spot = unseen.message;
    struct ht_output output;
    ht_output_to_standard(&output);
    if (ht_argument(arguments, HT_SET_JSON))
        ht_write_objects_diff_json(output.stream, &objects);
    else if (ht_argument(arguments, HT_SET_MARKDOWN))
        ht_write_objects_diff_markdown(output.stream, &objects);
    else
        ht_write_objects(output.stream, &objects, ht_terminal_at(output.fd));
    if (!ht_output_close(&output, error))
        return false;
    if (objects.blind_spot)
        return ht_fail(error, "cannot judge --fail-above %s: %s", limit, objects.blind_spot);
    ht_auto_free char *headline = ht_objects_headline(&objects);
    return !objects.is_above_limit || ht_fail(error, "above the limit of %s: what is held %s", limit, headline) ||
           ht_fail_with_status(HT_EXIT_ABOVE_LIMIT);
}

bool ht_diff_objects(const struct ht_arguments *arguments, struct ht_operand *old, struct ht_operand *new,
                     struct ht_error *error) {
    if (!select_in(old, arguments, 0, error) || (new->path && !select_in(new, arguments, 1, error)))
        return false;
    if (new->path && old->input.query.selection.has_window)
        return ht_fail(error, "--from and --to compare two snapshots of one capture; for two captures use --at");
    if (new->path)
        return report_on(arguments, old, new, &old->input.query, &new->input.query, error);
    struct ht_query earlier;
    return split_window(&earlier, &old->input.query, error) &&
           report_on(arguments, old, new, &earlier, &old->input.query, error);
}
