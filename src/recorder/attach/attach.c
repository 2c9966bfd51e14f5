#include "recorder/attach/attach.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "recorder/attach/injection.h"
#include "recorder/attach/target.h"
#include "recorder/tree/exit_watcher.h"

struct attachment {
    const struct ht_attach_request *request;
    int64_t began_ns;
    struct ht_target target;
    struct ht_exit_watcher exit_watcher;
    int signal_fd;
    struct ht_session session;
    bool has_target_gone;
};

// A write that fails must be an error, and not the end of us.
static bool watch_for_end(struct attachment *attachment, struct ht_error *error) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    struct sigaction on_hangup;
    if (!sigaction(SIGHUP, NULL, &on_hangup) && on_hangup.sa_handler != SIG_IGN) // As under nohup.
        sigaddset(&signals, SIGHUP);
    attachment->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return attachment->signal_fd >= 0 || ht_fail_os(error, errno, "cannot watch for signals");
}

static bool create_output(struct attachment *attachment, struct ht_error *error) {
    char name[32];
    ht_proc_read(attachment->target.pid, "comm", name, sizeof name);
    name[strcspn(name, "\n")] = '\0';
    for (char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && (letter == name || !strchr(".-", *letter)))
            *letter = '_';
    struct ht_destination_options options = attachment->session.options->output;
    options.name = options.name ? options.name : name;
    return ht_destination_create(&attachment->session.output, &options, attachment->target.pid, error);
}

static bool begin_capture(struct attachment *attachment, struct ht_capture *capture, struct ht_error *error) {
    const struct ht_target *target = &attachment->target;
    struct ht_session *session = &attachment->session;
    session->cgroup_pid = target->pid;
    if (!ht_session_begin_midway(
            session, capture, target->pid, target->live_tid,
            "an attach follows forks, but not the programs that they start; attach to it, or use `heaptide run`",
            error))
        return false;
    ht_lead_to_files(target, session->resolver);

    char folder[PATH_MAX] = "";
    if (readlink(ht_proc_path(target->live_tid, "cwd").text, folder, sizeof folder - 1) < 0)
        *folder = '\0';
    struct ht_run *run = ht_capture_run(capture);
    run->was_attached = true;
    run->folder = ht_interner_string(&session->recorder.interner, folder);
    return true;
}

static bool start_agent(struct attachment *attachment, int64_t *held_ns, struct ht_error *error) {
    struct ht_session *session = &attachment->session;
    struct ht_injection injection;
    ht_injection_start(&injection, &attachment->target, &(struct ht_agent_request){HT_ATTACH_START, session->settings});
    if (!ht_injection_finish(&injection, held_ns, error))
        return false;
    ht_session_admit(session);
    return session->recorder.capture->images.count > 1 ||
           ht_fail(error, "its ledger did not arrive; heaptide may have run out of descriptors");
}

// The first image goes when the target ends, starts another program, or stops the recording itself.
static bool has_first_image_gone(const struct ht_recorder *recorder) {
    const ht_ledger_readers *readers = &recorder->readers;
    return !readers->count || readers->items[0]->rows.image != 1 || readers->items[0]->was_seen_gone;
}

static bool is_target_over(void *context, const struct pollfd *fds) {
    struct attachment *attachment = context;
    attachment->has_target_gone = ht_exit_watcher_has_died(&attachment->exit_watcher, fds[1].revents) ||
                                  has_first_image_gone(&attachment->session.recorder);
    return fds[0].revents || attachment->has_target_gone;
}

static bool are_daemons_over(void *context, const struct pollfd *fds) {
    const struct attachment *attachment = context;
    return fds[0].revents || !attachment->session.recorder.readers.count;
}

static bool is_readable(__attribute__((unused)) void *context, const struct pollfd *fds) {
    return fds[0].revents;
}

// The recorder goes on meanwhile: threads that log events wait for it, and stopping waits for them.
static void stop_agent(struct attachment *attachment) {
    struct ht_session *session = &attachment->session;
    struct ht_injection injection;
    struct ht_error error;
    ht_injection_start(&injection, &attachment->target, &(struct ht_agent_request){HT_ATTACH_STOP, session->settings});
    if (!injection.start_errno)
        ht_session_follow(session, &(struct ht_session_watch){{{injection.fd, POLLIN}, {-1}}, is_readable});
    if (!ht_injection_finish(&injection, &(int64_t){0}, &error) && ht_target_has_same_program(&attachment->target))
        ht_interner_warn(&session->recorder.interner,
                         "heaptide's hooks stay in process %d, and will fall dormant by themselves: %.*s",
                         attachment->target.pid, (int)strcspn(error.message, ";"), error.message);
}

