// A program's own uses of signals and timers. Each scenario checks itself, and `burner` prints the time that it
// has used.
#include <poll.h>
#include <setjmp.h>
#include <sys/signalfd.h>
#include <sys/time.h>

#include "ticks.h"

#ifdef __x86_64__
#include <asm/prctl.h>
#define SET_THREAD_POINTER(address) syscall(SYS_arch_prctl, ARCH_SET_FS, address)
#else
#define SET_THREAD_POINTER(address) __asm__ volatile("msr tpidr_el0, %0" : : "r"(address) : "memory")
#endif

static volatile sig_atomic_t received[NSIG];

static void count(int number) {
    received[number]++;
}

STEP void burner(void) {
    burn_and_tell(200);
}

static void *wait_for_a_byte(void *fd) {
    CHECK(poll(&(struct pollfd){*(int *)fd, POLLIN}, 1, -1) == 1);
    return NULL;
}

static void its_own_timers_keep_their_rates(void) {
    const struct timeval often = {0, 10000};
    timer_t timer;
    for (int number = 1; number < NSIG; number++)
        signal(number, count);
    CHECK(!setitimer(ITIMER_PROF, &(struct itimerval){often, often}, NULL));
    CHECK(!setitimer(ITIMER_REAL, &(struct itimerval){.it_value = often}, NULL));
    CHECK(!timer_create(CLOCK_THREAD_CPUTIME_ID, &(struct sigevent){.sigev_signo = SIGRTMIN}, &timer));
    CHECK(!timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 10000000}}, NULL));
    burner();
    CHECK(received[SIGPROF] >= 5 && received[SIGPROF] <= 60);
    for (int number = 1; number < NSIG; number++)
        CHECK(number == SIGPROF || received[number] == (number == SIGALRM || number == SIGRTMIN));
}

static void it_sees_only_default_handlers_and_may_reset_them(void) {
    struct sigaction old;
    for (int number = 1; number < NSIG; number++)
        CHECK(sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &old) || old.sa_handler == SIG_DFL ||
              old.sa_handler == SIG_IGN);
    burner();
}

static void nothing_is_pending_after_it_has_blocked_all(void) {
    sigset_t all, none, pending;
    sigfillset(&all);
    sigemptyset(&none);
    CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
    burn_ticks(50);
    struct signalfd_siginfo info;
    CHECK(sigpending(&pending) == 0 && sigisemptyset(&pending));
    CHECK(sigtimedwait(&all, NULL, &(struct timespec){0}) < 0 && errno == EAGAIN);
    CHECK(read(signalfd(-1, &all, SFD_NONBLOCK), &info, sizeof info) < 0 && errno == EAGAIN);
    CHECK(ppoll(NULL, 0, &(struct timespec){0, 1000000}, &none) == 0);
    CHECK(sigprocmask(SIG_SETMASK, &none, NULL) == 0);
    burn_to_a_tick();
    burner();
}

static void short_waits_between_work_are_whole(void) {
    FOR_MS(200) {
        spin_briefly();
        CHECK(ppoll(NULL, 0, &(struct timespec){0, 1000}, NULL) == 0);
        CHECK(nanosleep(&(struct timespec){0, 1000}, NULL) == 0);
    }
    burn_to_a_tick();
    burner();
}

static void setuid_and_cancelling_reach_other_threads(void) {
    int ends[2];
    void *result;
    CHECK(pipe(ends) == 0);
    pthread_t thread = start_thread(wait_for_a_byte, ends);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    start_thread((void *(*)(void *))(void (*)(void))pause, NULL);
    CHECK(setuid(getuid()) == 0);
    burner();
}

static jmp_buf escape;

static void leave(__attribute__((unused)) int number) {
    _longjmp(escape, 1);
}

// Its signal falls on the same ticks as the samples.
static void its_handler_may_leave_by_longjmp(void) {
    static int escapes;
    CHECK(sigaction(SIGPROF, &(struct sigaction){.sa_handler = leave, .sa_flags = SA_NODEFER}, NULL) == 0);
    if (!_setjmp(escape) || ++escapes < 20) {
        CHECK(!setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 1000}}, NULL));
        for (;;)
            spin_briefly();
    }
    burn_to_a_tick();
    burner();
}

// As Go's is: it falls on the same ticks as the samples, is delivered first, and blocks every other signal.
static void its_handler_is_not_charged_for_what_it_interrupts(void) {
    struct sigaction action = {.sa_handler = count};
    struct sigevent event = {.sigev_signo = SIGURG, .sigev_notify = SIGEV_THREAD_ID, ._sigev_un._tid = getpid()};
    timer_t timer;
    CHECK(!sigfillset(&action.sa_mask) && !sigaction(SIGURG, &action, NULL));
    CHECK(!timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer));
    CHECK(!timer_settime(timer, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL));
    burner();
    CHECK(received[SIGURG]);
}

static size_t bytes_used_of(const char *painted, size_t size) {
    size_t unused = 0;
    while (unused < size && painted[unused] == '-')
        unused++;
    return size - unused;
}

// Works only just after each tick, as a thread may happen to on a busy machine.
static void miss_ticks_for_ms(long ms) {
    FOR_MS(ms) {
        for (long tick_ms = clock_ms(CLOCK_MONOTONIC_COARSE); clock_ms(CLOCK_MONOTONIC_COARSE) == tick_ms;)
            usleep(500);
        FOR_MS_OF(CLOCK_MONOTONIC, 2)
        spin_briefly();
    }
}

// Stacks for signals are commonly 8 KiB, and the kernel's frame alone may take 3 of them.
static void a_sample_takes_one_signal_frame_of_its_stack(void) {
    static char stack[1 << 16];
    memset(stack, '-', sizeof stack);
    block_signals(UINT64_MAX ^ 1 << (SIGUSR1 - 1));
    CHECK(!sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL));
    CHECK(!sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count, .sa_flags = SA_ONSTACK}, NULL));
    CHECK(!raise(SIGUSR1));
    size_t frame_bytes = bytes_used_of(stack, sizeof stack);
    CHECK(!syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){0}, NULL, sizeof(uint64_t)));
    miss_ticks_for_ms(60);
    burn_to_a_tick();
    burner();
    CHECK(bytes_used_of(stack, sizeof stack) < frame_bytes + 1400);
}

// As Go does without cgo. Nothing in between may use thread-local storage.
static void it_may_move_its_thread_pointer(void) {
    static uintptr_t others[8192];
    void *volatile own = __builtin_thread_pointer();
    burner();
    memset(others, 1, sizeof others);
    SET_THREAD_POINTER(others + 4096);
    for (int i = 0; i < 1000; i++)
        spin_briefly();
    SET_THREAD_POINTER(own);
}

static void errno_is_left_alone(void) {
    errno = EDOM;
    burner();
    CHECK(errno == EDOM);
}

MAIN(SCENARIO(its_own_timers_keep_their_rates), SCENARIO(it_sees_only_default_handlers_and_may_reset_them),
     SCENARIO(nothing_is_pending_after_it_has_blocked_all), SCENARIO(short_waits_between_work_are_whole),
     SCENARIO(setuid_and_cancelling_reach_other_threads), SCENARIO(its_handler_may_leave_by_longjmp),
     SCENARIO(its_handler_is_not_charged_for_what_it_interrupts), SCENARIO(errno_is_left_alone),
     SCENARIO(it_may_move_its_thread_pointer), SCENARIO(a_sample_takes_one_signal_frame_of_its_stack))
