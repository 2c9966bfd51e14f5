#include "recorder/session.h"

#include <pthread.h>
#include <sys/resource.h>

#include "base/background.h"
#include "base/clock.h"
#include "base/signals.h"
#include "capture/compact.h"
#include "recorder/resident/cgroup.h"
#include "recorder/tree/folds.h"
#include "recorder/tree/pace.h"
#include "recorder/tree/wrappers.h"

// When an allocation of the recorder's fails, nothing that was under way can be finished. So the capture stays as of
// its last commit, and gets a mark that says why. The program goes on unrecorded.

static struct {
    struct ht_session *session;
    pthread_t main_thread;
    bool has_run_out, has_main_thread_halted;
} state;

__attribute__((noreturn)) static void halt(void) {
    // Release, with the acquire in wait_for_main_thread: the session is the other thread's from here on.
    if (pthread_equal(pthread_self(), state.main_thread))
        ht_release(state.has_main_thread_halted, true);
    for (;;)
        pause();
}

// The main thread wakes at least once a second, unless it is waiting for this very thread.
static void wait_for_main_thread(void) {
    // Acquire, with the release in halt.
    for (int naps = 0; naps < 200 && !ht_acquire(state.has_main_thread_halted); naps++)
        nanosleep(&(struct timespec){.tv_nsec = 10 * HT_MILLISECOND}, NULL);
}

// For the main thread, between its pieces of work. It never returns if another thread has run out.
static void halt_if_out_of_memory(void) {
    if (ht_load(state.has_run_out))
        halt();
}

static void end_recording(void) {
    if (ht_exchange(state.has_run_out, true))
        halt();
    if (!pthread_equal(pthread_self(), state.main_thread))
        wait_for_main_thread();
    struct ht_session *session = state.session;
    ht_writer_note_out_of_memory(session->writer);
    ht_listener_deinit(&session->listener);
    if (session->after_out_of_memory)
        session->after_out_of_memory(session);
}

// Call it on the thread that follows the session, once that has a writer. NULL undoes it.
static void prepare_for_out_of_memory(struct ht_session *session) {
    halt_if_out_of_memory();
    state.session = session;
    state.main_thread = pthread_self();
    ht_before_out_of_memory = session ? end_recording : NULL;
}

bool ht_session_init(struct ht_session *session, const struct ht_record_options *options, struct ht_error *error) {
    *session = (struct ht_session){.options = options,
                                   .settings = {.level = options->level,
                                                .sample_bytes = options->sample_bytes,
                                                .track_above_bytes = options->track_above_bytes,
                                                .seed = options->seed,
                                                .native_frames = options->native_frames,
                                                .depth = options->depth,
                                                .max_ledger_bytes = options->max_ledger_bytes,
                                                .logs_events = options->logs_events,
                                                .cpu_rate = options->cpu_rate,
                                                .samples_waits = options->samples_waits,
                                                .skips_memory = options->skips_memory,
                                                .takes_snapshots = options->takes_snapshots,
                                                .known_filters = ht_proc_filter_count(getpid())},
                                   .listener.fd = -1,
                                   .stop_connection = -1};
    return ht_listener_init(&session->listener, &session->settings, error);
}

void ht_session_deinit(struct ht_session *session) {
    ht_listener_deinit(&session->listener);
    ht_destination_deinit(&session->output);
    if (!session->writer)
        return;
    prepare_for_out_of_memory(NULL);
    ht_recorder_deinit(&session->recorder);
    ht_resolver_destroy(session->resolver);
    ht_writer_destroy(session->writer);
}

int64_t ht_session_elapsed_ns(const struct ht_session *session) {
    return ht_now_ns() - session->recorder.origin_ns;
}

static struct ht_cgroup_memory read_cgroup(const struct ht_session *session) {
    return ht_cgroup_memory(
        session->cgroup_pid ? ht_proc_path(session->cgroup_pid, "cgroup").text : "/proc/self/cgroup", "/sys/fs/cgroup");
}

