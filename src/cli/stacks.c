// heaptide stacks
#include "cli/command.h"
#include "cli/input.h"
#include "recorder/attach/dump.h"
#include "report/dump.h"

static bool write_dump(const struct ht_arguments *arguments, const struct ht_dump *dump, struct ht_query query,
                       struct ht_error *error) {
    query.capture = &dump->capture;
    HT_AUTO_STACKS struct ht_stacks stacks;
    ht_stacks_init_for(&stacks, &query);
    struct ht_output output;
    ht_output_to_standard(&output);
    if (ht_argument(arguments, HT_SET_JSON))
        ht_write_dump_json(output.stream, dump, &stacks);
    else
        ht_write_dump(output.stream, dump, &stacks, ht_terminal_at(output.fd));
    return ht_output_close(&output, error);
}

static bool show_stacks(const struct ht_arguments *arguments, struct ht_error *error) {
    if (arguments->operands.count != 1)
        return ht_fail(error, "stacks needs the id of one running process");
    const char *word = arguments->operands.items[0];
    int pid = ht_pid_in(word);
    if (!pid)
        return ht_fail(error, "'%s' is not the id of a process; for a capture's stacks, use heaptide export", word);
    struct ht_query query;
    if (!ht_read_query(arguments, &query, error))
        return false;
    __attribute__((cleanup(ht_dump_deinit))) struct ht_dump dump;
    return ht_dump_process(&dump, pid, !ht_argument(arguments, HT_SET_NO_SOURCE), error) &&
           write_dump(arguments, &dump, query, error);
}

const struct ht_command ht_stacks_command = {
    .name = "stacks",
    .purpose = "show where every thread and task of a running process is now",
    .usage = "heaptide stacks PID [OPTION...]",
    .details = "Prints each thread's Python and native frames together, the innermost first, and then the suspended "
               "asyncio tasks. Nothing is loaded into the process, and only a thread that is running is stopped, for "
               "a moment.",
    .groups = HT_GROUP_STACKS,
    .perform = show_stacks,
};
