// Processes to attach to. Each prints "ready", and fails a CHECK if it notices any harm.
#include <dlfcn.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "all_registers.h"
#include "program.h"

static volatile sig_atomic_t is_ending, signals_taken;

#ifdef OWN_MALLOC
void *__libc_malloc(size_t size); // NOLINT(bugprone-reserved-identifier)

void *malloc(size_t size) {
    return __libc_malloc(size);
}
#endif

static void end(int number) {
    is_ending = number;
}

static void handle(int number, void handler(int)) {
    CHECK(sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL) == 0);
}

static void ready(void) {
    handle(SIGUSR1, end);
    puts("ready");
}

STEP void keep_a_mebibyte(void) {
    hold(MIB);
}

STEP void keep_small_blocks(void) {
    for (int i = 0; i < 1000; i++)
        hold(100);
}

static void obeys(void);

static void fork_and_obey(void) {
    pid_t child = fork();
    if (child)
        exit(exit_status_of(child));
    printf("%d\n", getpid());
    obeys();
    exit(0);
}

// Each line of input is an order, and is sent back once it is done.
static void obeys(void) {
    char line[64];
    ssize_t length;
    while ((length = read(0, line, sizeof line)) > 0) {
        if (*line == 'k')
            keep_a_mebibyte();
        if (*line == 's')
            keep_small_blocks();
        if (*line == 'f')
            fork_and_obey();
        if (*line == 'e')
            execlp("cat", "cat", NULL);
        if (*line == 'q')
            exit(7);
        CHECK(write(1, line, (size_t)length) == length);
    }
    CHECK(length == 0);
}

static void reads(void) {
    hold(amount);
    ready();
    obeys();
}

static void *obey_and_exit(__attribute__((unused)) void *unused) {
    obeys();
    exit(0);
}

static void outlives_main(void) {
    start_thread(obey_and_exit, NULL);
    ready();
    pthread_exit(NULL);
}

// A corrupt heap would give out a block twice.
static void *churn_and_check(void *seed) {
    uint64_t state = (uintptr_t)seed;
    uint64_t *blocks[256] = {0};
    while (!is_ending) {
        size_t index = random_below(&state, COUNT(blocks));
        CHECK(!blocks[index] || *blocks[index] == (uintptr_t)&blocks[index]);
        free(blocks[index]);
        blocks[index] = malloc(8 + random_below(&state, random_below(&state, 64) ? 2000 : 200 * KIB));
        *blocks[index] = (uintptr_t)&blocks[index];
    }
    return NULL;
}

static void in_malloc(void) {
    ready();
    churn_and_check(NULL);
}

static void in_memset(void) {
    ready();
    while (!is_ending)
        free(hold(64 * MIB));
}

static void in_system_calls(void) {
    int null = open("/dev/null", O_WRONLY);
    ready();
    while (!is_ending)
        CHECK(write(null, "", 1) == 1);
}

static void in_loader(void) {
    ready();
    while (!is_ending) {
        CHECK(dlclose(dlopen("libm.so.6", RTLD_NOW)) == 0);
        for (volatile int i = 0; i < 300000; i++)
            continue;
    }
}

static void *free_in_thread(void *block) {
    free(block);
    return NULL;
}

static void *churn_in_new_threads(void *seed) {
    while (!is_ending) {
        join_thread(start_thread(free_in_thread, hold(KIB)));
        churn(1000, (uintptr_t)seed);
        usleep(200);
    }
    return NULL;
}

static void busy(void) {
    pthread_t threads[] = {start_thread(churn_and_check, (void *)1), start_thread(churn_in_new_threads, (void *)100)};
    ready();
    obeys();
    is_ending = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        join_thread(threads[i]);
}

static void computes(void) {
    choose_registers();
    sigset_t mask, mask_after;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    sigaddset(&mask, SIGURG);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    ready();
    errno = EDOM;
    spin_with_registers();
    CHECK(errno == EDOM);
    CHECK(registers_are_unchanged());
    sigprocmask(SIG_SETMASK, NULL, &mask_after);
    CHECK(memcmp(&mask, &mask_after, sizeof(uint64_t)) == 0);
}

static long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Makes one call that waits for `amount` milliseconds, and prints how that ended and how long it took.
#define WAITS(name, call)                                                                                              \
    static void in_##name(void) {                                                                                      \
        __attribute__((unused)) struct timespec time = {(long)amount / 1000, (long)amount % 1000 * 1000000};           \
        __attribute__((unused)) sigset_t none = {0};                                                                   \
        ready();                                                                                                       \
        long start_ms = now_ms();                                                                                      \
        int failure = (call) < 0 ? errno : 0;                                                                          \
        printf("%s %ld\n", failure == EINTR ? "interrupted" : "waited", now_ms() - start_ms);                          \
    }

static int silent_socket(struct timespec timeout) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    struct timeval time = {timeout.tv_sec, timeout.tv_nsec / 1000};
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time) == 0);
    return ends[0];
}

