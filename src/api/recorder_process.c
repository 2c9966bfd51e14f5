#include "api/recorder_process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/core/recorder_link.h"
#include "agent/core/system.h"
#include "agent/loader/next.h"
#include "agent/snapshot/clone.h"
#include "base/clock.h"
#include "base/text.h"
#include "exec/environment.h"

enum { MOST_WORDS = 24, STACK_BYTES = 128 << 10 };

// The command line and the environment of `heaptide serve`.
struct command {
    char *words[MOST_WORDS + 1];
    size_t word_count;
    char **environment; // NULL if there was no memory.

    // What the words point into, apart from the options' path.
    char *program, texts[MOST_WORDS][40];
};

static void add_word(struct command *command, const char *word) {
    command->words[command->word_count++] = (char *)word;
}

static void add_flag(struct command *command, const char *flag, bool is_wanted) {
    if (is_wanted)
        add_word(command, flag);
}

// Adds nothing for 0, which means the default.
static void add_number(struct command *command, const char *flag, uint64_t number, const char *unit) {
    char *text = command->texts[command->word_count];
    (void)snprintf(text, sizeof *command->texts, "%s=%" PRIu64 "%s", flag, number, unit);
    add_flag(command, text, number);
}

// Only the options that the recorder itself needs. The agent keeps the others, and passes them on to children.
static void add_options(struct command *command, const struct heaptide_options *options) {
    add_word(command, options->path ? "-o" : "--to-fd");
    if (options->path)
        add_word(command, options->path);
    add_flag(command, "-f", options->overwrite);
    add_flag(command, "--no-source", options->no_source);
    add_flag(command, "--events", options->events);
    add_flag(command, "--no-children", options->children == HEAPTIDE_OFF);
    add_number(command, "--interval", options->interval_ns / HT_MICROSECOND, "us");
    add_number(command, "--max-size", options->max_capture_bytes, "");
}

// The settings that a capture records.
static void add_settings(struct command *command, const struct ht_settings *settings) {
    static const char *const levels[] = {
        [HT_LEVEL_SAMPLE] = "--level=sample", [HT_LEVEL_EXACT] = "--level=exact", [HT_LEVEL_COUNT] = "--level=count"};
    add_word(command, levels[settings->level]);
    add_number(command, "--sample-bytes", settings->sample_bytes, "");
    add_number(command, "--track-above", settings->track_above_bytes, "");
    add_number(command, "--cpu-rate", settings->cpu_rate, "");
    add_flag(command, "--objects", settings->takes_snapshots);
    add_flag(command, "--wall", settings->samples_waits);
    add_flag(command, "--no-memory", settings->skips_memory);
}

static char **environment_for_recorder(bool keeps_options) {
    size_t count = ht_entry_count(environ), kept = 0;
    char **environment = (char **)calloc(count + 1, sizeof *environment);
    for (size_t i = 0; environment && i < count; i++)
        if (!ht_starts_with(environ[i], "LD_PRELOAD=") && (keeps_options || !ht_starts_with(environ[i], "HEAPTIDE_")))
            environment[kept++] = environ[i];
    return environment;
}

static void make_command(struct command *command, const struct heaptide_options *options,
                         const struct ht_settings *settings) {
    *command = (struct command){.environment = environment_for_recorder(!options),
                                .program = ht_path_beside_library("../bin/heaptide")};
    add_word(command, command->program && !access(command->program, X_OK) ? command->program : "heaptide");
    add_word(command, "serve");
    add_number(command, "--for", (uint64_t)ht_agent.pid, "");
    if (options) {
        add_options(command, options);
        add_settings(command, settings);
    }
}

struct launch {
    struct command command;
    int reply_fd, output_fd;
    int failure;
    bool stays;            // The child in between stays, as the recorder's parent.
    uint32_t is_launching; // The kernel clears it too, if that child dies.
    int pid_between, recorder_pid;
    _Alignas(16) char stack[STACK_BYTES];
};

// Runs in a child that shares our memory while we wait, and that has a copy of our descriptors.
static int start_orphan(void *context) {
    struct launch *launch = context;
    long reply = ht_syscall(SYS_fcntl, launch->reply_fd, F_DUPFD_CLOEXEC, HT_SERVE_OUTPUT_FD + 1);
    long output = ht_syscall(SYS_fcntl, launch->output_fd, F_DUPFD_CLOEXEC, HT_SERVE_OUTPUT_FD + 1);
    for (int fd = 0; fd <= HT_SERVE_OUTPUT_FD; fd++)
        ht_syscall(SYS_close, fd);
    for (int fd = 0; fd < HT_SERVE_REPLY_FD; fd++)
        ht_syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
    ht_syscall(SYS_dup3, reply, HT_SERVE_REPLY_FD, 0);
    ht_syscall(SYS_dup3, output, HT_SERVE_OUTPUT_FD, 0);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    const struct command *command = &launch->command;
    // Not by way of the hook, which would have a recording that is under way follow this recorder.
    launch->failure = HT_NEXT(posix_spawnp)(&launch->recorder_pid, command->words[0], NULL, &attributes, command->words,
                                            command->environment);
    if (!launch->stays)
        return 0;
    // From here on the program's thread runs again, so nothing may touch its errno.
    ht_close_all_descriptors(0);
    ht_release(launch->is_launching, false); // With the acquire in run_launch: `failure` is stored.
    ht_syscall(SYS_futex, &launch->is_launching, FUTEX_WAKE, 1);
    ht_syscall(SYS_wait4, -1, NULL, __WALL, NULL);
    return 0;
}

