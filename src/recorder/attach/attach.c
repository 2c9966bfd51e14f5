#include "recorder/attach/attach.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "capture/warnings.h"
#include "recorder/attach/injection.h"
#include "recorder/attach/snapshots.h"
#include "recorder/attach/targets.h"
#include "recorder/tree/exit_watcher.h"

struct attachment {
    const struct ht_attach_request *request;
    const struct ht_record_options *options;
    struct ht_run_result *result;
    struct ht_targets targets;
    struct ht_session session; // Begun once a target has been entered.
    struct ht_attach_start start;
    int signal_fd;
    int64_t until_ns;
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

// The signal is never read, so it goes on saying so.
static bool is_asked_to_end(const struct attachment *attachment) {
    return poll(&(struct pollfd){attachment->signal_fd, POLLIN}, 1, 0) > 0;
}

static bool create_output(struct ht_session *session, int pid, struct ht_error *error) {
    char name[32];
    ht_proc_read(pid, "comm", name, sizeof name);
    name[strcspn(name, "\n")] = '\0';
    for (char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && (letter == name || !strchr(".-", *letter)))
            *letter = '_';
    struct ht_destination_options options = session->options->output;
    options.name = options.name ? options.name : name;
    return ht_destination_create(&session->output, &options, pid, error);
}

// The recorder goes on meanwhile, since threads that log events wait for it, and so do processes that exit.
static bool send_request(struct attachment *attachment, struct ht_target *target, enum ht_attach_action action,
                         struct ht_error *error) {
    struct ht_session *session = &attachment->session;
    struct ht_injection injection;
    int64_t held_ns = 0;
    ht_injection_start(&injection, target,
                       &(struct ht_agent_request){action, ht_settings_for_target(target, session->settings)});
    if (!injection.start_errno && attachment->targets.entered_count)
        ht_session_follow_until_readable(session, injection.fd);
    bool is_done = ht_injection_finish(&injection, &held_ns, error);
    attachment->start.held_ns = ht_max(attachment->start.held_ns, held_ns);
    return is_done;
}

static bool start_agent(struct attachment *attachment, struct ht_target *target, struct ht_error *error) {
    struct ht_recorder *recorder = &attachment->session.recorder;
    ht_proc_status(target->live_tid, &recorder->earlier);
    if (!send_request(attachment, target, HT_ATTACH_START, error))
        return false;
    ht_session_admit(&attachment->session);
    uint32_t process = ht_map_get(&recorder->processes.by_pid, (uint32_t)target->pid);
    return recorder->processes.states.items[process].image_count ||
           ht_fail(error, "its ledger did not arrive; heaptide may have run out of descriptors");
}

// The target's agent stops by itself once it finds us gone.
static void leave_for_lack_of_memory(struct ht_session *session) {
    (void)fprintf(stderr,
                  "heaptide: the recorder ran out of memory; the capture %s ends here, and the process goes on\n",
                  session->output.path);
    _exit(ht_failure_status);
}

// The session is made for its first process, in that one's namespaces. `*is_fatal` says that no other would do better.
static bool enter_first(struct attachment *attachment, struct ht_target *target, bool *is_fatal,
                        struct ht_error *error) {
    struct ht_session *session = &attachment->session;
    struct ht_capture *capture = &attachment->result->capture;
    ht_capture_init(capture);
    if (ht_session_init(session, attachment->options, error) &&
        ht_listen_for_target(target, &session->listener, &session->settings, error)) {
        *is_fatal = !create_output(session, target->pid, error);
        if (!*is_fatal && ht_begin_capture_of(target, session, capture, error) &&
            start_agent(attachment, target, error)) {
            ht_destination_keep(&session->output, &(struct ht_error){0}); // After a failure it is rescued at the end.
            session->after_out_of_memory = leave_for_lack_of_memory;
            attachment->start.pid = target->pid;
            return true;
        }
        if (!*is_fatal)
            ht_destination_discard(&session->output);
    }
    ht_session_deinit(session);
    ht_capture_deinit(capture);
    return false;
}

static bool enter_another(struct attachment *attachment, struct ht_target *target, struct ht_error *error) {
    struct ht_session *session = &attachment->session;
    if (!ht_target_check_is_beside(target, attachment->start.pid, error))
        return false;
    if (!ht_proc_is_plain_fork(target->pid)) {
        ht_interner_resolve(&session->recorder.interner, true); // The symbolizer must be idle.
        ht_offer_replaced_files(target, session->resolver);
    }
    return start_agent(attachment, target, error);
}

// Returns whether any process was entered. If none was, the first refusal stands for all.
static bool enter_all(struct attachment *attachment, struct ht_error *error) {
    struct ht_targets *targets = &attachment->targets;
    bool is_fatal = false;
    for (struct ht_listed_target *listed; (listed = ht_targets_next(targets));) {
        struct ht_target *target = &listed->target;
        struct ht_error refusal;
        bool is_entered = ht_target_init(target, target->pid, &refusal) &&
                          (targets->entered_count ? enter_another(attachment, target, &refusal)
                                                  : enter_first(attachment, target, &is_fatal, &refusal));
        ht_targets_note(targets, listed, is_entered ? NULL : &refusal);
        if (!is_entered && (is_fatal || listed == targets->all.items)) {
            *error = refusal;
            ht_fail_while(error, "cannot attach to %d", target->pid);
        }
        if (is_fatal || is_asked_to_end(attachment))
            break;
    }
    return targets->entered_count;
}

// Forked workers each count in full the pages that they still share, which the tree holds only once.
static void divide_earlier_bytes(struct ht_recorder *recorder) {
    ht_each_reader (reader, &recorder->readers) {
        struct ht_image *image = &recorder->capture->images.items[reader->rows.image];
        if (image->earlier_bytes)
            image->earlier_bytes = ht_max(image->earlier_bytes - ht_proc_others_anonymous_bytes(reader->pid), 1);
        ht_writer_touch(recorder->interner.writer, HT_TABLE_IMAGES, reader->rows.image);
    }
}

static void tell_of_start(struct attachment *attachment) {
    const struct ht_attach_request *request = attachment->request;
    struct ht_session *session = &attachment->session;
    attachment->start.process_count = attachment->targets.entered_count;
    if (request->on_start)
        request->on_start(request, &attachment->start);
    ht_session_admit(session);
    ht_vector_each (listed, &attachment->targets.all) {
        // A child that was forked once its parent had been entered refuses because it is ours already.
        int pid = listed->target.pid;
        if (!listed->refusal || listed->target.socket_id == session->settings.socket_id ||
            ht_map_get(&session->recorder.processes.by_pid, (uint32_t)pid))
            continue;
        ht_unrecorded_note_refusal(&session->recorder.unrecorded, pid, listed->refusal);
        if (request->on_refusal)
            request->on_refusal(pid, listed->refusal);
    }
    if (request->viewer && request->viewer->begin)
        request->viewer->begin(request->viewer->context, session->output.real_path);
}

// NULL once the target has ended, started another program, or stopped the recording itself.
static struct ht_ledger_reader *reader_of(const struct ht_recorder *recorder, const struct ht_target *target) {
    ht_each_reader (reader, &recorder->readers)
        if (reader->pid == target->pid && !reader->is_forked && !reader->was_seen_gone)
            return reader;
    return NULL;
}

struct wait {
    const struct ht_recorder *recorder;
    const struct ht_target *target;
    struct ht_exit_watcher exit_watcher;
    bool has_gone;
};

static bool is_wait_over(void *context, const struct pollfd *fds) {
    struct wait *wait = context;
    wait->has_gone = !reader_of(wait->recorder, wait->target) ||
                     (wait->exit_watcher.fd >= 0 && ht_exit_watcher_has_died(&wait->exit_watcher, fds[1].revents));
    return fds[0].revents || wait->has_gone;
}

// Returns whether the target has gone, as opposed to the recording being over. Without a watcher, a tick finds it gone.
static bool wait_for(struct attachment *attachment, const struct ht_target *target) {
    struct wait wait = {&attachment->session.recorder, target};
    if (!ht_exit_watcher_init(&wait.exit_watcher, target->pid, &(struct ht_error){0}))
        ht_close_at(&wait.exit_watcher.fd);
    struct pollfd end = {attachment->signal_fd, POLLIN}, death = {wait.exit_watcher.fd, POLLIN};
    ht_session_follow(&attachment->session,
                      &(struct ht_session_watch){{end, death}, is_wait_over, &wait, attachment->until_ns});
    ht_close_at(&wait.exit_watcher.fd);
    return wait.has_gone;
}

static bool are_daemons_over(void *context, const struct pollfd *fds) {
    const struct attachment *attachment = context;
    return fds[0].revents || !attachment->session.recorder.readers.count;
}

// Returns the last target that was waited for if they have all gone, and else NULL.
static const struct ht_target *follow(struct attachment *attachment) {
    const struct ht_target *last = NULL;
    ht_vector_each (listed, &attachment->targets.all) {
        if (!ht_target_is_awaited(listed) || (last && !reader_of(&attachment->session.recorder, &listed->target)))
            continue;
        last = &listed->target;
        if (!wait_for(attachment, last))
            return NULL;
    }
    if (attachment->options->wait_for_daemons)
        ht_session_follow(&attachment->session, &(struct ht_session_watch){{{attachment->signal_fd, POLLIN}, {-1}},
                                                                           are_daemons_over,
                                                                           attachment,
                                                                           attachment->until_ns});
    return last;
}

static void take_snapshots(struct attachment *attachment, enum ht_snapshot_cause cause) {
    struct ht_session *session = &attachment->session;
    ht_vector_each (listed, &attachment->targets.all) {
        struct ht_target *target = &listed->target;
        struct ht_error error;
        if (attachment->options->takes_snapshots && listed->is_entered && ht_target_has_same_program(target) &&
            !ht_ask_for_snapshot(session, target, cause, &error) && ht_target_has_same_program(target))
            ht_snapshot_queue_note_loss(&session->recorder.snapshots, target->pid, ht_session_elapsed_ns(session),
                                        error.message);
    }
}

static void stop_agent(struct attachment *attachment, struct ht_target *target) {
    struct ht_recorder *recorder = &attachment->session.recorder;
    struct ht_ledger_reader *reader = reader_of(recorder, target);
    struct ht_error error;
    if (!reader || !ht_target_has_same_program(target))
        return;
    reader->is_detaching = true;
    if (!send_request(attachment, target, HT_ATTACH_STOP, &error) && ht_target_has_same_program(target))
        ht_interner_warn(&recorder->interner,
                         "heaptide's hooks stay in process %d, and will fall dormant by themselves: %.*s", target->pid,
                         (int)strcspn(error.message, ";"), error.message);
}

static void note_ending(struct ht_recorder *recorder, const struct ht_target *target, bool has_ended_recording) {
    uint32_t id = ht_map_get(&recorder->processes.by_pid, (uint32_t)target->pid);
    if (!id) // Folded.
        return;
    struct ht_process *process = ht_processes_edit(&recorder->processes, id);
    bool is_running = ht_target_has_same_program(target);
    struct ht_proc_status status;
    ht_proc_status(target->live_tid, &status);
    if (!process->ending && (is_running || status.private_bytes))
        process->ending = HT_ENDING_STOPPED;
    if (!is_running && process->ending == HT_ENDING_STOPPED && has_ended_recording)
        ht_interner_warn(&recorder->interner, "process %d " HT_STARTED_ANOTHER_PROGRAM, target->pid);
    process->end_ns = process->end_ns ? process->end_ns : ht_capture_run(recorder->capture)->duration_ns;
}

static void record_to_the_end(struct attachment *attachment) {
    struct ht_session *session = &attachment->session;
    int64_t duration_ns = attachment->request->duration_ns;
    attachment->until_ns = duration_ns ? ht_session_elapsed_ns(session) + duration_ns : 0;
    if (attachment->targets.entered_count > 1)
        divide_earlier_bytes(&session->recorder);
    tell_of_start(attachment);

    take_snapshots(attachment, HT_CAUSE_ASKED);
    const struct ht_target *last = follow(attachment);
    take_snapshots(attachment, HT_CAUSE_END);
    ht_vector_each (listed, &attachment->targets.all)
        if (listed->is_entered)
            stop_agent(attachment, &listed->target);
    ht_session_end(session, "");
    ht_vector_each (listed, &attachment->targets.all)
        if (listed->is_entered)
            ht_ask_to_reap_clones(session, &listed->target);
    ht_vector_each (listed, &attachment->targets.all)
        if (listed->is_entered)
            note_ending(&session->recorder, &listed->target, &listed->target == last);
    ht_save_result(attachment->result, session);
    ht_session_deinit(session);
}

bool ht_attach(const struct ht_attach_request *request, const struct ht_record_options *options,
               struct ht_run_result *result, struct ht_error *error) {
    struct attachment attachment = {request, options, result};
    int64_t began_ns = ht_now_ns();
    *result = (struct ht_run_result){0};
    ht_reserve_standard_fds();
    ht_auto_vector ht_ids pids = {0};
    ht_vector_push(&pids, (uint32_t)request->pid);
    ht_vector_each (pid, &request->more_pids)
        ht_vector_push(&pids, *pid);
    if (!ht_targets_init(&attachment.targets, &pids, options->follow_children, error))
        return false;

    bool has_begun = watch_for_end(&attachment, error) && enter_all(&attachment, error);
    attachment.start.took_ns = ht_now_ns() - began_ns;
    if (has_begun)
        record_to_the_end(&attachment);
    ht_targets_deinit(&attachment.targets);
    ht_close_at(&attachment.signal_fd);
    return has_begun;
}
