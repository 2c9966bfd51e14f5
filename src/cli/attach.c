// heaptide attach
#include "recorder/attach/attach.h"

#include <sys/wait.h>

#include "base/clock.h"
#include "base/proc_text.h"
#include "cli/command.h"
#include "cli/live/live.h"
#include "cli/record_options.h"
#include "cli/result.h"

static bool read_pid(const struct ht_arguments *arguments, int *pid, struct ht_error *error) {
    if (arguments->operands.count != 1)
        return ht_fail(error, "attach takes the id of one process, as in: heaptide attach 4711");
    const char *word = arguments->operands.items[0], *end = word;
    uint64_t number = ht_scan_number(&end, 10);
    if (*end || end - word > 10 || !number || number > INT32_MAX)
        return ht_fail(error, "'%s' is not the id of a process; find that with ps or pgrep", word);
    *pid = (int)number;
    return true;
}

static void say_started(const struct ht_attach_request *request, int64_t took_ns, int64_t held_ns) {
    ht_tell("attached to %d in %.0f ms, holding one thread for %.1f ms; Ctrl-C ends the recording%s", request->pid,
            ht_seconds(took_ns) * 1000, ht_seconds(held_ns) * 1000, request->duration_ns ? " early" : "");
}

static bool attach(const struct ht_arguments *arguments, struct ht_error *error) {
    struct ht_attach_request request = {.on_start = ht_argument(arguments, HT_SET_QUIET) ? NULL : say_started};
    struct ht_record_options options;
    if (!read_pid(arguments, &request.pid, error) ||
        !ht_argument_duration(arguments, HT_SET_DURATION, HT_MILLISECOND, &request.duration_ns, error))
        return false;
    if (ht_argument(arguments, HT_SET_LIVE))
        return ht_attach_live(arguments, request, NULL, error);
    struct ht_run_result result;
    if (!ht_read_record_options(arguments, &options, error) || !ht_attach(&request, &options, &result, error))
        return false;
    ht_show_result(arguments, &result);
    ht_exit_like(W_EXITCODE(result.saved ? 0 : HT_EXIT_BAD_INPUT, 0));
}

const struct ht_command ht_attach_command = {
    .name = "attach",
    .purpose = "record a process that is already running",
    .usage = "heaptide attach PID [--duration TIME] [OPTION...]",
    .details = "Records a running Python or native process until Ctrl-C, the end of --duration or its own end, and "
               "prints a summary to standard error. The process needs nothing installed, and goes on afterwards. "
               "Only what it allocates from now on gets stacks. This needs leave to use ptrace, which often means "
               "sudo.",
    .groups = HT_GROUP_ATTACH | HT_GROUP_RECORD,
    .perform = attach,
};