static void describe_run(struct ht_session *session, const struct ht_first_process *first) {
    const struct ht_record_options *options = session->options;
    struct ht_recorder *recorder = &session->recorder;
    ht_auto_free char *folder = getcwd(NULL, 0);
    struct ht_cgroup_memory cgroup = read_cgroup(session);
    session->oom_kills_before = cgroup.oom_kills;

    struct ht_run *run = ht_capture_run(recorder->capture);
    *run = (struct ht_run){.level = options->level,
                           .sample_bytes = (int64_t)options->sample_bytes,
                           .track_above_bytes = (int64_t)options->track_above_bytes,
                           .start_unix_ns = ht_clock_ns(CLOCK_REALTIME),
                           .cgroup_limit_bytes = cgroup.limit_bytes,
                           .cgroup_oom_kills = -1,
                           .cpu_rate = (uint32_t)options->cpu_rate,
                           .has_wall = options->samples_waits,
                           .lacks_memory = options->skips_memory,
                           .has_details = true};
    run->command =
        ht_interner_command(&recorder->interner, (const char *)first->arguments.items, first->arguments.count);
    run->folder = ht_interner_string(&recorder->interner, folder ? folder : "");
    run->first_process = ht_processes_add(&recorder->processes, first->pid, first->parent_pid, 0);
    ht_processes_edit(&recorder->processes, run->first_process)->command = run->command;
}