// A child that sends no signal when it ends is seen only by a wait that asks for such children.
static int run_launch(struct launch *launch) {
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    launch->stays = ht_adopts_orphans();
    launch->is_launching = true;
    launch->pid_between = clone(start_orphan, launch->stack + sizeof launch->stack, CLONE_VM | CLONE_CHILD_CLEARTID,
                                launch, NULL, NULL, &launch->is_launching);
    while (launch->pid_between > 0 && ht_acquire(launch->is_launching)) // With the release in start_orphan.
        ht_syscall(SYS_futex, &launch->is_launching, FUTEX_WAIT, true, NULL);
    int failure = launch->pid_between < 0 ? errno : launch->failure;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return failure;
}

// A child in between that stays lives as long as the recorder, which may be waiting for this process to end. So unless
// it `is_ending`, it is not waited for, and keeps its stack if it is still there.
static void reap(struct launch *launch, bool is_ending) {
    long result = -ECHILD;
    if (launch && launch->pid_between > 0)
        do
            result =
                ht_syscall(SYS_wait4, launch->pid_between, NULL, (unsigned)__WCLONE | (is_ending ? 0 : WNOHANG), NULL);
        while (result == -EINTR);
    if (result)
        free(launch);
}

// Returns an errno, or 0 and the length of the recorder's first message.
static int launch_and_listen(struct launch *launch, struct ht_reply *reply, ssize_t *length) {
    int ends[2];
    if (!launch->command.environment)
        return ENOMEM;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return errno;
    launch->reply_fd = ends[1];
    int failure = run_launch(launch);
    close(ends[1]);
    if (!failure && !ht_recorder_await(ends[0], launch->recorder_pid)) {
        // The recorder's end of the socket is still open, so the pid is still its own.
        if (launch->recorder_pid > 0)
            kill(launch->recorder_pid, SIGKILL);
        failure = ETIMEDOUT;
    }
    if (!failure)
        *length = recv(ends[0], reply, sizeof *reply, MSG_DONTWAIT);
    close(ends[0]);
    return failure;
}

static enum heaptide_code outcome_of(const struct ht_reply *reply, struct heaptide_error *error) {
    if (!reply->has_failed)
        return HEAPTIDE_OK;
    return ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, reply->os_errno, "%.*s", (int)sizeof reply->message,
                       reply->message);
}

static enum heaptide_code fail_on_timeout(struct heaptide_error *error) {
    return ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, ETIMEDOUT,
                       "the recorder does not answer: it is stopped, or cannot write the capture");
}

static enum heaptide_code fail_to_start(struct heaptide_error *error, int failure) {
    if (failure == ETIMEDOUT)
        return fail_on_timeout(error);
    return ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, failure,
                       "cannot start the heaptide command, which writes the capture: %s", strerror(failure));
}

// The launch of the present recorder, if its child in between stays.
static struct launch *lingering;

static enum heaptide_code start(const struct heaptide_options *options, struct ht_settings *settings,
                                struct launch **stayer, struct heaptide_error *error) {
    struct launch *launch = calloc(1, sizeof *launch);
    if (!launch)
        return fail_to_start(error, ENOMEM);
    make_command(&launch->command, options, settings);
    launch->output_fd = options && !options->path ? options->fd : -1;
    struct ht_reply reply;
    ssize_t length = 0;
    int failure = launch_and_listen(launch, &reply, &length);
    free(launch->command.program);
    free((void *)launch->command.environment);

    bool is_whole = length == sizeof reply, has_given_up = !length || (is_whole && reply.has_failed);
    *stayer = launch->stays && !has_given_up ? launch : NULL;
    if (!*stayer)
        reap(launch, failure != ETIMEDOUT);
    if (failure)
        return fail_to_start(error, failure);
    if (!is_whole || (!reply.has_failed && reply.settings.version != HT_LEDGER_VERSION))
        return ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, 0,
                           "the heaptide command did not start, or is of another version");
    if (!options)
        *settings = reply.settings;
    settings->socket_id = reply.settings.socket_id;
    settings->recorder_uid = reply.settings.recorder_uid;
    settings->known_filters = reply.settings.known_filters;
    memcpy(settings->token, reply.settings.token, sizeof settings->token);
    return outcome_of(&reply, error);
}

static enum heaptide_code ask(const struct ht_settings *settings, enum ht_request request, struct launch **stayer,
                              struct heaptide_error *error) {
    struct ht_reply reply;
    int failure = ht_recorder_ask(settings, request, &reply);
    if (request != HT_REQUEST_FLUSH) {
        reap(*stayer, !failure);
        *stayer = NULL;
    }
    if (failure == ETIMEDOUT)
        return fail_on_timeout(error);
    if (failure == ECONNREFUSED)
        return ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, 0, "the recorder has gone, so the capture ends early");
    if (failure)
        return ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, failure, "cannot reach the recorder: %s", strerror(failure));
    return outcome_of(&reply, error);
}

enum heaptide_code ht_recorder_process_start(const struct heaptide_options *options, struct ht_settings *settings,
                                             struct heaptide_error *error) {
    return start(options, settings, &lingering, error);
}

enum heaptide_code ht_recorder_process_ask(const struct ht_settings *settings, enum ht_request request,
                                           struct heaptide_error *error) {
    return ask(settings, request, &lingering, error);
}

enum heaptide_code ht_recorder_process_with(const struct heaptide_options *options, struct ht_settings *settings,
                                            enum heaptide_code use(const struct ht_settings *, struct heaptide_error *),
                                            struct heaptide_error *error) {
    struct launch *stayer = NULL;
    enum heaptide_code code = start(options, settings, &stayer, error);
    if (code)
        return code;
    code = use(settings, error);
    if (!code)
        return ask(settings, HT_REQUEST_STOP, &stayer, error);
    ask(settings, HT_REQUEST_CANCEL, &stayer, NULL);
    return code;
}
