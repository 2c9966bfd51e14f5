#include "recorder/launch/run.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/memory.h"
#include "exec/environment.h"
#include "exec/executable.h"
#include "ledger/handshake.h"
#include "recorder/launch/preload.h"
#include "recorder/launch/relay.h"

// The command is started in two steps, because the capture is named after a pid and must exist before anything runs.
struct spawn {
    int pid, fd;
    enum ht_executable executable;
};

// systemd says with these whom its sockets and its watchdog are meant for, and it knows only the recorder.
static void take_over_from_parent(void) {
    static const char *const names[] = {"LISTEN_PID", "WATCHDOG_PID"};
    ht_auto_free char *parent = ht_format("%d", getppid()), *own = ht_format("%d", getpid());
    for (size_t i = 0; i < HT_COUNT(names); i++) {
        const char *value = getenv(names[i]);
        if (value && strcmp(value, parent) == 0)
            setenv(names[i], own, true);
    }
}

// `preload` is NULL for a program that must not have the agent.
__attribute__((noreturn)) static void become_command(int fd, char *const *command, const struct ht_settings *settings,
                                                     const char *preload, const struct ht_relay *relay) {
    char text[HT_SETTINGS_TEXT_BYTES], go;
    ht_settings_format(settings, text);
    take_over_from_parent();
    bool is_ready =
        !preload || (!setenv(HT_SETTINGS_VARIABLE, text, true) && !setenv(HT_PRELOAD_VARIABLE, preload, true));
    if (recv(fd, &go, sizeof go, 0) == sizeof go) {
        ht_relay_restore(relay);
        if (is_ready)
            execvp(command[0], command);
        send(fd, &errno, sizeof errno, MSG_NOSIGNAL);
    }
    _exit(EXIT_FAILURE);
}

// Forks a child that waits. With `is_alone` set it is the only process to be recorded.
static bool spawn_prepare(struct spawn *spawn, char *const *command, struct ht_settings settings, bool is_alone,
                          const struct ht_relay *relay, struct ht_error *error) {
    ht_auto_free char *preload = ht_preload_list(error);
    if (!preload)
        return false;
    enum ht_executable executable = ht_executable_in_path(AT_FDCWD, command[0], getenv("PATH"));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return ht_fail_os(error, errno, "cannot start a process");
    ht_auto_close int ours = ends[0], theirs = ends[1];
    int pid = fork();
    if (pid < 0)
        return ht_fail_os(error, errno, "cannot start a process");
    if (!pid) {
        close(ours);
        settings.only_pid = is_alone ? (uint64_t)getpid() : 0;
        become_command(theirs, command, &settings, ht_must_omit_agent(executable, command, environ) ? NULL : preload,
                       relay);
    }
    *spawn = (struct spawn){pid, ht_take_fd(&ours), executable};
    return true;
}

static void spawn_cancel(struct spawn *spawn) {
    ht_close_at(&spawn->fd);
    kill(spawn->pid, SIGKILL);
    waitpid(spawn->pid, NULL, 0);
}

// Returns 0 once the command runs, or else the errno of exec.
static int spawn_execute(struct spawn *spawn) {
    int failure = 0;
    if (send(spawn->fd, "", 1, MSG_NOSIGNAL) == 1 && recv(spawn->fd, &failure, sizeof failure, MSG_WAITALL) > 0)
        spawn_cancel(spawn);
    ht_close_at(&spawn->fd);
    return failure;
}

struct launch {
    char *const *command;
    const struct ht_viewer *viewer;
    struct ht_run_result *result;
    struct ht_session session;
    struct ht_relay relay;
    struct spawn program;
    int64_t relayed_image_ns;       // Just after the start of the program's image whose ledger the relay has.
    int64_t program_resident_bytes; // The kernel's peak for the program or any child that it waited for.
    bool has_program_ended;
    bool is_out_of_memory; // The session must not be touched.
};

