// heaptide leaks
#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/input.h"
#include "cli/output.h"
#include "report/leaks/report.h"

enum { TEXT_ROWS = 10, JSON_ROWS = 100 };

static bool read_suppressions(const ht_texts *paths, struct ht_suppressions *suppressions, struct ht_error *error) {
    ht_vector_each (path, paths) {
        if (!ht_output_spares(NULL, *path, "the file of suppressions", error))
            return false;
        ht_auto_close int fd = open(*path, O_RDONLY | O_CLOEXEC);
        ht_auto_vector ht_buffer text = {0};
        struct ht_lines lines;
        if (fd < 0 || !ht_read_up_to(fd, &text, HT_MOST_TEXT_FILE_BYTES + 1))
            return ht_fail_os(error, errno, "cannot read the suppressions in %s", *path);
        if (!ht_lines_init(&lines, &text, error) || !ht_suppressions_read(suppressions, &lines, error))
            return ht_fail_while(error, "cannot read the suppressions in %s", *path);
    }
    return true;
}

static bool report_on(const struct ht_arguments *arguments, const struct ht_input *input,
                      const struct ht_suppressions *suppressions, const struct ht_leak_limit *limit,
                      struct ht_error *error) {
    struct ht_output output;
    if (!ht_output_open(&output, NULL, false, input->path, error))
        return false;
    bool is_json = ht_argument(arguments, HT_SET_JSON);
    HT_AUTO_LEAK_REPORT struct ht_leak_report report;
    ht_leak_report_init(&report, &input->query, suppressions, is_json ? JSON_ROWS : TEXT_ROWS);
    if (is_json)
        ht_write_leaks_json(output.stream, &report);
    else
        ht_write_leaks(output.stream, &report, ht_terminal_at(output.fd));
    if (!ht_output_close(&output, error))
        return false;
    if (!limit->text)
        return true;
    bool is_of_lost = ht_argument(arguments, HT_SET_LOST);
    if (!(is_of_lost ? ht_lost_limit_check : ht_leak_limit_check)(limit, &report, error))
        return ht_fail_with_status(HT_EXIT_ABOVE_LIMIT);
    return (is_of_lost ? ht_lost_limit_can_judge : ht_leak_limit_can_judge)(limit, &report, error);
}

static bool check_lost(const struct ht_arguments *arguments, const struct ht_leak_limit *limit,
                       struct ht_error *error) {
    return !ht_argument(arguments, HT_SET_LOST) || (limit->text && !limit->per_ns) ||
           ht_fail(error, "--lost goes with a size, as in --lost --fail-above 0");
}

static bool find_leaks(const struct ht_arguments *arguments, struct ht_error *error) {
    struct ht_leak_limit limit;
    struct ht_suppressions suppressions = {0};
    HT_AUTO_INPUT struct ht_input input = {0};
    bool is_done = ht_leak_limit_parse(&limit, ht_argument(arguments, HT_SET_FAIL_ABOVE), error) &&
                   check_lost(arguments, &limit, error) &&
                   read_suppressions(&arguments->lists[HT_SET_SUPPRESS], &suppressions, error) &&
                   ht_input_open(&input, arguments, error) &&
                   ht_leaks_settle(&input.query, ht_has_chosen_view(arguments), error) &&
                   report_on(arguments, &input, &suppressions, &limit, error);
    ht_dictionary_free(&suppressions.patterns);
    return is_done;
}

const struct ht_command ht_leaks_command = {
    .name = "leaks",
    .purpose = "show which lines keep growing, and what was never freed",
    .usage = "heaptide leaks [FILE] [OPTION...]",
    .details =
        "Judges each of your lines by its history: growing, plateau (a cache that filled, or a batch that comes "
        "and goes), steady (loaded once) or unsure. Workers are judged over their own lives, and resident memory that "
        "no line explains is judged too. Then lists what was never freed. FILE may still be being written; it "
        "is by default the newest *.heaptide in this folder. The view is end by default; peak judges the time "
        "until the peak, and resident the pages in use.",
    .groups = HT_GROUP_LEAKS | HT_GROUP_SELECT,
    .perform = find_leaks,
};
