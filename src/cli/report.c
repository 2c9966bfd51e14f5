// heaptide report
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>

#include "base/file.h"
#include "base/text.h"
#include "base/vector.h"
#include "capture/reader.h"
#include "capture/redaction.h"
#include "cli/command.h"
#include "cli/input.h"
#include "report/page/page.h"

// On its own, so that it neither writes to the terminal, holds a pipe open nor ends with the shell's job.
static bool start_detached(char *const *words) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    sigset_t every_signal;
    sigfillset(&every_signal);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &every_signal);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    pid_t pid;
    bool is_started = posix_spawnp(&pid, words[0], &actions, &attributes, words, environ) == 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return is_started;
}

// `command` has words, of which %s stands for the path. Without one, the path comes last.
static bool start_command(char *command, char *path) {
    ht_auto_vector HT_VECTOR(char *) words = {0};
    bool has_path = false;
    for (char *rest, *word = strtok_r(command, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        bool is_path = words.count && strcmp(word, "%s") == 0;
        ht_vector_push(&words, is_path ? path : word);
        has_path |= is_path;
    }
    if (!words.count)
        return false;
    if (!has_path)
        ht_vector_push(&words, path);
    ht_vector_push(&words, NULL);
    return start_detached(words.items);
}

// Tries $BROWSER, and then the desktop's opener. Never waits for them. Returns false if none could be started.
static bool open_in_browser(const char *path) {
    // Without a display, xdg-open would start a text browser that nobody sees.
    bool has_display = *ht_variable("DISPLAY") || *ht_variable("WAYLAND_DISPLAY");
    ht_auto_free char *commands = ht_format("%s:wslview:%s", ht_variable("BROWSER"), has_display ? "xdg-open" : "");
    ht_auto_free char *whole_path = realpath(path, NULL);
    for (char *rest, *command = strtok_r(commands, ":", &rest); whole_path && command;
         command = strtok_r(NULL, ":", &rest))
        if (start_command(command, whole_path))
            return true;
    return false;
}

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

static void tell_written(const char *path, bool should_open) {
    if (should_open && open_in_browser(path))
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
        tell_written(path, should_open);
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

static bool report(const struct ht_arguments *arguments, struct ht_error *error) {
    HT_AUTO_INPUT struct ht_input input = {0};
    if (!ht_input_open(&input, arguments, error))
        return false;
    return ht_argument(arguments, HT_SET_BASE) ? write_comparison(arguments, &input, error)
                                               : write_page(arguments, &input, NULL, error);
}

const struct ht_command ht_report_command = {
    .name = "report",
    .purpose = "write one offline page, with a timeline, flame graphs and your source lines",
    .usage = "heaptide report [FILE] [-o OUT] [--open] [--base OLD] [OPTION...]",
    .details = "Writes one HTML file that needs no network. It has every view; options such as --view and --pid only "
               "choose what it shows first. It replaces an earlier page, and any other file only with -f. FILE is by "
               "default the newest *.heaptide in this folder, and - is standard input.",
    .groups = HT_GROUP_REPORT | HT_GROUP_SELECT,
    .perform = report,
};