static void note_how_it_ended(struct attachment *attachment) {
    struct ht_recorder *recorder = &attachment->session.recorder;
    struct ht_run *run = ht_capture_run(recorder->capture);
    struct ht_process *process = ht_processes_edit(&recorder->processes, run->first_process);
    bool is_running = ht_target_has_same_program(&attachment->target);
    struct ht_proc_status status;
    ht_proc_status(attachment->target.live_tid, &status);
    if (!process->ending && (is_running || status.private_bytes))
        process->ending = HT_ENDING_STOPPED;
    if (!is_running && process->ending == HT_ENDING_STOPPED && attachment->has_target_gone)
        ht_interner_warn(&recorder->interner, "process %d started another program, which ended the recording",
                         attachment->target.pid);
    process->end_ns = process->end_ns ? process->end_ns : run->duration_ns;
}

// The target's agent stops by itself once it finds us gone.
static void leave_for_lack_of_memory(struct ht_session *session) {
    (void)fprintf(stderr,
                  "heaptide: the recorder ran out of memory; the capture %s ends here, and the process goes on\n",
                  session->output.path);
    _exit(ht_failure_status);
}

static void record_to_the_end(struct attachment *attachment, struct ht_run_result *result, int64_t held_ns) {
    const struct ht_attach_request *request = attachment->request;
    struct ht_session *session = &attachment->session;
    int64_t took_ns = ht_now_ns() - attachment->began_ns;
    int64_t until_ns = request->duration_ns ? ht_session_elapsed_ns(session) + request->duration_ns : 0;
    ht_destination_keep(&attachment->session.output,
                        &(struct ht_error){0}); // After a failure it is rescued at the end.
    session->after_out_of_memory = leave_for_lack_of_memory;
    if (request->on_start)
        request->on_start(request, took_ns, held_ns);
    if (request->viewer && request->viewer->begin)
        request->viewer->begin(request->viewer->context, attachment->session.output.real_path);

    struct pollfd end = {attachment->signal_fd, POLLIN}, death = {attachment->exit_watcher.fd, POLLIN};
    ht_session_follow(session, &(struct ht_session_watch){{end, death}, is_target_over, attachment, until_ns});
    if (!attachment->has_target_gone)
        stop_agent(attachment);
    else if (session->options->wait_for_daemons)
        ht_session_follow(session, &(struct ht_session_watch){{end, {-1}}, are_daemons_over, attachment, until_ns});
    ht_session_end(session, "");
    note_how_it_ended(attachment);
    ht_save_result(result, session);
}

static bool record(struct attachment *attachment, struct ht_run_result *result, struct ht_error *error) {
    if (!create_output(attachment, error))
        return false;
    int64_t held_ns = 0;
    bool has_begun = begin_capture(attachment, &result->capture, error) && start_agent(attachment, &held_ns, error);
    if (has_begun)
        record_to_the_end(attachment, result, held_ns);
    else
        ht_destination_discard(&attachment->session.output);
    return has_begun;
}

bool ht_attach(const struct ht_attach_request *request, const struct ht_record_options *options,
               struct ht_run_result *result, struct ht_error *error) {
    struct attachment attachment = {request, ht_now_ns(), .exit_watcher.fd = -1, .signal_fd = -1,
                                    .session.listener.fd = -1};
    struct ht_session *session = &attachment.session;
    ht_reserve_standard_fds();
    *result = (struct ht_run_result){0};
    ht_capture_init(&result->capture);
    bool has_begun = ht_target_init(&attachment.target, request->pid, error) &&
                     ht_exit_watcher_init(&attachment.exit_watcher, request->pid, error) &&
                     watch_for_end(&attachment, error) && ht_session_init(session, options, error) &&
                     ht_listen_for_target(&attachment.target, &session->listener, &session->settings, error) &&
                     record(&attachment, result, error);
    ht_session_deinit(session);
    ht_target_deinit(&attachment.target);
    ht_close_at(&attachment.exit_watcher.fd);
    ht_close_at(&attachment.signal_fd);
    if (has_begun)
        return true;
    ht_capture_deinit(&result->capture);
    return ht_fail_while(error, "cannot attach to %d", request->pid);
}