static void stop_like_program(struct launch *launch, int signal_number) {
    const struct ht_viewer *viewer = launch->viewer;
    if (viewer)
        viewer->suspend(viewer->context);
    ht_relay_stop_like_program(&launch->relay, signal_number);
    if (viewer)
        viewer->resume(viewer->context);
}

// Orphans come to us with --wait, and as PID 1. Returns whether any children are left.
static bool reap_children(struct launch *launch) {
    struct ht_session *session = &launch->session;
    int status, pid;
    struct rusage usage;
    while ((pid = wait4(-1, &status, WNOHANG | WUNTRACED, &usage)) > 0) {
        bool is_program = pid == launch->relay.program;
        if (WIFSTOPPED(status)) {
            if (is_program)
                stop_like_program(launch, WSTOPSIG(status));
            continue;
        }
        if (is_program) {
            launch->has_program_ended = true;
            ht_relay_end(&launch->relay);
            launch->result->wait_status = status;
            launch->program_resident_bytes = usage.ru_maxrss * (int64_t)HT_KIB;
        }
        if (launch->is_out_of_memory)
            continue;
        ht_session_admit(session);
        ht_processes_note_reaped(&session->recorder.processes,
                                 (struct ht_reaping){0, pid, status, ht_session_elapsed_ns(session)});
    }
    return pid == 0;
}

static void show_ledger_to_relay(struct launch *launch) {
    ht_each_reader (reader, &launch->session.recorder.readers) {
        if (reader->pid == launch->program.pid && reader->start_ns + 1 > launch->relayed_image_ns) {
            launch->relayed_image_ns = reader->start_ns + 1;
            ht_relay_watch_ledger(&launch->relay, reader->map.memory.header);
        }
    }
}

static bool is_over(void *context, const struct pollfd *signals) {
    struct launch *launch = context;
    if (!launch->is_out_of_memory)
        show_ledger_to_relay(launch);
    if (!signals->revents)
        return false;
    bool gives_up = ht_relay_forward(&launch->relay) && launch->has_program_ended;
    bool has_children = reap_children(launch);
    return launch->has_program_ended && (gives_up || !launch->session.options->wait_for_daemons || !has_children);
}

static struct launch *launch_of(struct ht_session *session) {
    return (struct launch *)((char *)session - offsetof(struct launch, session));
}

static bool is_interrupted(struct ht_session *session) {
    return ht_relay_forward(&launch_of(session)->relay);
}

// Whoever started us waits for the program, and needs its status, whatever has become of the recording.
static void wait_without_recording(struct ht_session *session) {
    struct launch *launch = launch_of(session);
    static const char words[] =
        "heaptide: the recorder ran out of memory; the capture ends here, and the program goes on\n";
    (void)ht_write_all(STDERR_FILENO, words, strlen(words));
    launch->is_out_of_memory = true;
    // The signal of a child's end may have been read already.
    for (struct pollfd signals = {launch->relay.fd, POLLIN, POLLIN}; !is_over(launch, &signals);)
        poll(&signals, 1, -1);
    ht_exit_like(launch->result->wait_status);
}

// A killed program took no last reading of itself, and one without an agent took none at all.
static void take_in_kernel_figures(struct launch *launch) {
    struct ht_recorder *recorder = &launch->session.recorder;
    struct ht_run *run = ht_capture_run(recorder->capture);
    struct ht_process *program = ht_processes_edit(&recorder->processes, run->first_process);
    bool was_recorded = recorder->processes.states.items[run->first_process].image_count;
    if (!was_recorded || program->ending == HT_ENDING_KILLED) {
        run->peak_resident_bytes = ht_max(run->peak_resident_bytes, launch->program_resident_bytes);
        if (recorder->capture->processes.count == 2)
            program->peak_resident_bytes = run->peak_resident_bytes;
    }
    if (!was_recorded)
        ht_unrecorded_warn(&recorder->unrecorded, launch->program.pid, run->command, launch->program_resident_bytes,
                           launch->program.executable);
}