static void allow_many_ledgers(void) {
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

bool ht_session_begin(struct ht_session *session, struct ht_capture *capture, const struct ht_first_process *first,
                      struct ht_error *error) {
    allow_many_ledgers();
    session->writer =
        ht_writer_create(capture, session->output.fd, session->output.real_path, session->options->max_capture_bytes);
    session->resolver = ht_resolver_create(session->options->store_source);
    if (session->options->wants_runtime_lines)
        ht_symbolizer_want_runtime_lines(session->resolver->symbolizer);
    ht_recorder_init(&session->recorder, capture, session->writer, session->resolver, ht_now_ns());
    describe_run(session, first);
    session->recorder.unrecorded.socket_id = session->settings.socket_id;
    session->settings.only_pid = session->options->follow_children ? 0 : (uint64_t)first->pid;
    if (session->options->logs_events)
        ht_writer_start_log(session->writer);
    session->writer->spares_memory = !session->options->interval_ns;
    ht_interner_limit(&session->recorder.interner, session->writer->max_bytes);
    prepare_for_out_of_memory(session);
    return ht_writer_flush(session->writer, error);
}

bool ht_session_begin_midway(struct ht_session *session, struct ht_capture *capture, int pid, int tid,
                             const char *exec_cause, struct ht_error *error) {
    struct ht_proc_status status;
    ht_proc_status(tid, &status);
    char arguments[HT_LEDGER_COMMAND_BYTES];
    size_t length = ht_proc_read(tid, "cmdline", arguments, sizeof arguments);
    struct ht_first_process first = {pid, status.parent, {(uint8_t *)arguments, length}};
    if (!ht_session_begin(session, capture, &first, error))
        return false;
    struct ht_recorder *recorder = &session->recorder;
    recorder->earlier = status;
    recorder->unrecorded.newest_pid = session->options->follow_children ? ht_proc_newest_pid() : 0;
    recorder->unrecorded.exec_cause = exec_cause;
    return true;
}

void ht_session_admit(struct ht_session *session) {
    ht_listener_receive(&session->listener, &session->recorder.backlog);
    ht_recorder_admit_some(&session->recorder, ht_session_elapsed_ns(session));
}

// A snapshot comes after the ledger of its process, and so waits for the backlog.
static void advance_snapshots(struct ht_session *session) {
    struct ht_snapshot_queue *queue = &session->recorder.snapshots;
    if (!session->recorder.backlog.count) {
        ht_vector_each (arrival, &session->listener.snapshots)
            ht_snapshot_queue_admit(queue, arrival, ht_session_elapsed_ns(session));
        session->listener.snapshots.count = 0;
    }
    if (queue->clones.count)
        ht_snapshot_queue_advance(queue, ht_session_elapsed_ns(session));
}

static void visit_ledgers_for_snapshots(struct ht_session *session) {
    if (session->options->takes_snapshots)
        ht_snapshot_queue_visit_ledgers(&session->recorder.snapshots, ht_session_elapsed_ns(session));
}

static bool is_interrupted(struct ht_session *session) {
    sigset_t interrupt = ht_only_signal(SIGINT);
    return session->is_interrupted ? session->is_interrupted(session)
                                   : sigtimedwait(&interrupt, NULL, &(struct timespec){0}) == SIGINT;
}

void ht_session_await_snapshots(struct ht_session *session) {
    struct ht_snapshot_queue *queue = &session->recorder.snapshots;
    __auto_type on_progress = session->options->on_snapshot_progress;
    if (!queue->clones.count)
        return;
    ht_writer_flush(session->writer, &(struct ht_error){0});
    is_interrupted(session); // The Ctrl-C that ended the recording.
    for (int64_t began_ns = ht_now_ns(); queue->clones.count; advance_snapshots(session)) {
        if (on_progress)
            on_progress(queue->clones.count, queue->clones.items[0]->objects, ht_now_ns() - began_ns);
        nanosleep(&(struct timespec){.tv_nsec = 2 * HT_MILLISECOND}, NULL);
        if (is_interrupted(session))
            ht_snapshot_queue_cancel(queue, "it was interrupted");
    }
    if (on_progress)
        on_progress(0, 0, 0);
}

// Returns whether that added a warning.
static bool tell_observer(struct ht_session *session, bool is_last) {
    const struct ht_observer *observer = &session->options->observer;
    struct ht_interner *interner = &session->recorder.interner;
    const char *warning =
        observer->see ? observer->see(observer->context, interner->capture, interner->open_lookups, is_last) : NULL;
    if (warning)
        ht_interner_warn(interner, "%s", warning);
    return warning;
}

static void fold_if_due(struct ht_session *session) {
    const struct ht_observer *observer = &session->options->observer;
    HT_AUTO_RENUMBERING struct ht_renumbering renumbering = {0};
    if (ht_fold_if_due(&session->recorder, &renumbering) && observer->renumber)
        observer->renumber(observer->context, renumbering.ids[HT_TABLE_ROWS]);
}

// Takes the ticks that are needed until all that have arrived are admitted.
static void clear_backlog(struct ht_session *session, int64_t now_ns) {
    while (session->recorder.backlog.count) {
        ht_recorder_tick(&session->recorder, now_ns);
        fold_if_due(session);
        ht_recorder_admit_some(&session->recorder, now_ns);
    }
}

static void tick(struct ht_session *session, struct ht_pace *pace) {
    int64_t started_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct ht_error ignored; // The capture goes on in memory, and is written again at the end.
    int64_t earlier_scans_ns = session->recorder.scans.spent_ns;
    visit_ledgers_for_snapshots(session);
    struct ht_tick_cost cost = {.found_change = ht_recorder_tick(&session->recorder, ht_session_elapsed_ns(session))};
    fold_if_due(session);
    ht_writer_tick(session->writer, &ignored);
    cost.all_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns;
    cost.scans_ns = session->recorder.scans.spent_ns - earlier_scans_ns;
    ht_pace_note_tick(pace, ht_session_elapsed_ns(session), cost);
    tell_observer(session, false);
}

// Returns how long to rest: not at all while a ring fills fast, and longer each time that all are empty.
static int64_t drain_events(struct ht_session *session, int64_t last_rest_ns) {
    size_t most = ht_recorder_drain_events(&session->recorder, ht_session_elapsed_ns(session));
    if (most)
        return most > HT_LEDGER_EVENTS / 4 ? 0 : HT_MILLISECOND;
    return ht_min(last_rest_ns + HT_MILLISECOND, HT_FINEST_TICK_NS);
}

static bool take_stop_request(struct ht_session *session) {
    ht_vector_each (client, &session->listener.clients) {
        bool cancels = client->request == HT_REQUEST_CANCEL, stops = cancels || client->request == HT_REQUEST_STOP;
        if (stops && session->owner_pid && client->pid == session->owner_pid && session->stop_connection < 0) {
            session->stop_connection = ht_take_fd(&client->connection);
            session->is_cancelled = cancels;
        }
    }
    return session->stop_connection >= 0;
}

static void flush_for_clients(struct ht_session *session) {
    struct ht_error error;
    clear_backlog(session, ht_session_elapsed_ns(session));
    ht_recorder_tick(&session->recorder, ht_session_elapsed_ns(session));
    ht_interner_resolve(&session->recorder.interner, true);
    bool is_written = ht_writer_flush(session->writer, &error);
    ht_listener_answer_all(&session->listener, is_written ? NULL : &error);
}

// Returns whether the listener may have something.
static bool sleep_until(const struct ht_session *session, const struct ht_session_watch *watch, int64_t due_ns,
                        ht_pollfds *fds) {
    fds->count = 0;
    for (size_t i = 0; i < HT_COUNT(watch->fds); i++)
        ht_vector_push(fds, watch->fds[i]);
    ht_listener_watch(&session->listener, fds);
    due_ns = watch->until_ns ? ht_min(due_ns, watch->until_ns) : due_ns;
    int64_t left_ns = due_ns - ht_session_elapsed_ns(session), wait_ns = ht_max(left_ns, 0);
    return ppoll(fds->items, fds->count, &(struct timespec){wait_ns / HT_SECOND, wait_ns % HT_SECOND}, NULL) ||
           session->listener.is_starved;
}

static int64_t next_tick_ns(const struct ht_session *session, const struct ht_pace *pace) {
    return ht_pace_due_ns(pace, ht_count_working_images(&session->recorder.readers));
}

// When there is next something to do between ticks.
static int64_t next_chore_ns(const struct ht_session *session, int64_t drain_rest_ns) {
    const struct ht_recorder *recorder = &session->recorder;
    int64_t now_ns = ht_session_elapsed_ns(session);
    int64_t drain_ns = session->options->logs_events ? now_ns + drain_rest_ns : INT64_MAX;
    int64_t waits_ns = session->options->samples_waits ? recorder->waits.due_ns : INT64_MAX;
    int64_t poll_ns = session->options->skips_memory ? INT64_MAX : recorder->scans.poll_ns;
    int64_t snapshots_ns = recorder->snapshots.clones.count ? now_ns + HT_SNAPSHOT_WATCH_NS : INT64_MAX;
    int64_t due_ns = ht_min(ht_min(drain_ns, waits_ns), ht_min(poll_ns, snapshots_ns));
    return recorder->backlog.count ? 0 : due_ns;
}

static bool has_new_high(struct ht_session *session) {
    return !session->options->skips_memory &&
           ht_rss_scan_poll(&session->recorder.scans, &session->recorder.readers, ht_session_elapsed_ns(session));
}

static bool is_time_up(const struct ht_session *session, const struct ht_session_watch *watch) {
    return watch->until_ns && ht_session_elapsed_ns(session) >= watch->until_ns;
}

void ht_session_follow(struct ht_session *session, const struct ht_session_watch *watch) {
    const ht_arrivals *backlog = &session->recorder.backlog;
    const ht_ledger_readers *readers = &session->recorder.readers;
    ht_auto_vector ht_pollfds fds = {0};
    struct ht_pace pace = ht_pace_start(session->options->interval_ns, session->options->skips_memory);
    int64_t drain_rest_ns = HT_MILLISECOND;
    for (size_t ledgers_at_tick = 0;;) {
        int64_t chore_due_ns = next_chore_ns(session, drain_rest_ns);
        bool has_input = sleep_until(session, watch, ht_min(next_tick_ns(session, &pace), chore_due_ns), &fds);
        halt_if_out_of_memory();
        if (has_input || backlog->count)
            ht_session_admit(session);
        advance_snapshots(session);
        if (watch->is_over(watch->context, fds.items) || take_stop_request(session) || is_time_up(session, watch))
            return;
        if (session->options->logs_events)
            drain_rest_ns = drain_events(session, drain_rest_ns);
        if (session->options->samples_waits)
            ht_waits_sample(&session->recorder.waits, readers, ht_session_elapsed_ns(session));
        if (session->listener.clients.count)
            flush_for_clients(session);
        // The ledgers of processes that have gone are let go only at a tick.
        if (ht_session_elapsed_ns(session) >= next_tick_ns(session, &pace) || backlog->count ||
            readers->count > ledgers_at_tick + HT_MOST_NEW_LEDGERS || ht_rss_scan_is_awaited(readers) ||
            has_new_high(session)) {
            tick(session, &pace);
            ledgers_at_tick = readers->count;
        }
    }
}

static bool is_readable(__attribute__((unused)) void *context, const struct pollfd *fds) {
    return fds[0].revents;
}

void ht_session_follow_until_readable(struct ht_session *session, int fd) {
    ht_session_follow(session, &(struct ht_session_watch){{{fd, POLLIN}, {-1}}, is_readable});
}

// Helpers such as multiprocessing's resource tracker end just after their parent. One that asked for an RSS scan before
// the listener closed would wait for longer than we do.
static void wait_for_helpers(const struct ht_recorder *recorder) {
    int naps = 0;
    ht_each_reader (reader, &recorder->readers)
        ht_rss_scan_dismiss(reader);
    ht_each_reader (reader, &recorder->readers) {
        while (!ht_ledger_reader_is_first(reader) && !ht_ledger_map_is_final(&reader->map, reader->pid) && naps++ < 100)
            nanosleep(&(struct timespec){.tv_nsec = HT_MILLISECOND}, NULL);
    }
}

static void warn_of_survivors(struct ht_recorder *recorder, const char *advice) {
    size_t count = 0;
    int pid = 0;
    ht_each_reader (reader, &recorder->readers) {
        if (!ht_ledger_reader_is_first(reader)) {
            count++;
            pid = reader->pid;
        }
    }
    if (count == 1)
        ht_interner_warn(&recorder->interner, "process %d was still running at the end%s", pid, advice);
    else if (count)
        ht_interner_warn(&recorder->interner, "%zu processes were still running at the end%s", count, advice);
}

void ht_session_end(struct ht_session *session, const char *survivor_advice) {
    ht_session_admit(session);
    take_stop_request(session);
    int64_t end_ns = ht_session_elapsed_ns(session);
    ht_listener_close(&session->listener);
    clear_backlog(session, end_ns);
    advance_snapshots(session);
    wait_for_helpers(&session->recorder);
    visit_ledgers_for_snapshots(session);
    ht_recorder_finish(&session->recorder, end_ns);
    ht_session_await_snapshots(session);
    if (!ht_capture_run(session->recorder.capture)->was_attached) // After an attach, processes are meant to go on.
        warn_of_survivors(&session->recorder, survivor_advice);
    ht_mark_wrapped_programs(session->recorder.capture, session->writer);

    struct ht_run *run = ht_capture_run(session->recorder.capture);
    struct ht_cgroup_memory cgroup = read_cgroup(session);
    if (!session->cgroup_pid) // Another process's cgroup may have gone with it.
        run->cgroup_limit_bytes = cgroup.limit_bytes;
    if (session->oom_kills_before >= 0 && cgroup.oom_kills >= session->oom_kills_before)
        run->cgroup_oom_kills = cgroup.oom_kills - session->oom_kills_before;
}

// Whoever started the command would otherwise wait for this after the capture had been saved.
static void *give_back_memory(void *context) {
    struct ht_session *session = context;
    ht_recorder_free_ended(&session->recorder);
    ht_resolver_forget_files(session->resolver);
    return NULL;
}

bool ht_session_save(struct ht_session *session, struct ht_error *error) {
    struct ht_capture *capture = session->recorder.capture;
    struct ht_run *run = ht_capture_run(capture);
    // The figures are saved before the slow part, in case whatever ended the program is about to end us.
    ht_interner_resolve(&session->recorder.interner, false);
    if (session->recorder.interner.open_lookups)
        ht_writer_flush(session->writer, error);

    int64_t symbols_started_ns = ht_now_ns();
    ht_interner_resolve(&session->recorder.interner, true);
    run->symbols_ns = ht_now_ns() - symbols_started_ns;
    run->complete = true;
    struct ht_background task = ht_background_start(give_back_memory, session, capture->rows.count > 1000);
    bool is_appended = ht_writer_flush(session->writer, error);
    size_t ticks = capture->ticks.count - 1, kept_ticks = ht_ticks_worth_keeping(capture);
    if (!session->options->interval_ns && ticks > kept_ticks)
        ht_timeline_thin(capture, kept_ticks, false);
    bool is_saved = ht_writer_rewrite(session->writer, error) || is_appended;
    if (!session->options->output.is_scratch)
        is_saved = ht_rescue_capture(&session->output, session->writer, is_saved, error);
    ht_listener_answer_all(&session->listener, is_saved ? NULL : error);
    if (tell_observer(session, true))
        ht_writer_flush(session->writer, &(struct ht_error){0});
    if (session->writer->is_abridged)
        ht_capture_warn(capture, ht_abridged_warning); // For the summary, which has not read the file.
    ht_background_finish(&task);
    return is_saved;
}

void ht_save_result(struct ht_run_result *result, struct ht_session *session) {
    result->saved = ht_session_save(session, &result->save_error);
    result->path = ht_copy_text(session->output.path);
    result->notice = session->output.notice ? ht_copy_text(session->output.notice) : NULL;
}
