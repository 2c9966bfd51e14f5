#include "recorder/run.h"

#include <errno.h>
#include <math.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "recorder/cgroup.h"
#include "recorder/output.h"
#include "recorder/recorder.h"
#include "recorder/spawn.h"

struct session {
    const struct ht_run_options *options;
    struct ht_run_result *result;
    struct ht_relay relay;
    struct ht_listener listener;
    struct ht_spawn program;
    struct ht_writer *writer;
    struct ht_resolver *resolver;
    struct ht_recorder recorder;
    int64_t oom_kills_before;
    int64_t program_resident_bytes; // The kernel's peak for the program or any child that it waited for.
    bool has_program_ended, has_children;
};

static int64_t elapsed_ns(const struct session *session) {
    return ht_now_ns() - session->recorder.origin_ns;
}

static struct ht_cgroup_memory own_cgroup(void) {
    return ht_cgroup_memory("/proc/self/cgroup", "/sys/fs/cgroup");
}

static void describe_run(struct session *session) {
    const struct ht_run_options *options = session->options;
    struct ht_recorder *recorder = &session->recorder;
    ht_auto_vector ht_buffer words = {0};
    for (char *const *word = options->command; *word; word++)
        ht_put_bytes(&words, *word, strlen(*word) + 1);
    ht_auto_free char *folder = getcwd(NULL, 0);
    struct ht_cgroup_memory cgroup = own_cgroup();
    session->oom_kills_before = cgroup.oom_kills;

    struct ht_run *run = ht_capture_run(recorder->capture);
    *run = (struct ht_run){.level = options->level,
                           .sample_bytes = (int64_t)options->sample_bytes,
                           .track_above_bytes = (int64_t)options->track_above_bytes,
                           .start_unix_ns = ht_clock_ns(CLOCK_REALTIME),
                           .cgroup_limit_bytes = cgroup.limit_bytes,
                           .cgroup_oom_kills = -1};
    run->command = ht_catalog_command(&recorder->catalog, (const char *)words.items, words.count);
    run->folder = ht_catalog_string(&recorder->catalog, folder ? folder : "");
    run->first_process = ht_processes_add(&recorder->processes, session->program.pid, getpid(), 0);
    ht_processes_edit(&recorder->processes, run->first_process)->command = run->command;
    recorder->strays.newest_pid = options->follow_children ? session->program.pid : 0;
}

static void admit_arrivals(struct session *session) {
    ht_auto_vector ht_arrivals arrivals = {0};
    ht_listener_receive(&session->listener, &arrivals);
    ht_vector_each (arrival, &arrivals)
        ht_recorder_admit(&session->recorder, arrival, elapsed_ns(session));
}

// Orphans come to us with --wait, and as PID 1.
static void reap_children(struct session *session) {
    int status, pid;
    struct rusage usage;
    while ((pid = wait4(-1, &status, WNOHANG | WUNTRACED, &usage)) > 0) {
        bool is_program = pid == session->relay.program;
        if (WIFSTOPPED(status)) {
            if (is_program)
                ht_relay_stop_like_program(&session->relay, WSTOPSIG(status));
            continue;
        }
        admit_arrivals(session);
        ht_processes_note_reaped(&session->recorder.processes, 0, pid, status, elapsed_ns(session));
        if (is_program) {
            session->has_program_ended = true;
            session->relay.program = 0;
            session->result->wait_status = status;
            session->program_resident_bytes = usage.ru_maxrss * (int64_t)HT_KIB;
        }
    }
    session->has_children = pid == 0;
}

// Returns how long to rest. Ticks grow apart as a run goes on, and never take more than a few percent of a core.
static int64_t tick(struct session *session) {
    const int64_t finest_ns = 10 * HT_MILLISECOND, started_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct ht_error ignored; // The capture goes on in memory, and is written again at the end.
    ht_recorder_tick(&session->recorder, elapsed_ns(session));
    ht_writer_flush(session->writer, &ignored);
    int64_t cost_ns = ht_clock_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns;
    int64_t aged_ns = ht_min(elapsed_ns(session) / 500, HT_SECOND);
    int64_t wanted_ns = session->options->interval_ns ? session->options->interval_ns : ht_max(finest_ns, aged_ns);
    int64_t affordable_ns = ht_min(20 * cost_ns, ht_max(HT_SECOND, 4 * cost_ns));
    return ht_max(wanted_ns - cost_ns, affordable_ns);
}

