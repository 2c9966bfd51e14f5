#include "recorder/launch/sentinel.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/proc.h"
#include "base/signals.h"

enum { WATCH_EVERY_MS = 50, FOLLOW_EVERY_MS = 250, SENDER_WITHIN_MS = 100, ANSWER_WITHIN_MS = 600 };

struct request {
    enum { STOP_WATCHING, WATCH_PROGRAM, ASK_ABOUT_SIGNAL } kind;
    int number, sender, timeout_ms;
};

static bool is_stopped(int pid) {
    char state = ht_proc_state(pid);
    return state == 'T' || state == 't';
}

// The sentinel is in the recorder's group only while the program is, so that it gets the signals that the program does.
static void follow_program(int program, int group) {
    bool is_program_in_group = getpgid(program) == group;
    if (is_program_in_group == (getpgrp() == group) || setpgid(0, is_program_in_group ? group : 0))
        return;
    sigset_t all;
    sigfillset(&all);
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        continue;
}

// A signal from another sender is an old one, which the recorder never had.
static bool take_signal(const struct request *request) {
    sigset_t asked = ht_only_signal(request->number);
    struct timespec timeout = {.tv_nsec = request->timeout_ms * HT_MILLISECOND};
    siginfo_t info;
    return sigtimedwait(&asked, &info, &timeout) > 0 &&
           (info.si_pid == request->sender || sigtimedwait(&asked, NULL, &timeout) > 0);
}

__attribute__((noreturn)) static void be_sentinel(int fd, int recorder, int program) {
    prctl(PR_SET_NAME, "signal-witness"); // So that `pkill heaptide` means the recorder alone.
    const int group = getpgrp();
    for (bool is_watching = false;;) {
        struct request request;
        if (!poll(&(struct pollfd){fd, POLLIN}, 1, is_watching ? WATCH_EVERY_MS : FOLLOW_EVERY_MS)) {
            follow_program(program, group);
            if (is_watching && !is_stopped(program))
                kill(recorder, SIGCONT);
        } else if (recv(fd, &request, sizeof request, 0) != sizeof request) {
            _exit(0);
        } else if (request.kind == ASK_ABOUT_SIGNAL) {
            bool has_program_got_it = take_signal(&request) && (getpgid(program) == group || getpgrp() != group);
            send(fd, &has_program_got_it, sizeof has_program_got_it, MSG_NOSIGNAL);
        } else {
            is_watching = request.kind == WATCH_PROGRAM;
        }
    }
}

struct ht_sentinel ht_sentinel_start(int program) {
    int ends[2], recorder = getpid();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) || ends[1] < 0)
        return (struct ht_sentinel){-1, -1};
    // A fork without SIGCHLD, which waiting for the run's own processes does not see.
    int pid = (int)syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
    if (!pid) {
        // Ours are the lowest free descriptors.
        for (int fd = 0; fd < ends[1] + 16; fd++)
            if (fd != ends[1])
                close(fd);
        be_sentinel(ends[1], recorder, program);
    }
    close(ends[1]);
    return (struct ht_sentinel){pid, ends[0]};
}

void ht_sentinel_end(const struct ht_sentinel *sentinel) {
    if (sentinel->pid > 0)
        kill(sentinel->pid, SIGKILL);
}

void ht_sentinel_deinit(struct ht_sentinel *sentinel) {
    ht_sentinel_end(sentinel);
    ht_close_at(&sentinel->fd);
    if (sentinel->pid > 0)
        waitpid(sentinel->pid, NULL, __WALL);
}

static bool tell(const struct ht_sentinel *sentinel, struct request request) {
    return send(sentinel->fd, &request, sizeof request, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof request;
}

// The kernel signals a group's newest members first, so the sentinel has such a signal before the recorder does. A
// service manager begins with the recorder. Real-time signals may come by the thousand, and SIGCONT and the signals
// that stop do no harm twice, so those are not held back.
static bool may_go_to_each_in_turn(const struct signalfd_siginfo *signal) {
    int number = (int)signal->ssi_signo;
    return signal->ssi_code == SI_USER && number < SIGRTMIN && number != SIGCONT && number != SIGTSTP &&
           number != SIGTTIN && number != SIGTTOU;
}

bool ht_sentinel_saw_program_get(const struct ht_sentinel *sentinel, int program,
                                 const struct signalfd_siginfo *signal) {
    bool answer = false;
    while (recv(sentinel->fd, &answer, sizeof answer, MSG_DONTWAIT) > 0) // Answers that came too late.
        continue;
    struct request request = {ASK_ABOUT_SIGNAL, (int)signal->ssi_signo, (int)signal->ssi_pid,
                              may_go_to_each_in_turn(signal) ? SENDER_WITHIN_MS : 0};
    if (tell(sentinel, request) && poll(&(struct pollfd){sentinel->fd, POLLIN}, 1, ANSWER_WITHIN_MS) > 0 &&
        recv(sentinel->fd, &answer, sizeof answer, 0) > 0)
        return answer;
    return signal->ssi_code == SI_KERNEL && signal->ssi_signo != SIGHUP && getpgid(program) == getpgrp();
}

void ht_sentinel_watch_program(const struct ht_sentinel *sentinel, bool watches) {
    tell(sentinel, (struct request){watches ? WATCH_PROGRAM : STOP_WATCHING});
}
