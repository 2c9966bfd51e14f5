#include "recorder/attach/serve.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/file.h"
#include "recorder/tree/exit_watcher.h"

struct service {
    int pid, signal_fd;
    struct ht_exit_watcher exit_watcher;
    bool has_died;
    struct ht_capture capture;
    struct ht_session session;
};

// All are blocked, so that a failed write is an error rather than SIGPIPE or SIGXFSZ.
static int watch_for_signals_to_end(void) {
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static bool is_over(void *context, const struct pollfd *fds) {
    struct service *service = context;
    service->has_died = ht_exit_watcher_has_died(&service->exit_watcher, fds[1].revents);
    return fds[0].revents || service->has_died;
}

static bool check_output_fd(struct ht_error *error) {
    int flags = fcntl(HT_SERVE_OUTPUT_FD, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || fcntl(HT_SERVE_OUTPUT_FD, F_SETFD, FD_CLOEXEC))
        return ht_fail_os(error, EBADF, "cannot write the capture to its descriptor");
    return true;
}

static bool begin(struct service *service, bool is_to_fd, struct ht_error *error) {
    struct ht_session *session = &service->session;
    session->output.fd = HT_SERVE_OUTPUT_FD;
    if (!is_to_fd && !ht_destination_create(&session->output, &session->options->output, service->pid, error))
        return false;
    if (!ht_session_begin_midway(session, &service->capture, service->pid, service->pid,
                                 "other programs are recorded only if the `children` option is on", error)) {
        ht_destination_discard(&session->output);
        return false;
    }
    session->owner_pid = service->pid;
    return ht_destination_keep(&session->output, error);
}

static bool prepare(struct service *service, bool is_to_fd, const struct ht_record_options *options,
                    struct ht_error *error) {
    if (fcntl(HT_SERVE_REPLY_FD, F_SETFD, FD_CLOEXEC))
        return ht_fail(error, "serve is for the library's own use; record a program with heaptide run");
    if (is_to_fd && !check_output_fd(error))
        return false;
    ht_drop_inherited_fds();
    service->signal_fd = watch_for_signals_to_end();
    if (service->signal_fd < 0)
        return ht_fail_os(error, errno, "cannot watch for signals");
    return ht_exit_watcher_init(&service->exit_watcher, service->pid, error) &&
           ht_session_init(&service->session, options, error) && begin(service, is_to_fd, error);
}

static bool record(struct service *service, struct ht_error *error) {
    struct ht_session *session = &service->session;
    ht_send_reply(HT_SERVE_REPLY_FD, session->settings, NULL);
    struct ht_session_watch watch = {
        {{service->signal_fd, POLLIN}, {service->exit_watcher.fd, POLLIN}}, is_over, service};
    ht_session_follow(session, &watch);
    ht_session_end(session, "");
    struct ht_run *run = ht_capture_run(&service->capture);
    struct ht_process *owner = ht_processes_edit(&session->recorder.processes, run->first_process);
    // The owner may have become a program that has no ledger.
    if (service->has_died && !owner->ending)
        owner->end_ns = run->duration_ns;
    if (!ht_session_save(session, error))
        return false;
    const struct ht_snapshot_queue *snapshots = &session->recorder.snapshots;
    if (!session->options->takes_snapshots && snapshots->arrived_count > snapshots->added_count)
        return ht_fail(error, "cannot take a snapshot: %s", snapshots->last_loss.message);
    if (!service->session.output.is_rescued)
        return true;
    // The program will look for the capture at the path that it gave.
    ht_fail(error, "%s", service->session.output.notice);
    error->os_errno = ENOENT;
    return false;
}

bool ht_serve(int pid, bool is_to_fd, const struct ht_record_options *options, struct ht_error *error) {
    struct service service = {
        .pid = pid, .signal_fd = -1, .exit_watcher.fd = -1, .session = {.listener.fd = -1, .stop_connection = -1}};
    ht_capture_init(&service.capture);
    bool has_begun = prepare(&service, is_to_fd, options, error), is_saved = has_begun && record(&service, error);
    if (service.session.is_cancelled)
        ht_destination_discard(&service.session.output);
    ht_session_deinit(&service.session);
    // Only now is the file closed, which the reader of a pipe waits for.
    if (service.session.stop_connection >= 0)
        ht_send_reply(service.session.stop_connection, (struct ht_settings){0}, is_saved ? NULL : error);
    ht_capture_deinit(&service.capture);
    ht_close_at(&service.exit_watcher.fd);
    ht_close_at(&service.signal_fd);
    return has_begun;
}
