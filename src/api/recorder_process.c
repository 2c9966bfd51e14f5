#include "api/recorder_process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/core/recorder_link.h"
#include "agent/core/recorder_wait.h"
#include "agent/core/system.h"
#include "api/recorder_command.h"

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

enum { STACK_BYTES = 128 << 10 };

struct launch {
    struct ht_recorder_command command;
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
    const struct ht_recorder_command *command = &launch->command;
    launch->failure =
        posix_spawnp(&launch->recorder_pid, command->words[0], NULL, &attributes, command->words, command->environment);
    if (!launch->stays)
        return 0;
    // From here on the program's thread runs again, so nothing may touch its errno.
    if (ht_syscall(SYS_close_range, 0, ~0U, 0))
        for (int fd = 0; fd < 65536; fd++)
            ht_syscall(SYS_close, fd);
    ht_release(launch->is_launching, false);
    ht_syscall(SYS_futex, &launch->is_launching, FUTEX_WAKE, 1);
    ht_syscall(SYS_wait4, -1, NULL, __WALL, NULL);
    return 0;
}

// An orphan would come straight back to such a process, as a child that its wait() does see.
static bool adopts_orphans(void) {
    int is_subreaper = 0;
    ht_syscall(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || ht_agent.pid == 1;
}

// A child that sends no signal when it ends is seen only by a wait that asks for such children.
static int run_launch(struct launch *launch) {
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    launch->stays = adopts_orphans();
    launch->is_launching = true;
    launch->pid_between = clone(start_orphan, launch->stack + sizeof launch->stack, CLONE_VM | CLONE_CHILD_CLEARTID,
                                launch, NULL, NULL, &launch->is_launching);
    while (launch->pid_between > 0 && ht_acquire(launch->is_launching))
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
        // Its end of the socket is still open, so the pid is still its own.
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

static enum heaptide_code fail_to_hear(struct heaptide_error *error) {
    return ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, ETIMEDOUT,
                       "the recorder does not answer: it is stopped, or cannot write the capture");
}

static enum heaptide_code fail_to_start(struct heaptide_error *error, int failure) {
    if (failure == ETIMEDOUT)
        return fail_to_hear(error);
    return ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, failure,
                       "cannot start the heaptide command, which writes the capture: %s", strerror(failure));
}

static enum heaptide_code fail_to_ask(struct heaptide_error *error, int failure) {
    if (failure == ETIMEDOUT)
        return fail_to_hear(error);
    if (failure == ECONNREFUSED)
        return ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, 0, "the recorder has gone, so the capture ends early");
    return ht_api_fail(error, HEAPTIDE_SYSTEM_ERROR, failure, "cannot reach the recorder: %s", strerror(failure));
}

// That of the present recorder, if its child in between stays.
static struct launch *lingering;

enum heaptide_code ht_recorder_process_start(const struct heaptide_options *options, struct ht_settings *settings,
                                             struct heaptide_error *error) {
    struct launch *launch = calloc(1, sizeof *launch);
    if (!launch)
        return fail_to_start(error, ENOMEM);
    ht_recorder_command_init(&launch->command, options, settings);
    launch->output_fd = options && !options->path ? options->fd : -1;
    struct ht_reply reply;
    ssize_t length = 0;
    int failure = launch_and_listen(launch, &reply, &length);
    ht_recorder_command_deinit(&launch->command);

    bool is_whole = length == sizeof reply, has_given_up = !length || (is_whole && reply.has_failed);
    lingering = launch->stays && !has_given_up ? launch : NULL;
    if (!lingering)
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
    memcpy(settings->token, reply.settings.token, sizeof settings->token);
    return outcome_of(&reply, error);
}

enum heaptide_code ht_recorder_process_flush(const struct ht_settings *settings, struct heaptide_error *error) {
    struct ht_reply reply;
    int failure = ht_recorder_ask(settings, HT_REQUEST_FLUSH, &reply);
    return failure ? fail_to_ask(error, failure) : outcome_of(&reply, error);
}

static int dismiss(const struct ht_settings *settings, enum ht_request request, struct ht_reply *reply) {
    int failure = ht_recorder_ask(settings, request, reply);
    reap(lingering, !failure);
    lingering = NULL;
    return failure;
}

enum heaptide_code ht_recorder_process_stop(const struct ht_settings *settings, struct heaptide_error *error) {
    struct ht_reply reply;
    int failure = dismiss(settings, HT_REQUEST_STOP, &reply);
    return failure ? fail_to_ask(error, failure) : outcome_of(&reply, error);
}

void ht_recorder_process_cancel(const struct ht_settings *settings) {
    struct ht_reply reply;
    dismiss(settings, HT_REQUEST_CANCEL, &reply);
}
