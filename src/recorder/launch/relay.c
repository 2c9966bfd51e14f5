#include "recorder/launch/relay.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/proc.h"

// The sentinel is a small process beside the program. It tells whether a signal to the recorder has reached the program
// too, since nothing in a signal says who else was sent it. The sentinel has the signal too if that went to the process
// group, as Ctrl-C does, or to each process in turn, as systemd's SIGTERM does.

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
static bool take_copy(const struct request *request) {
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
            bool has_program_got_it = take_copy(&request) && (getpgid(program) == group || getpgrp() != group);
            send(fd, &has_program_got_it, sizeof has_program_got_it, MSG_NOSIGNAL);
        } else {
            is_watching = request.kind == WATCH_PROGRAM;
        }
    }
}

// Every signal must be blocked, and the inherited descriptors closed.
static void start_sentinel(struct ht_relay *relay) {
    int ends[2], recorder = getpid();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) || ends[1] < 0)
        return;
    // A fork without SIGCHLD, which waiting for the run's own processes does not see.
    int pid = (int)syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
    if (!pid) {
        // Ours are the lowest free descriptors.
        for (int fd = 0; fd < ends[1] + 16; fd++)
            if (fd != ends[1])
                close(fd);
        be_sentinel(ends[1], recorder, relay->program);
    }
    close(ends[1]);
    relay->sentinel_pid = pid;
    relay->sentinel_fd = ends[0];
}

static bool tell(const struct ht_relay *relay, struct request request) {
    return send(relay->sentinel_fd, &request, sizeof request, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof request;
}

// The kernel signals a group's newest members first, so the sentinel has such a signal before the recorder does. A
// service manager begins with the recorder. Real-time signals may come by the thousand, and SIGCONT and the signals
// that stop do no harm twice, so those are not held back.
static bool may_go_to_each_in_turn(const struct signalfd_siginfo *signal) {
    int number = (int)signal->ssi_signo;
    return signal->ssi_code == SI_USER && number < SIGRTMIN && number != SIGCONT && number != SIGTSTP &&
           number != SIGTTIN && number != SIGTTOU;
}

// May wait for a tenth of a second, for a sender that has not come to the others yet.
static bool sentinel_saw_program_get(const struct ht_relay *relay, const struct signalfd_siginfo *signal) {
    // NOLINTBEGIN(clang-analyzer-unix.BlockInCriticalSection): the wait is bounded, and the lock is meant to cover it.
    bool answer = false;
    while (recv(relay->sentinel_fd, &answer, sizeof answer, MSG_DONTWAIT) > 0) // Answers that came too late.
        continue;
    struct request request = {ASK_ABOUT_SIGNAL, (int)signal->ssi_signo, (int)signal->ssi_pid,
                              may_go_to_each_in_turn(signal) ? SENDER_WITHIN_MS : 0};
    if (tell(relay, request) && poll(&(struct pollfd){relay->sentinel_fd, POLLIN}, 1, ANSWER_WITHIN_MS) > 0 &&
        recv(relay->sentinel_fd, &answer, sizeof answer, 0) > 0)
        return answer;
    // NOLINTEND(clang-analyzer-unix.BlockInCriticalSection)
    return signal->ssi_code == SI_KERNEL && signal->ssi_signo != SIGHUP && getpgid(relay->program) == getpgrp();
}

#define LEDGER_VIEW_BYTES (offsetof(struct ht_ledger_header, termination) + sizeof(struct ht_ledger_termination))

bool ht_relay_init(struct ht_relay *relay, struct ht_error *error) {
    *relay =
        (struct ht_relay){.sentinel_pid = -1, .sentinel_fd = -1, .event_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &relay->inherited_mask);
    // If SIGCHLD were ignored, the program's status would be thrown away.
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &relay->inherited_child_action);
    relay->fd = relay->signal_fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    return relay->fd >= 0 || ht_fail_os(error, errno, "cannot watch for signals");
}

static bool has_thread(const struct ht_relay *relay) {
    return relay->fd != relay->signal_fd;
}

void ht_relay_end(struct ht_relay *relay) {
    pthread_mutex_lock(&relay->lock);
    relay->program = 0;
    pthread_mutex_unlock(&relay->lock);
    if (relay->sentinel_pid > 0)
        kill(relay->sentinel_pid, SIGKILL);
}

void ht_relay_deinit(struct ht_relay *relay) {
    ht_relay_end(relay);
    if (has_thread(relay)) {
        ht_store(relay->is_over, true);
        kill(getpid(), SIGCHLD); // Under gVisor, a signal to the thread would not wake its poll.
        pthread_join(relay->thread, NULL);
    }
    ht_close_at(&relay->signal_fd);
    ht_close_at(&relay->event_fd);
    ht_close_at(&relay->sentinel_fd);
    if (relay->sentinel_pid > 0)
        waitpid(relay->sentinel_pid, NULL, __WALL);
    if (relay->ledger)
        munmap(relay->ledger, LEDGER_VIEW_BYTES);
}

