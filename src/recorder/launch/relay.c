#include "recorder/launch/relay.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"

#define LEDGER_VIEW_BYTES (offsetof(struct ht_ledger_header, termination) + sizeof(struct ht_ledger_termination))

bool ht_relay_init(struct ht_relay *relay, struct ht_error *error) {
    *relay = (struct ht_relay){.sentinel = {-1, -1}, .event_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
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
    ht_sentinel_end(&relay->sentinel);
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
    ht_sentinel_deinit(&relay->sentinel);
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
    // Acquire, with the release in the agent's handle.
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
    bool is_ours = sender == getpid() || sender == relay->sentinel.pid || (number == SIGCHLD && signal->ssi_code > 0);
    if (is_ours)
        return;
    bool has_sentinel_seen = ht_sentinel_saw_program_get(&relay->sentinel, relay->program, signal);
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
    relay->sentinel = ht_sentinel_start(program);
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

void ht_relay_stop_like_program(const struct ht_relay *relay, int signal_number) {
    // Continuing would wipe the sentinel's copy of a Ctrl-Z that the thread had read and not yet asked about.
    pthread_mutex_t *lock = (pthread_mutex_t *)&relay->lock;
    pthread_mutex_lock(lock);
    ht_sentinel_watch_program(&relay->sentinel, true);
    ht_raise_default(signal_number);
    ht_sentinel_watch_program(&relay->sentinel, false);
    pthread_mutex_unlock(lock);
}
