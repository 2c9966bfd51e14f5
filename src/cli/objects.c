// heaptide objects
#include "cli/command.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/record_options.h"
#include "recorder/attach/snapshots.h"
#include "report/objects/report.h"

static bool write_report(const struct ht_arguments *arguments, const struct ht_input *input, const char *path,
                         struct ht_error *error) {
    HT_AUTO_OBJECTS struct ht_objects objects = {0};
    const char *holding = ht_argument(arguments, HT_SET_HOLDING);
    unsigned by = HT_OBJECTS_BY_HOLDER;
    struct ht_output output;
    if (!ht_argument_choice(arguments, HT_SET_OBJECTS_BY, &by, error))
        return false;
    if (holding && by == HT_OBJECTS_BY_TYPE)
        return ht_fail(error, "--holding lists holders, and does not go with --by type");
    if (!ht_objects_init(&objects, &input->query, NULL, error) ||
        (holding && !ht_objects_narrow(&objects, holding, error)) ||
        !ht_output_open(&output, path, ht_argument(arguments, HT_SET_FORCE), input->path, error))
        return false;
    objects.by = by;
    if (ht_argument(arguments, HT_SET_JSON))
        ht_write_objects_json(output.stream, &objects);
    else
        ht_write_objects(output.stream, &objects, ht_terminal_at(output.fd));
    return ht_output_close(&output, error);
}

static bool take_snapshot(struct ht_input *input, const struct ht_arguments *arguments, int pid,
                          struct ht_error *error) {
    struct ht_record_options options = ht_default_record_options(arguments);
    bool is_kept = options.output.path;
    options.output.path = is_kept ? options.output.path : "/dev/null";
    options.level = HT_LEVEL_COUNT;
    options.follow_children = false;
    struct ht_run_result result;
    if (!ht_read_query(arguments, &input->query, error) || !ht_snapshot_process(pid, &options, &result, error))
        return false;
    input->capture = result.capture;
    input->has_capture = true;
    input->path = result.path;
    if (is_kept && result.saved)
        ht_tell("saved %s", result.path);
    free(result.notice);
    if (is_kept && !result.saved) {
        *error = result.save_error;
        return false;
    }
    return ht_input_select(input, arguments, error);
}

static bool show_objects(const struct ht_arguments *arguments, struct ht_error *error) {
    HT_AUTO_INPUT struct ht_input input = {0};
    int pid = arguments->operands.count == 1 ? ht_pid_in_operand(arguments->operands.items[0]) : 0;
    if (pid)
        return take_snapshot(&input, arguments, pid, error) && write_report(arguments, &input, NULL, error);
    return ht_input_open(&input, arguments, error) &&
           write_report(arguments, &input, ht_argument(arguments, HT_SET_OUTPUT), error);
}

const struct ht_command ht_objects_command = {
    .name = "objects",
    .purpose = "show who holds the memory, in a capture or in a running process",
    .usage = "heaptide objects [FILE] [OPTION...]\n"
             "       heaptide objects PID [OPTION...]",
    .details = "Lists the globals, attributes and locals that keep memory alive, each with what it alone holds, its "
               "types and the lines that allocated it. FILE is a capture of heaptide run --objects, by default the "
               "newest *.heaptide in this folder. With a PID it takes one snapshot now, and the process needs nothing "
               "installed.",
    .groups = HT_GROUP_OBJECTS,
    .perform = show_objects,
};
