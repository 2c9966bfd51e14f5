#include "cli/result.h"

#include "cli/output.h"
#include "report/summary/summary.h"

// In one write, so that it is not mixed with what a daemon prints. A failure must not change the program's status.
static void show_summary(const struct ht_run_result *result) {
    static char buffer[16 * HT_KIB];
    ht_survive_failed_writes();
    setvbuf(stderr, buffer, _IOFBF, sizeof buffer);
    struct ht_summary_style style = {ht_terminal_at(STDERR_FILENO), true};
    ht_write_summary(
        stderr, &(struct ht_query){.capture = &result->capture, .path = result->saved ? result->path : NULL}, &style);
}

void ht_show_result(const struct ht_arguments *arguments, const struct ht_run_result *result) {
    if (!ht_argument(arguments, HT_SET_QUIET))
        show_summary(result);
    if (result->notice)
        ht_tell("%s", result->notice);
    if (!result->saved)
        ht_tell("%s", result->save_error.message);
    fflush(stderr);
}
