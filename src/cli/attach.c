// heaptide attach
#include "recorder/attach/attach.h"

#include <sys/wait.h>

#include "base/clock.h"
#include "base/proc_text.h"
#include "cli/command.h"
#include "cli/live/live.h"
#include "cli/record_options.h"
#include "cli/result.h"

static bool read_pids(const struct ht_arguments *arguments, struct ht_attach_request *request, struct ht_error *error) {
    if (!arguments->operands.count)
        return ht_fail(error, "attach takes the ids of one or more processes, as in: heaptide attach 4711");
    ht_vector_each (word, &arguments->operands) {
        // One word may hold several, as `pgrep -d,` and a quoted "$(pgrep NAME)" give them.
        const char *next = *word;
        do {
            const char *start = next;
            uint64_t number = ht_scan_number(&next, 10);
            size_t gap = strspn(next, ", \n");
            if ((*next && !gap) || next - start > 10 || !number || number > INT32_MAX)
                return ht_fail(error, "'%s' is not the id of a process; find that with ps or pgrep", *word);
            if (request->pid)
                ht_vector_push(&request->more_pids, (uint32_t)number);
            else
                request->pid = (int)number;
            next += gap;
        } while (*next);
    }
    return true;
}

static void say_started(const struct ht_attach_request *request, const struct ht_attach_start *start) {
    size_t more = start->process_count - 1;
    ht_auto_free char *others = ht_format(", with %zu more %s", more, more == 1 ? "process" : "processes");
    ht_tell("attached to %d in %.0f ms%s, holding one thread for %.1f ms; Ctrl-C ends the recording%s", start->pid,
            ht_seconds(start->took_ns) * 1000, more ? others : "", ht_seconds(start->held_ns) * 1000,
            request->duration_ns ? " early" : "");
}

static void say_refused(int pid, const char *cause) {
    ht_tell("process %d is not recorded: %s", pid, cause);
}

static bool attach(const struct ht_arguments *arguments, struct ht_error *error) {
    struct ht_attach_request request = {.on_start = ht_argument(arguments, HT_SET_QUIET) ? NULL : say_started,
                                        .on_refusal = say_refused};
    struct ht_record_options options;
    if (!read_pids(arguments, &request, error) ||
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
    .purpose = "record processes that are already running",
    .usage = "heaptide attach PID... [--duration TIME] [OPTION...]",
    .details = "Records running Python or native processes, with their descendants, until Ctrl-C, the end of "
               "--duration or their own end, and prints a summary to standard error. A process needs nothing "
               "installed, and goes on afterwards. Only what it allocates from now on gets stacks. This needs leave to "
               "use ptrace, which often means sudo.",
    .groups = HT_GROUP_ATTACH | HT_GROUP_RECORD,
    .perform = attach,
};
