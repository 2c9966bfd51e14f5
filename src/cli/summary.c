// heaptide summary
#include "report/summary/summary.h"
#include "cli/command.h"
#include "cli/input.h"

static bool summarize(const struct ht_arguments *arguments, struct ht_error *error) {
    HT_AUTO_INPUT struct ht_input input = {0};
    struct ht_output output;
    if (!ht_input_open(&input, arguments, error) || !ht_output_open(&output, NULL, false, input.path, error))
        return false;
    if (ht_argument(arguments, HT_SET_JSON))
        ht_write_summary_json(output.stream, &input.query);
    else
        ht_write_summary(output.stream, &input.query, &(struct ht_summary_style){ht_terminal_at(output.fd)});
    return ht_output_close(&output, error);
}

const struct ht_command ht_summary_command = {
    .name = "summary",
    .purpose = "show a capture's peak, and the lines that own it",
    .usage = "heaptide summary [FILE] [OPTION...]",
    .details = "Shows how the run ended, its peak, and which of your lines own the memory and the time. FILE is by "
               "default the newest *.heaptide in this folder, and - is standard input.",
    .groups = HT_GROUP_SUMMARY | HT_GROUP_SELECT,
    .perform = summarize,
};
