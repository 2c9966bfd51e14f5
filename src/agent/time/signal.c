#include "agent/time/signal.h"

#include <signal.h>

#include "agent/core/state.h"
#include "agent/core/system.h"
#include "agent/time/thread_clock.h"
#include "base/clock.h"

enum { CANCEL_SIGNAL = 32, SETXID_SIGNAL = 33, HAS_RESTORER = 0x04000000 };

#define WATCH_PATIENCE_NS (50 * HT_MILLISECOND)

typedef void handler(int number, siginfo_t *info, void *context);

struct kernel_action {
    handler *handle;
    unsigned long flags;
    void (*restore)(void);
    uint64_t mask;
};

HT_DEFINE_SIGNAL_RETURN(ht_signal_return);

static void (*on_timer)(uint32_t tag, const ucontext_t *context);
static handler *displaced[2]; // For each of the two signals.

// glibc also makes threads for itself, unseen by any hook. So while it has yet to install its handler, a slow timer
// with its other signal watches for that. The id is plus 1, and is meant only in the process that made it.
static int watch_timer, watching_pid;
static int64_t watch_period_ns;

static struct timespec timespec_of(int64_t ns) {
    return (struct timespec){ns / HT_SECOND, ns % HT_SECOND};
}

// Each sample does this, so the watch fires only when samples stay away. Two signals on one tick would stack two of
// the kernel's frames, which a sigaltstack of the usual 8 KiB has no room for.
static void put_off_watch(void) {
    int timer = ht_load(watch_timer);
    struct timespec period = timespec_of(watch_period_ns);
    if (timer && watching_pid == ht_agent.pid)
        ht_syscall(SYS_timer_settime, timer - 1, 0, &((struct itimerspec){period, period}), NULL);
}

static bool is_function(handler *handle) {
    return (uintptr_t)handle > (uintptr_t)SIG_IGN;
}

static void pass_on(int number, siginfo_t *info, void *context) {
    handler *handle = ht_acquire(displaced[number - CANCEL_SIGNAL]);
    if (is_function(handle)) {
        handle(number, info, context);
    } else if (!handle) {
        ht_syscall(SYS_rt_sigaction, number, &(struct kernel_action){0}, NULL, sizeof(uint64_t));
        ht_syscall(SYS_tgkill, ht_syscall(SYS_getpid), ht_own_tid(), number);
    }
}

static void on_signal(int number, siginfo_t *info, void *context) {
    if (info->si_code != SI_TIMER) {
        pass_on(number, info, context);
        return;
    }
    if (ht_load(ht_is_sandboxed))
        return;
    // Not by the action's mask: a SIGPROF that falls on the same tick would then go to another thread, and wake it.
    // Returning restores the mask.
    ht_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){UINT64_MAX}, NULL, sizeof(uint64_t));
    if (number == SETXID_SIGNAL) {
        put_off_watch();
        on_timer((uint32_t)info->si_value.sival_int, context);
    } else {
        ht_time_signal_reclaim();
    }
}

static handler *handler_of(int number) {
    struct kernel_action action = {0};
    ht_syscall(SYS_rt_sigaction, number, NULL, &action, sizeof action.mask);
    return action.handle;
}

static void take(int number) {
    // Without SA_NODEFER, a handler of the program's that came first and left by longjmp would leave the signal
    // blocked.
    const struct kernel_action ours = {on_signal, SA_SIGINFO | SA_RESTART | SA_ONSTACK | SA_NODEFER | HAS_RESTORER,
                                       ht_signal_return};
    struct kernel_action old = {handler_of(number)};
    if (old.handle == on_signal)
        return;
    ht_release(displaced[number - CANCEL_SIGNAL], old.handle);
    if (!ht_syscall(SYS_rt_sigaction, number, &ours, &old, sizeof old.mask) && old.handle != on_signal)
        ht_release(displaced[number - CANCEL_SIGNAL], old.handle);
}

static int start_timer(int number, int tid, clockid_t clock, uint32_t tag, int64_t first_ns, int64_t period_ns) {
    struct sigevent event = {.sigev_value.sival_int = (int)tag, .sigev_signo = number, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = tid;
    struct itimerspec times = {timespec_of(period_ns), timespec_of(first_ns)};
    int id = -1;
    if (ht_syscall(SYS_timer_create, clock, &event, &id))
        return -1;
    ht_syscall(SYS_timer_settime, id, 0, &times, NULL);
    return id;
}

int ht_time_signal_timer(int tid, uint32_t tag, int64_t period_ns) {
    // The first comes early, so that short threads get a sample too.
    return start_timer(SETXID_SIGNAL, tid, ht_thread_clock(tid), tag, HT_MILLISECOND, period_ns);
}

void ht_time_signal_stop(void) {
    int timer = ht_exchange(watch_timer, 0);
    if (timer && watching_pid == ht_agent.pid)
        ht_syscall(SYS_timer_delete, timer - 1);
}

void ht_time_signal_postpone(int timer) {
    struct itimerspec times = {0};
    ht_syscall(SYS_timer_gettime, timer, &times);
    times.it_value = (struct timespec){.tv_nsec = 10 * HT_MILLISECOND};
    ht_syscall(SYS_timer_settime, timer, 0, &times, NULL);
}

void ht_time_signal_drop_pending(void) {
    if (!on_timer)
        return;
    put_off_watch();
    const uint64_t both = (uint64_t)3 << (CANCEL_SIGNAL - 1);
    siginfo_t info = {0};
    long number;
    do
        number = ht_syscall(SYS_rt_sigtimedwait, &both, &info, &(struct timespec){0}, sizeof both);
    while (number > 0 && info.si_code == SI_TIMER);
    if (number > 0) // It is glibc's, and so goes back.
        ht_syscall(SYS_rt_tgsigqueueinfo, ht_syscall(SYS_getpid), ht_own_tid(), number, &info);
}

void ht_time_signal_reclaim(void) {
    take(SETXID_SIGNAL);
    if (is_function(ht_acquire(displaced[SETXID_SIGNAL - CANCEL_SIGNAL])))
        ht_time_signal_stop();
}

void ht_time_signal_start(void handle_timer(uint32_t tag, const ucontext_t *context), int64_t period_ns) {
    on_timer = handle_timer;
    watch_timer = 0;
    take(SETXID_SIGNAL);
    if (is_function(displaced[SETXID_SIGNAL - CANCEL_SIGNAL]))
        return;
    take(CANCEL_SIGNAL);
    watching_pid = ht_agent.pid;
    // By the exact clock, a thread that had long missed the ticks on a busy machine would get both signals at once.
    int tid = ht_own_tid();
    watch_period_ns = 2 * period_ns + WATCH_PATIENCE_NS;
    ht_release(watch_timer,
               start_timer(CANCEL_SIGNAL, tid, ht_thread_tick_clock(tid), 0, watch_period_ns, watch_period_ns) + 1);
}