static void follow(struct session *session) {
    // The ledgers of processes that have gone are let go only at a tick.
    enum { MOST_NEW_LEDGERS = 200 };
    ht_auto_vector ht_pollfds fds = {0};
    int64_t due_ns =
        ht_min(session->options->interval_ns ? session->options->interval_ns : HT_SECOND, 10 * HT_MILLISECOND);
    for (size_t ledgers_at_tick = 0;;) {
        fds.count = 0;
        ht_vector_push(&fds, (struct pollfd){session->relay.fd, POLLIN});
        ht_listener_watch(&session->listener, &fds);
        int64_t left_ns = due_ns - elapsed_ns(session), wait_ns = ht_max(left_ns, 0);
        ppoll(fds.items, fds.count, &(struct timespec){wait_ns / HT_SECOND, wait_ns % HT_SECOND}, NULL);
        admit_arrivals(session);
        if (fds.items[0].revents) {
            bool gives_up = ht_relay_forward(&session->relay) && session->has_program_ended;
            reap_children(session);
            if (session->has_program_ended &&
                (gives_up || !session->options->wait_for_daemons || !session->has_children))
                return;
        }
        if (elapsed_ns(session) >= due_ns || session->recorder.followers.count > ledgers_at_tick + MOST_NEW_LEDGERS) {
            int64_t rest_ns = tick(session);
            due_ns = elapsed_ns(session) + rest_ns;
            ledgers_at_tick = session->recorder.followers.count;
        }
    }
}

// Helpers such as multiprocessing's resource tracker end just after their parent.
static void wait_for_helpers(const struct ht_recorder *recorder) {
    int naps = 0;
    ht_vector_each (follower, &recorder->followers)
        while (!ht_ledger_map_is_abandoned(&(*follower)->map, (*follower)->pid) && naps++ < 100)
            nanosleep(&(struct timespec){.tv_nsec = HT_MILLISECOND}, NULL);
}

static void warn_of_survivors(struct ht_recorder *recorder) {
    size_t survivors = recorder->followers.count;
    if (survivors == 1)
        ht_catalog_warn(&recorder->catalog, "process %d was still running at the end; --wait records it to its end",
                        recorder->followers.items[0]->pid);
    else if (survivors)
        ht_catalog_warn(&recorder->catalog,
                        "%zu processes were still running at the end; --wait records them to theirs", survivors);
}

// A killed program took no last reading of itself, and one without an agent took none at all.
static void take_in_kernel_figures(struct session *session) {
    struct ht_recorder *recorder = &session->recorder;
    struct ht_run *run = ht_capture_run(recorder->capture);
    struct ht_process *program = ht_processes_edit(&recorder->processes, run->first_process);
    bool was_recorded = recorder->processes.states.items[run->first_process].image_count;
    if (!was_recorded || program->ending == HT_ENDING_KILLED) {
        run->peak_resident_bytes = ht_max(run->peak_resident_bytes, session->program_resident_bytes);
        if (recorder->capture->processes.count == 2)
            program->peak_resident_bytes = run->peak_resident_bytes;
    }
    if (!was_recorded)
        ht_strays_warn(&recorder->strays, session->program.pid, run->command, session->program_resident_bytes);
    struct ht_cgroup_memory cgroup = own_cgroup();
    run->cgroup_limit_bytes = cgroup.limit_bytes;
    if (cgroup.oom_kills >= 0 && session->oom_kills_before >= 0)
        run->cgroup_oom_kills = cgroup.oom_kills - session->oom_kills_before;
}

// About as many ticks as a chart has room for, and half as many again for each tenfold of the run's length.
static size_t ticks_to_keep(int64_t duration_ns) {
    return (size_t)(200 * pow(1.5, log10(ht_max(ht_seconds(duration_ns) / 10, 1))));
}

