// heaptide top
#include <errno.h>

#include "base/file.h"
#include "base/signals.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/input.h"
#include "cli/live/live.h"

static bool show_file(const struct ht_top_options *options, struct ht_error *error) {
    if (ht_is_dash(options->path) && isatty(STDIN_FILENO))
        return ht_fail(error, "- reads a capture from a pipe, as in: ssh HOST heaptide stream FILE | heaptide top -");
    if (!ht_is_dash(options->path) && access(options->path, R_OK) != 0)
        return ht_fail_os(error, errno, "cannot read %s", options->path);
    struct ht_tty tty;
    struct ht_canvas canvas = {&tty};
    int ending_signal = 0;
    bool is_shown =
        ht_live_take_terminal(&tty, &canvas, false, error) && ht_top_show(&canvas, options, &ending_signal, error);
    ht_canvas_deinit(&canvas);
    ht_tty_close(&tty);
    if (ending_signal)
        ht_raise_default(ending_signal);
    return is_shown;
}

static bool top(const struct ht_arguments *arguments, struct ht_error *error) {
    struct ht_top_options options = {.has_chosen_view = ht_has_chosen_view(arguments)};
    ht_auto_free char *path =
        ht_read_query(arguments, &options.query, error) ? ht_capture_operand(arguments, error) : NULL;
    if (!path)
        return false;
    int pid = ht_pid_in_operand(path);
    if (pid)
        return ht_attach_live(arguments, (struct ht_attach_request){pid}, &options, error);
    options.path = path;
    return show_file(&options, error);
}

const struct ht_command ht_top_command = {
    .name = "top",
    .purpose = "explore a capture or a running process in the terminal, live or finished",
    .usage = "heaptide top [FILE] [OPTION...]\n"
             "       heaptide top PID [OPTION...]",
    .details = "Shows the heap and resident memory over time, and which lines hold, grow and allocate; ? lists the "
               "keys. It follows a capture that is growing, and then starts with what is live rather than the peak. "
               "FILE is by default the newest *.heaptide in this folder, and - is a stream on standard input. With a "
               "PID it attaches to that process until you quit, and keeps no capture.",
    .groups = HT_GROUP_SELECT,
    .perform = top,
};