static int start_program(struct launch *launch, struct ht_error *error) {
    if (launch->session.options->wait_for_daemons)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    ht_drop_inherited_fds();
    ht_relay_start(&launch->relay, launch->program.pid);
    int failure = spawn_execute(&launch->program);
    if (!failure)
        return 0;
    const char *name = launch->command[0];
    if (failure == ENOENT && !strchr(name, '/'))
        ht_fail(error, "%s: command not found", name);
    else
        ht_fail_os(error, failure, "cannot run %s", name);
    return failure == ENOENT ? HT_EXIT_NOT_FOUND : HT_EXIT_CANNOT_EXECUTE;
}

static bool begin(struct launch *launch, struct ht_error *error) {
    struct ht_first_process first = {launch->program.pid, getpid()};
    for (char *const *word = launch->command; *word; word++)
        ht_put_bytes(&first.arguments, *word, strlen(*word) + 1);
    bool has_begun = ht_session_begin(&launch->session, &launch->result->capture, &first, error);
    ht_vector_free(&first.arguments);
    launch->session.recorder.unrecorded.newest_pid = launch->session.options->follow_children ? first.pid : 0;
    return has_begun;
}

static void record_to_the_end(struct launch *launch) {
    struct ht_destination *output = &launch->session.output;
    launch->session.after_out_of_memory = wait_without_recording;
    launch->session.is_interrupted = is_interrupted;
    ht_destination_keep(output, &(struct ht_error){0}); // After a failure the capture is rescued at the end.
    if (launch->viewer)
        launch->viewer->begin(launch->viewer->context, output->real_path);
    ht_session_follow(&launch->session,
                      &(struct ht_session_watch){{{launch->relay.fd, POLLIN}, {-1}}, is_over, launch});
    ht_session_end(&launch->session, "; --wait waits for such processes");
    take_in_kernel_figures(launch);
    ht_save_result(launch->result, &launch->session);
}

// What the program writes there would be lost with the file that the capture replaces.
static bool check_is_apart_from_streams(const struct ht_destination *output, struct ht_error *error) {
    struct stat replaced, stream;
    if (!output->temporary || stat(output->real_path, &replaced))
        return true;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (!fstat(fd, &stream) && ht_is_same_file(&stream, &replaced))
            return ht_fail(error, "cannot write the capture to %s: it is the program's standard %s", output->path,
                           fd == STDOUT_FILENO ? "output" : "error");
    return true;
}

static int record(struct launch *launch, struct ht_error *error) {
    struct ht_destination *output = &launch->session.output;
    int status = HT_EXIT_RUN_FAILED;
    bool is_created = ht_destination_create(output, &launch->session.options->output, launch->program.pid, error);
    if (is_created && check_is_apart_from_streams(output, error) && begin(launch, error))
        status = start_program(launch, error);
    else
        spawn_cancel(&launch->program);
    if (!status)
        record_to_the_end(launch);
    else if (is_created)
        ht_destination_discard(output);
    return status;
}

int ht_run(char *const *command, const struct ht_record_options *options, const struct ht_viewer *viewer,
           struct ht_run_result *result, struct ht_error *error) {
    struct launch launch = {command, viewer, result};
    int status = HT_EXIT_RUN_FAILED;
    ht_reserve_standard_fds();
    if (!ht_relay_init(&launch.relay, error))
        return status;
    *result = (struct ht_run_result){0};
    ht_capture_init(&result->capture);
    if (ht_session_init(&launch.session, options, error) &&
        spawn_prepare(&launch.program, command, launch.session.settings, !options->follow_children, &launch.relay,
                      error))
        status = record(&launch, error);
    ht_session_deinit(&launch.session);
    ht_relay_deinit(&launch.relay);
    if (status)
        ht_capture_deinit(&result->capture);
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