static void finish(struct session *session) {
    struct ht_run_result *result = session->result;
    struct ht_run *run = ht_capture_run(&result->capture);
    admit_arrivals(session);
    int64_t end_ns = elapsed_ns(session);
    ht_listener_deinit(&session->listener);
    wait_for_helpers(&session->recorder);
    ht_recorder_finish(&session->recorder, end_ns);
    take_in_kernel_figures(session);
    // The figures are saved before the slow part, in case whatever ended the program is about to end us.
    if (session->recorder.catalog.questions.count)
        ht_writer_flush(session->writer, &result->save_error);

    int64_t symbols_started_ns = ht_now_ns();
    ht_catalog_resolve(&session->recorder.catalog, true);
    run->symbols_ns = ht_now_ns() - symbols_started_ns;
    warn_of_survivors(&session->recorder);
    run->complete = true;
    bool is_appended = ht_writer_flush(session->writer, &result->save_error);
    size_t ticks = result->capture.ticks.count - 1, kept_ticks = ticks_to_keep(run->duration_ns);
    if (!session->options->interval_ns && ticks > kept_ticks)
        ht_timeline_thin(&result->capture, kept_ticks);
    result->saved =
        ((ticks > 1 || !is_appended) && ht_writer_rewrite(session->writer, &result->save_error)) || is_appended;
}

static void allow_many_ledgers(void) {
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int execute(struct session *session, struct ht_output *output, struct ht_error *error) {
    if (!ht_writer_flush(session->writer, error)) {
        ht_spawn_cancel(&session->program);
        return HT_EXIT_RUN_FAILED;
    }
    if (session->options->wait_for_daemons)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    allow_many_ledgers();
    ht_drop_inherited_fds();
    ht_relay_start(&session->relay, session->program.pid);
    int failure = ht_spawn_execute(&session->program);
    if (failure) {
        const char *name = session->options->command[0];
        if (failure == ENOENT && !strchr(name, '/'))
            ht_fail(error, "%s: command not found", name);
        else
            ht_fail_os(error, failure, "cannot run %s", name);
        return failure == ENOENT ? HT_EXIT_NOT_FOUND : HT_EXIT_CANNOT_EXECUTE;
    }
    struct ht_error keep_error;
    bool is_kept = ht_output_keep(output, &keep_error);
    follow(session);
    finish(session);
    if (!is_kept) {
        session->result->saved = false;
        session->result->save_error = keep_error;
    }
    return 0;
}

static int record(struct session *session, struct ht_error *error) {
    const struct ht_run_options *options = session->options;
    struct ht_run_result *result = session->result;
    struct ht_output output;
    int status = HT_EXIT_RUN_FAILED;
    if (ht_output_create(&output, options->output, options->name, session->program.pid, options->overwrite, error)) {
        *result = (struct ht_run_result){.path = ht_copy_text(output.path)};
        ht_capture_init(&result->capture);
        session->writer = ht_writer_create(&result->capture, output.fd, output.real_path, options->max_capture_bytes);
        session->resolver = ht_resolver_create(options->store_source);
        ht_recorder_init(&session->recorder, &result->capture, session->writer, session->resolver, ht_now_ns());
        describe_run(session);
        status = execute(session, &output, error);
        ht_recorder_deinit(&session->recorder);
        ht_resolver_destroy(session->resolver);
        ht_writer_destroy(session->writer);
        if (status) {
            ht_output_discard(&output);
            ht_capture_deinit(&result->capture);
            free(result->path);
        }
    } else {
        ht_spawn_cancel(&session->program);
    }
    ht_output_deinit(&output);
    return status;
}

int ht_run(const struct ht_run_options *options, struct ht_run_result *result, struct ht_error *error) {
    struct session session = {.options = options, .result = result, .listener.fd = -1};
    struct ht_settings settings = {.level = options->level,
                                   .sample_bytes = options->sample_bytes,
                                   .track_above_bytes = options->track_above_bytes,
                                   .seed = options->seed,
                                   .native_frames = options->native_frames,
                                   .depth = options->depth,
                                   .max_ledger_bytes = options->max_ledger_bytes};
    int status = HT_EXIT_RUN_FAILED;
    ht_reserve_standard_fds();
    if (ht_relay_init(&session.relay, error) && ht_listener_init(&session.listener, &settings, error) &&
        ht_spawn_prepare(&session.program, options->command, settings, !options->follow_children, &session.relay,
                         error))
        status = record(&session, error);
    ht_listener_deinit(&session.listener);
    ht_relay_deinit(&session.relay);
    return status;
}

void ht_exit_like(int wait_status) {
    if (!WIFSIGNALED(wait_status))
        exit(WEXITSTATUS(wait_status));
    // A core of ours would overwrite the program's. PID 1 cannot signal itself, and ends as a shell would report it.
    prctl(PR_SET_DUMPABLE, 0);
    ht_raise_default(WTERMSIG(wait_status));
    exit(128 + WTERMSIG(wait_status));
}
