// heaptide run
#include "recorder/launch/run.h"

#include "cli/command.h"
#include "cli/live/console.h"
#include "cli/live/live.h"
#include "cli/program.h"
#include "cli/record_options.h"
#include "cli/result.h"

static int record(const struct ht_arguments *arguments, const struct ht_viewer *viewer, struct ht_run_result *result,
                  struct ht_error *error) {
    struct ht_record_options options;
    char *scratch = NULL;
    if (!ht_read_record_options(arguments, &options, error) ||
        (viewer && !ht_live_output(&options.output, true, &scratch, error)))
        return HT_EXIT_RUN_FAILED;
    struct ht_program program;
    int status = ht_program_init(&program, arguments, error);
    options.output.name = program.name;
    if (!status)
        status = ht_run(program.words.items, &options, viewer, result, error);
    ht_vector_free(&program.words);
    ht_live_remove_scratch(scratch, status ? NULL : result);
    return status;
}

static int record_live(const struct ht_arguments *arguments, struct ht_run_result *result, struct ht_error *error) {
    struct ht_console console;
    if (!ht_console_open(&console, error))
        return HT_EXIT_RUN_FAILED;
    struct ht_viewer viewer = {ht_console_begin, ht_console_suspend, ht_console_resume, &console};
    int status = record(arguments, &viewer, result, error);
    ht_console_close(&console);
    return status;
}

static int program_wait_status;

static void end_without_summary(void) {
    ht_tell("there was not enough memory to show the summary");
    ht_exit_like(program_wait_status);
}

static int run(const struct ht_arguments *arguments, struct ht_error *error) {
    struct ht_run_result result = {0};
    int status = ht_argument(arguments, HT_SET_LIVE) ? record_live(arguments, &result, error)
                                                     : record(arguments, NULL, &result, error);
    if (status)
        return status;
    program_wait_status = result.wait_status;
    ht_before_out_of_memory = end_without_summary;
    ht_show_result(arguments, &result);
    ht_exit_like(result.wait_status);
}

const struct ht_command ht_run_command = {
    .name = "run",
    .purpose = "run a program and its children, record their memory, and show a summary",
    .usage = "heaptide run [OPTION...] [--] COMMAND [ARG...]\n"
             "       heaptide run [OPTION...] SCRIPT.py [ARG...]\n"
             "       heaptide run [OPTION...] -m MODULE [ARG...]",
    .details = "Runs a program as it is, records its memory and that of its children in one capture, and prints a "
               "summary to standard error. It ends as the program did. Its own failures have the statuses 125, 126 "
               "and 127.",
    .groups = HT_GROUP_RUN | HT_GROUP_RECORD,
    .failure_status = HT_EXIT_RUN_FAILED,
    .perform = run,
};
