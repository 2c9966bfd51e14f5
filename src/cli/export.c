// heaptide export
#include "cli/command.h"
#include "cli/input.h"
#include "report/export/formats.h"

static bool write_export(const struct ht_arguments *arguments, enum ht_format format, struct ht_input *input,
                         struct ht_error *error) {
    struct ht_output output;
    if (!ht_export_choose_view(&input->query, format, ht_has_chosen_view(arguments), error) ||
        !ht_output_open(&output, ht_argument(arguments, HT_SET_OUTPUT), ht_argument(arguments, HT_SET_FORCE),
                        input->path, error))
        return false;
    bool is_written = ht_format_is_binary(format) && isatty(output.fd)
                          ? ht_fail(error, "%s is binary, and not for a terminal; name a file with -o",
                                    ht_format_choices.names[format])
                          : ht_write_export(output.stream, format, &input->query, error);
    if (is_written && format == HT_FORMAT_EVENTS && ht_capture_run(&input->capture)->log == HT_LOG_CUT)
        ht_tell("the event log ends before the run does; heaptide summary says why");
    return ht_output_finish(&output, is_written, error);
}

static bool export_capture(const struct ht_arguments *arguments, struct ht_error *error) {
    unsigned format = 0;
    HT_AUTO_INPUT struct ht_input input = {0};
    if (!ht_argument(arguments, HT_SET_FORMAT))
        return ht_fail(error,
                       "export needs a --format, such as collapsed, pprof, speedscope or csv; --help has them all");
    return ht_argument_choice(arguments, HT_SET_FORMAT, &format, error) && ht_input_open(&input, arguments, error) &&
           write_export(arguments, format, &input, error);
}

const struct ht_command ht_export_command = {
    .name = "export",
    .purpose = "write a capture's stacks for flame graphs, pprof or your own scripts",
    .usage = "heaptide export [FILE] --format FORMAT [-o OUT] [OPTION...]",
    .details = "Writes the stacks of one view in another tool's format, or its table, the timeline or the log of "
               "events. FILE is by default the newest *.heaptide in this folder, and - is standard input.",
    .groups = HT_GROUP_EXPORT | HT_GROUP_SELECT,
    .perform = export_capture,
};