static int wait_for_semaphore(struct timespec time) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    long nanoseconds = deadline.tv_nsec + time.tv_nsec;
    deadline = (struct timespec){deadline.tv_sec + time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    static sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    return sem_timedwait(&semaphore, &deadline);
}

// The signal is blocked except while it waits.
static int wait_with_mask(const struct timespec *time, const sigset_t *none) {
    sigset_t mask, mask_after;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    int result = ppoll(NULL, 0, time, none);
    sigprocmask(SIG_SETMASK, NULL, &mask_after);
    CHECK(memcmp(&mask, &mask_after, sizeof(uint64_t)) == 0);
    return result;
}

WAITS(nanosleep, nanosleep(&time, NULL))
WAITS(poll, poll(NULL, 0, (int)amount))
WAITS(ppoll, wait_with_mask(&time, &none))
WAITS(select, select(0, NULL, NULL, NULL, &(struct timeval){time.tv_sec, time.tv_nsec / 1000}))
WAITS(epoll_wait, epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, (int)amount))
WAITS(sigtimedwait, sigtimedwait(&none, NULL, &time))
WAITS(recv, recv(silent_socket(time), &(char){0}, 1, 0))
WAITS(sem_timedwait, wait_for_semaphore(time))

static void count_signal(__attribute__((unused)) int number) {
    signals_taken++;
}

// Each signal must interrupt a wait, or the count never comes back.
static void echoes_signals(void) {
    sigset_t mask, none = {0};
    sigemptyset(&mask);
    sigaddset(&mask, SIGRTMIN);
    sigaddset(&mask, SIGUSR1);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    handle(SIGRTMIN, count_signal);
    ready();
    while (sigsuspend(&none) && !is_ending)
        printf("%d\n", signals_taken);
}

static int obey_in_callback(__attribute__((unused)) struct dl_phdr_info *object, __attribute__((unused)) size_t size,
                            __attribute__((unused)) void *unused) {
    ready();
    obeys();
    return 1;
}

static void holds_loader_lock(void) {
    dl_iterate_phdr(obey_in_callback, NULL);
}

static void obey_in_handler(__attribute__((unused)) int number) {
    ready();
    obeys();
}

static void in_handler(void) {
    handle(SIGUSR2, obey_in_handler);
    raise(SIGUSR2);
}

// As the agent does while it takes a time sample, beneath which a stack cannot be followed.
static void blocks_libcs_signals(void) {
    CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){UINT64_MAX}, NULL, sizeof(uint64_t)) == 0);
    reads();
}

static void writes_much(void) {
    ready();
    CHECK(write(1, hold(MIB), MIB) == MIB);
}

static void install_filter(struct sock_filter *steps, size_t count) {
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){(unsigned short)count, steps}) == 0);
}

#ifndef ALLOWED_CALLS
#define ALLOWED_CALLS
#endif

static void allows_few_calls(void) {
    static const uint32_t allowed[] = {SYS_write, SYS_exit_group, ALLOWED_CALLS};
    enum { ALLOWING = COUNT(allowed) + 2 };
    struct sock_filter steps[ALLOWING + 1] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                              [ALLOWING - 1] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                                              BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    for (size_t i = 0; i < COUNT(allowed); i++)
        steps[i + 1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed[i], COUNT(allowed) - i, 0);
    install_filter(steps, COUNT(steps));
    in_malloc();
}

static void filter_call(uint32_t number, uint32_t action) {
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, action),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    install_filter(steps, COUNT(steps));
}

static void dies_of_memfd(void) {
    filter_call(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS);
    filter_call(SYS_reboot, SECCOMP_RET_KILL_PROCESS);
    reads();
}

static void dies_of_reboot(void) {
    filter_call(SYS_reboot, SECCOMP_RET_KILL_PROCESS);
    filter_call(SYS_membarrier, SECCOMP_RET_ERRNO | EPERM);
    reads();
}

static void is_strict(void) {
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    puts("ready");
    obeys();
    syscall(SYS_exit, 0);
}

MAIN(SCENARIO(reads), SCENARIO(outlives_main), SCENARIO(in_malloc), SCENARIO(in_memset), SCENARIO(in_system_calls),
     SCENARIO(in_loader), SCENARIO(busy), SCENARIO(computes), SCENARIO(in_nanosleep), SCENARIO(in_poll),
     SCENARIO(in_ppoll), SCENARIO(in_select), SCENARIO(in_epoll_wait), SCENARIO(in_sigtimedwait), SCENARIO(in_recv),
     SCENARIO(in_sem_timedwait), SCENARIO(echoes_signals), SCENARIO(holds_loader_lock), SCENARIO(in_handler),
     SCENARIO(blocks_libcs_signals), SCENARIO(writes_much), SCENARIO(dies_of_memfd), SCENARIO(dies_of_reboot),
     SCENARIO(is_strict), SCENARIO(allows_few_calls))