void ht_relay_restore(const struct ht_relay *relay) {
    sigaction(SIGCHLD, &relay->inherited_child_action, NULL);
    sigprocmask(SIG_SETMASK, &relay->inherited_mask, NULL);
}

// The view is replaced in one step, so the thread needs no lock, and it outlasts the recorder's own mapping.
void ht_relay_watch_ledger(struct ht_relay *relay, struct ht_ledger_header *ledger) {
    if (relay->ledger)
        (void)mremap(ledger, 0, LEDGER_VIEW_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, relay->ledger);
}

// Whether the same sender's SIGTERM has just reached the program's handler. The sentinel has been waited for by now.
static bool has_program_handled(struct ht_relay *relay, const struct signalfd_siginfo *signal) {
    if (signal->ssi_signo != SIGTERM || !relay->ledger)
        return false;
    // Acquire, with the release of time_ns in the agent's signals.c: `sender` is set.
    int64_t time_ns = ht_acquire(relay->ledger->termination.time_ns);
    int64_t age_ns = ht_minus(ht_now_ns(), time_ns);
    if (time_ns == relay->termination_ns || age_ns < 0 || age_ns > 250 * HT_MILLISECOND ||
        ht_load(relay->ledger->termination.sender) != (int)signal->ssi_pid)
        return false;
    relay->termination_ns = time_ns;
    return true;
}

static void forward(struct ht_relay *relay, const struct signalfd_siginfo *signal) {
    // Our own failed writes raise SIGPIPE and SIGXFSZ.
    int number = (int)signal->ssi_signo, sender = (int)signal->ssi_pid;
    bool is_ours = sender == getpid() || sender == relay->sentinel_pid || (number == SIGCHLD && signal->ssi_code > 0);
    if (is_ours)
        return;
    bool has_sentinel_seen = sentinel_saw_program_get(relay, signal);
    if (has_program_handled(relay, signal) || has_sentinel_seen)
        return;
    if (signal->ssi_code == SI_QUEUE)
        sigqueue(relay->program, number, (union sigval){.sival_ptr = (void *)signal->ssi_ptr});
    else if (sender != relay->program) // What it sends to its parent is not meant for itself.
        kill(relay->program, number);
}

// Returns whether there was one.
static bool take_signal(struct ht_relay *relay) {
    pthread_mutex_lock(&relay->lock);
    struct signalfd_siginfo signal;
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): the descriptor does not block.
    bool has_come = read(relay->signal_fd, &signal, sizeof signal) == sizeof signal;
    if (has_come && relay->program)
        forward(relay, &signal);
    else if (has_come && (signal.ssi_signo == SIGINT || signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGHUP ||
                          signal.ssi_signo == SIGQUIT))
        ht_store(relay->is_asked_to_end, true);
    pthread_mutex_unlock(&relay->lock);
    return has_come;
}

static void *take_signals(void *context) {
    struct ht_relay *relay = context;
    while (!ht_load(relay->is_over))
        if (poll(&(struct pollfd){relay->signal_fd, POLLIN}, 1, -1) > 0 && take_signal(relay))
            eventfd_write(relay->event_fd, 1);
    return NULL;
}

void ht_relay_start(struct ht_relay *relay, int program) {
    relay->program = program;
    start_sentinel(relay);
    void *view = mmap(NULL, LEDGER_VIEW_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    relay->ledger = view == MAP_FAILED ? NULL : view;
    relay->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 * HT_KIB); // The recorder shares the program's `ulimit -v`.
    if (relay->event_fd >= 0 && !pthread_create(&relay->thread, &attributes, take_signals, relay))
        relay->fd = relay->event_fd;
    pthread_attr_destroy(&attributes);
}

bool ht_relay_forward(struct ht_relay *relay) {
    if (has_thread(relay))
        eventfd_read(relay->event_fd, &(eventfd_t){0});
    else
        while (take_signal(relay))
            continue;
    return ht_exchange(relay->is_asked_to_end, false);
}

void ht_relay_stop_like_program(struct ht_relay *relay, int signal_number) {
    // Continuing would wipe the sentinel's copy of a Ctrl-Z that the thread had read and not yet asked about.
    pthread_mutex_lock(&relay->lock);
    tell(relay,
         (struct request){WATCH_PROGRAM}); // Someone may continue the program alone. The sentinel then continues us.
    ht_raise_default(signal_number);
    tell(relay, (struct request){STOP_WATCHING});
    pthread_mutex_unlock(&relay->lock);
}
