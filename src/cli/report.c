// heaptide report
#include "base/file.h"
#include "base/text.h"
#include "capture/reader.h"
#include "capture/redaction.h"
#include "cli/browser.h"
#include "cli/command.h"
#include "cli/input.h"
#include "cli/output.h"
#include "report/page/page.h"

static char *page_path(const struct ht_arguments *arguments, const char *capture_path) {
    if (ht_argument(arguments, HT_SET_OUTPUT))
        return ht_copy_text(ht_argument(arguments, HT_SET_OUTPUT));
    // A shell's <(...) is a file in /dev/fd.
    if (ht_is_dash(capture_path) || ht_starts_with(capture_path, "/dev/") || ht_starts_with(capture_path, "/proc/"))
        return ht_copy_text("heaptide.html");
    size_t ending = ht_ends_with(capture_path, ".heaptide") ? strlen(".heaptide") : 0;
    return ht_format("%.*s.html", (int)(strlen(capture_path) - ending), capture_path);
}

static const char *name_of(const char *path) {
    return ht_is_dash(path) ? "standard input" : ht_base_name(path);
}

static void announce(const char *path, bool should_open) {
    if (should_open && ht_open_in_browser(path))
        ht_tell("wrote %s; opening it", path);
    else if (should_open)
        ht_tell("wrote %s, but found no browser here: open it yourself, or set BROWSER", path);
    else
        ht_tell("wrote %s", path);
}

static bool write_page(const struct ht_arguments *arguments, const struct ht_input *input,
                       const struct ht_capture *base, struct ht_error *error) {
    const char *base_path = ht_argument(arguments, HT_SET_BASE);
    ht_auto_free char *path = page_path(arguments, input->path);
    bool may_overwrite = ht_argument(arguments, HT_SET_FORCE) || ht_is_page(path);
    struct ht_output output;
    if ((base && !ht_output_spares(path, base_path, "the base capture", error)) ||
        !ht_output_open(&output, path, may_overwrite, input->path, error))
        return false;
    bool is_file = output.path, should_open = ht_argument(arguments, HT_SET_OPEN);
    if (!is_file && (should_open || isatty(output.fd))) {
        ht_fail(error, "%s; name one with -o",
                should_open ? "--open needs the page in a file" : "the page is for a file, and not a terminal");
        return ht_output_finish(&output, false, error);
    }
    ht_write_page(output.stream, &(struct ht_page_request){&input->query, base, name_of(input->path),
                                                           base ? name_of(base_path) : NULL});
    if (!ht_output_close(&output, error))
        return false;
    if (is_file)
        announce(path, should_open);
    return true;
}

static bool write_comparison(const struct ht_arguments *arguments, const struct ht_input *input,
                             struct ht_error *error) {
    const char *base_path = ht_argument(arguments, HT_SET_BASE);
    if (ht_is_dash(base_path) && ht_is_dash(input->path))
        return ht_fail(error, "only one of the captures can come from standard input");
    struct ht_capture base;
    if (!ht_capture_open(&base, base_path, error))
        return ht_fail_while(error, "--base");
    if (ht_argument(arguments, HT_SET_NO_SOURCE))
        ht_omit_source(&base);
    const char *lack = ht_view_lack(&base, input->query.selection.view);
    bool is_usable = ht_capture_check_has_figures(&base, error) && (!lack || ht_fail(error, "%s", lack));
    bool is_written = is_usable ? write_page(arguments, input, &base, error) : ht_fail_while(error, "--base");
    ht_capture_deinit(&base);
    return is_written;
}

static int report(const struct ht_arguments *arguments, struct ht_error *error) {
    HT_AUTO_INPUT struct ht_input input = {0};
    if (!ht_input_open(&input, arguments, error))
        return HT_EXIT_BAD_INPUT;
    bool is_written = ht_argument(arguments, HT_SET_BASE) ? write_comparison(arguments, &input, error)
                                                          : write_page(arguments, &input, NULL, error);
    return is_written ? 0 : HT_EXIT_BAD_INPUT;
}

const struct ht_command ht_report_command = {
    .name = "report",
    .purpose = "write one offline page, with a timeline, flame graphs and your source lines",
    .usage = "heaptide report [FILE] [-o OUT] [--open] [--base OLD] [OPTION...]",
    .details = "Writes one HTML file that needs no network. It has every view; options such as --view and --pid only "
               "choose what it shows first. It replaces an earlier page, and any other file only with -f. FILE is by "
               "default the newest *.heaptide in this folder, and - is standard input.",
    .groups = HT_GROUP_REPORT | HT_GROUP_SELECT,
    .failure_status = HT_EXIT_BAD_INPUT,
    .perform = report,
};
