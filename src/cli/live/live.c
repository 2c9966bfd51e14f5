#include "cli/live/live.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/text.h"
#include "cli/output.h"
#include "cli/record_options.h"
#include "cli/result.h"

bool ht_live_output(struct ht_destination_options *output, bool is_wanted, char **scratch, struct ht_error *error) {
    struct stat named, nowhere;
    *scratch = NULL;
    if (is_wanted && (!output->path || stat(output->path, &named) || S_ISREG(named.st_mode) || S_ISDIR(named.st_mode)))
        return true;
    if (is_wanted && (stat("/dev/null", &nowhere) || !S_ISCHR(named.st_mode) || named.st_rdev != nowhere.st_rdev))
        return ht_fail(error, "--live follows the capture's file, and %s is no regular file", output->path);
    const char *parent = *ht_variable("TMPDIR") ? ht_variable("TMPDIR") : "/tmp";
    ht_auto_free char *folder = ht_format("%s/heaptide-XXXXXX", parent);
    if (!mkdtemp(folder))
        return ht_fail_os(error, errno, "cannot make a temporary folder in %s", parent);
    output->path = *scratch = ht_format("%s/live.heaptide", folder);
    output->has_fields = false;
    output->is_scratch = true;
    return true;
}

void ht_live_remove_scratch(char *scratch, struct ht_run_result *result) {
    if (!scratch)
        return;
    unlink(scratch);
    *strrchr(scratch, '/') = '\0';
    rmdir(scratch);
    free(scratch);
    if (result) {
        free(result->path);
        result->path = NULL;
    }
}

bool ht_live_take_terminal(struct ht_tty *tty, struct ht_canvas *canvas, bool looks_further, struct ht_error *error) {
    if (!ht_tty_open(tty, looks_further))
        return ht_fail(error, "%s",
                       looks_further ? HT_LIVE_WITHOUT_TERMINAL
                                     : "top needs a terminal, and standard output is none; heaptide "
                                       "summary prints text, and ssh gives a terminal with -t");
    return ht_canvas_init(canvas, tty, error);
}

static void send_path(void *fd, const char *path) {
    send(*(int *)fd, path, strlen(path) + 1, MSG_NOSIGNAL);
}

// In a process group of its own, so that Ctrl-Z stops the view alone.
static bool run_recorder(const struct ht_arguments *arguments, struct ht_attach_request request,
                         const struct ht_top_options *shown, int fd, struct ht_error *error) {
    struct ht_record_options options;
    char *scratch;
    if (!ht_read_record_options(arguments, &options, error) ||
        !ht_live_output(&options.output, !shown, &scratch, error))
        return false;
    if (shown && ht_view_is_time(shown->query.selection.view)) {
        options.cpu_rate = HT_DEFAULT_CPU_RATE;
        options.samples_waits = shown->query.selection.view == HT_VIEW_WALL;
    }
    struct ht_viewer viewer = {send_path, .context = &fd};
    request.viewer = &viewer;
    request.on_start = NULL;
    request.on_refusal = NULL;
    struct ht_run_result result;
    bool has_begun = ht_attach(&request, &options, &result, error);
    if (has_begun)
        recv(fd, &(char){0}, 1, 0); // Until the view has given the terminal back.
    ht_live_remove_scratch(scratch, has_begun ? &result : NULL);
    if (!has_begun)
        return false;
    ht_show_result(arguments, &result);
    _exit(result.saved ? 0 : HT_EXIT_BAD_INPUT);
}

__attribute__((noreturn)) static void run_view(struct ht_canvas *canvas, struct ht_top_options options, int fd,
                                               int recorder) {
    char path[PATH_MAX + 1] = "";
    struct ht_error error;
    int ending_signal, status = 0;
    options.path = path;
    bool has_failed = false;
    if (recv(fd, path, PATH_MAX, 0) > 0) {
        has_failed = !ht_top_show(canvas, &options, &ending_signal, &error);
        kill(recorder, SIGTERM);
    }
    close(fd);
    waitpid(recorder, &status, 0);
    if (has_failed)
        ht_tell("%s", error.message);
    ht_exit_like(has_failed ? W_EXITCODE(HT_EXIT_BAD_INPUT, 0) : status);
}

bool ht_attach_live(const struct ht_arguments *arguments, struct ht_attach_request request,
                    const struct ht_top_options *shown, struct ht_error *error) {
    struct ht_tty tty;
    struct ht_canvas canvas;
    if (!ht_live_take_terminal(&tty, &canvas, !shown, error))
        return false;
    signal(SIGCHLD, SIG_DFL);
    int ends[2], view = getpid();
    int recorder = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
    if (recorder < 0)
        return ht_fail_os(error, errno, "cannot start a process");
    close(ends[recorder ? 1 : 0]);
    struct ht_top_options defaults = {.closes_at_end = true};
    if (recorder)
        run_view(&canvas, shown ? *shown : defaults, ends[0], recorder);
    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN);
    signal(SIGTERM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != view)
        _exit(HT_EXIT_BAD_INPUT);
    return run_recorder(arguments, request, shown, ends[1], error);
}
