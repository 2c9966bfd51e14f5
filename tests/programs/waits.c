// Waits in many ways. The first argument names the case. Times that it prints are seconds by its own clock.
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static void *volatile kept;
static volatile int sink;

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

enum { TICK_CLOCK = -4 }; // See ticks.h.

static void spin(clockid_t clock, double duration) {
    for (double end = seconds(clock) + duration; seconds(clock) < end;)
        for (int i = 0; i < 20000; i++)
            sink = i;
}

static double timed(void work(long), long argument) {
    double start = seconds(CLOCK_MONOTONIC);
    work(argument);
    return seconds(CLOCK_MONOTONIC) - start;
}

APART void rest(long ms) {
    sink = poll(NULL, 0, (int)ms);
}

APART void briefly(long us) {
    sink = usleep((useconds_t)us);
}

APART void at_length(long us) {
    sink = usleep((useconds_t)us + 1);
}

static void alternate(void) {
    double brief = 0, lengthy = 0;
    for (int i = 0; i < 250; i++) {
        brief += timed(briefly, 1000);
        spin(CLOCK_THREAD_CPUTIME_ID, 0.0002);
        lengthy += timed(at_length, 4000);
    }
    printf("%f %f\n", brief, lengthy);
}

// Leaves the stack full of return addresses.
APART void litter(int depth) { // NOLINT(misc-no-recursion)
    if (depth)
        litter(depth - 1);
    sink = depth;
}

// These make the system call themselves, so that nothing below them saves the frame pointer.
#ifdef __x86_64__
#define POLL_HERE(ms)                                                                                                  \
    do {                                                                                                               \
        long number = SYS_poll;                                                                                        \
        __asm__ volatile("syscall" : "+a"(number) : "D"(0L), "S"(0L), "d"(ms) : "rcx", "r11", "memory");               \
    } while (0)
#else
#define POLL_HERE(ms)                                                                                                  \
    do {                                                                                                               \
        const struct timespec time = {(ms) / 1000, (ms) % 1000 * 1000000};                                             \
        __asm__ volatile("mov x0, %0; mov x1, #0; mov x8, %1; svc #0"                                                  \
                         :                                                                                             \
                         : "r"(&time), "i"(SYS_nanosleep)                                                              \
                         : "x0", "x1", "x8", "memory");                                                                \
    } while (0)
#endif

APART void with_big_frame(long ms) {
    char untouched[3000];
    kept = untouched;
    POLL_HERE(ms);
    rest(0);
    kept = NULL;
}

APART void with_growing_frame(long ms) {
    kept = alloca((size_t)ms * 16); // NOLINT(clang-analyzer-core.StackAddressEscape)
    POLL_HERE(ms);
    rest(0);
    kept = NULL;
}

APART void in_handler(int number) {
    POLL_HERE(200L);
    rest(0);
    sink = number;
}

// The parents wait inside glibc's vfork and clone, which unwind like no other functions.
APART void with_vfork(void) {
    if (!vfork()) {      // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        POLL_HERE(200L); // NOLINT(clang-analyzer-unix.Vfork)
        _exit(0);
    }
}

static int wait_in_child(void *unused) {
    POLL_HERE(200L);
    return unused != NULL;
}

APART void with_clone(void) {
    static _Alignas(16) char stack[1 << 16];
    sink = clone(wait_in_child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
}

APART void shapes(void) {
    void (*volatile through_pointer)(long) = with_big_frame;
    litter(400);
    through_pointer(200);
    litter(400);
    with_growing_frame(200);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL);
    sink = raise(SIGUSR1);
    with_vfork();
    with_clone();
    sink = 0;
}

APART void work_and_wait(long unused) {
    for (int i = 0; i < 10; i++) {
        rest(10 + unused);
        spin(TICK_CLOCK, 0.03);
    }
}

static void *live(void *lifetime) {
    pthread_setname_np(pthread_self(), "worker");
    *(double *)lifetime = timed(work_and_wait, 0);
    return NULL;
}

static void *flit(void *lifetime) {
    *(double *)lifetime = timed(rest, 2);
    return NULL;
}

static void *idle(void *lifetime) {
    *(double *)lifetime = timed(rest, 1000);
    return NULL;
}

// Prints the sum of the threads' lives as they saw them, and as their creator did.
static void run_threads(void *routine(void *), int batches, int count) {
    static pthread_t threads[500];
    static double lifetimes[500];
    double inner = 0, outer = 0;
    while (batches--) {
        for (int i = 0; i < count; i++) {
            outer -= seconds(CLOCK_MONOTONIC);
            if (pthread_create(&threads[i], NULL, routine, &lifetimes[i]))
                exit(1);
        }
        for (int i = 0; i < count; i++) {
            pthread_join(threads[i], NULL);
            outer += seconds(CLOCK_MONOTONIC);
            inner += lifetimes[i];
        }
    }
    printf("%f %f\n", inner, outer);
}

static void crowd(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    run_threads(live, 1, 3);
}

static void *outlive(void *unused) {
    rest(400);
    return unused;
}

// Prints how often the wait was woken.
static void undisturbed(void) {
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    rest(300);
    getrusage(RUSAGE_THREAD, &after);
    printf("%ld\n", after.ru_nvcsw - before.ru_nvcsw);
}

static void wait_in_libraries(char **paths) {
    for (; *paths; paths++) {
        void *library = dlopen(*paths, RTLD_NOW);
        printf("%f\n", timed(dlsym(library, "rest"), 200));
        dlclose(library);
    }
}

// Runs a command to which process_vm_readv is refused, as some container runtimes do.
static int run_filtered(char **command) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof filter / sizeof *filter, filter});
    return execvp(*command, command);
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    if (strcmp(name, "alternate") == 0) {
        alternate();
    } else if (strcmp(name, "shapes") == 0) {
        shapes();
    } else if (strcmp(name, "crowd") == 0) {
        crowd();
    } else if (strcmp(name, "brief-threads") == 0) {
        run_threads(flit, 40, 5);
    } else if (strcmp(name, "idle-threads") == 0) {
        run_threads(idle, 1, 500);
    } else if (strcmp(name, "undisturbed") == 0) {
        undisturbed();
    } else if (strcmp(name, "libraries") == 0) {
        wait_in_libraries(argv + 2);
    } else if (strcmp(name, "filtered") == 0) {
        return run_filtered(argv + 2);
    } else if (strcmp(name, "killed") == 0) {
        timer_t timer;
        timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGKILL}, &timer);
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 300000000}, NULL);
        rest(-1);
    } else if (strcmp(name, "main-ends") == 0) {
        pthread_create(&(pthread_t){0}, NULL, outlive, NULL);
        pthread_exit(NULL);
    } else {
        prctl(PR_SET_DUMPABLE, strcmp(name, "private") != 0, 0, 0, 0);
        printf("%f\n", timed(rest, 400));
    }
    return 0;
}
