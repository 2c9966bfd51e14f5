// heaptide serve, with which the library starts its own recorder.
#include "recorder/attach/serve.h"

#include "cli/command.h"
#include "cli/record_options.h"

static bool serve(const struct ht_arguments *arguments, struct ht_error *error) {
    struct ht_record_options options;
    uint64_t pid = 0;
    if (!ht_read_record_options(arguments, &options, error) ||
        !ht_argument_number(arguments, HT_SET_FOR, 1, INT32_MAX, &pid, error))
        return false;
    if (!pid || arguments->operands.count)
        return ht_fail(error, "serve needs --for PID, and takes no command");
    options.output.name = "process";
    // A program that gives a path will look for the capture at just that path.
    options.output.has_fields = arguments->given[HT_SET_OUTPUT].is_variable;
    options.output.how_to_overwrite =
        arguments->given[HT_SET_OUTPUT].is_variable ? "HEAPTIDE_FORCE=1" : "the `overwrite` option";
    return ht_serve((int)pid, ht_argument(arguments, HT_SET_TO_FD), &options, error);
}

static void reply_with(const struct ht_error *failure) {
    ht_send_reply(HT_SERVE_REPLY_FD, (struct ht_settings){0}, failure);
}

const struct ht_command ht_serve_command = {
    .name = "serve",
    .usage = "heaptide serve --for PID [--to-fd] [OPTION...]",
    .details = "For the library's own use: records a process that has called heaptide_start.",
    .groups = HT_GROUP_SERVE | HT_GROUP_RECORD,
    .perform = serve,
    .pass_on_failure = reply_with,
};
