// heaptide run
#include "recorder/run.h"

#include "base/clock.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/program.h"
#include "report/report.h"

#define LEAST_CAPTURE_BYTES (4 * HT_KIB)
#define MOST_SAMPLING_BYTES (1024 * HT_GIB)

static bool read_level(const struct ht_arguments *arguments, struct ht_run_options *options, struct ht_error *error) {
    static const char *const levels[] = {"sample", "exact"};
    static const char *const natives[] = {
        [HT_NATIVE_NEVER] = "never", [HT_NATIVE_WITHOUT_PYTHON] = "without-python", [HT_NATIVE_ALWAYS] = "always"};
    unsigned is_exact = 0;
    if (!ht_argument_choice(arguments, HT_SET_LEVEL, levels, HT_COUNT(levels), &is_exact, error))
        return false;
    unsigned native = is_exact ? HT_NATIVE_WITHOUT_PYTHON : HT_NATIVE_ALWAYS;
    if (!ht_argument_choice(arguments, HT_SET_NATIVE, natives, HT_COUNT(natives), &native, error))
        return false;
    if (is_exact)
        options->level = HT_LEVEL_EXACT;
    options->native_frames = native;
    return true;
}

static bool read_options(const struct ht_arguments *arguments, struct ht_run_options *options, struct ht_error *error) {
    *options = (struct ht_run_options){
        .output = ht_argument(arguments, HT_SET_OUTPUT),
        .overwrite = ht_argument(arguments, HT_SET_FORCE),
        .level = HT_LEVEL_SAMPLE,
        .sample_bytes = 64 * HT_KIB,
        .track_above_bytes = 256 * HT_KIB,
        .depth = 512,
        .follow_children = !ht_argument(arguments, HT_SET_NO_CHILDREN),
        .wait_for_daemons = ht_argument(arguments, HT_SET_WAIT),
        .store_source = !ht_argument(arguments, HT_SET_NO_SOURCE),
        .max_capture_bytes = 64 * HT_MIB,
        .max_ledger_bytes = 256 * HT_MIB,
    };
    if (!ht_argument_number(arguments, HT_SET_SEED, 0, UINT64_MAX - 1, &options->seed, error))
        return false;
    // To the recorder 0 means a random seed, and to the user it is a seed like any other.
    options->seed += ht_argument(arguments, HT_SET_SEED) != NULL;
    return read_level(arguments, options, error) &&
           ht_argument_size(arguments, HT_SET_SAMPLE_BYTES, 1, MOST_SAMPLING_BYTES, &options->sample_bytes, error) &&
           ht_argument_size(arguments, HT_SET_TRACK_ABOVE, 0, MOST_SAMPLING_BYTES, &options->track_above_bytes,
                            error) &&
           ht_argument_number(arguments, HT_SET_DEPTH, 1, HT_MAX_DEPTH, &options->depth, error) &&
           ht_argument_duration(arguments, HT_SET_INTERVAL, HT_MILLISECOND, &options->interval_ns, error) &&
           ht_argument_size(arguments, HT_SET_MAX_SIZE, LEAST_CAPTURE_BYTES, INT64_MAX, &options->max_capture_bytes,
                            error) &&
           ht_argument_size(arguments, HT_SET_MAX_LEDGER, HT_LEDGER_MIN_BYTES, HT_LEDGER_MAX_BYTES,
                            &options->max_ledger_bytes, error);
}

// In one write, so that it is not mixed with what a daemon prints. A failure must not change the program's status.
static void show_summary(const struct ht_run_result *result) {
    static char buffer[16 * HT_KIB];
    ht_survive_failed_writes();
    setvbuf(stderr, buffer, _IOFBF, sizeof buffer);
    struct ht_summary_style style = {ht_terminal_at(STDERR_FILENO), result->saved ? result->path : NULL, true};
    ht_write_summary(stderr, &(struct ht_query){.capture = &result->capture}, &style);
}

static int run(const struct ht_arguments *arguments, struct ht_error *error) {
    struct ht_run_options options;
    if (!read_options(arguments, &options, error))
        return HT_EXIT_RUN_FAILED;
    struct ht_program program;
    struct ht_run_result result;
    int status = ht_program_init(&program, arguments, error);
    options.command = program.words.items;
    options.name = program.name;
    if (!status)
        status = ht_run(&options, &result, error);
    ht_vector_free(&program.words);
    if (status)
        return status;

    if (!ht_argument(arguments, HT_SET_QUIET))
        show_summary(&result);
    if (!result.saved)
        ht_tell("%s", result.save_error.message);
    fflush(stderr);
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
