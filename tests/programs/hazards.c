// Things that programs rarely do, and that a profiler inside them could turn into a crash or a wrong answer.
#include <dlfcn.h>
#include <iconv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <threads.h>

#include "program.h"

STEP void confined_work(void) {
    hold(4 * MIB);
}

STEP void seccomp(void) {
#define KILL_ON(call)                                                                                                  \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
    struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                   KILL_ON(SYS_openat),
                                   KILL_ON(SYS_readlinkat),
                                   KILL_ON(SYS_socket),
                                   KILL_ON(SYS_memfd_create),
                                   KILL_ON(SYS_prctl),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){COUNT(filter), filter}) == 0);
    confined_work();
    pid_t child = fork();
    if (!child)
        _exit(!hold(MIB));
    CHECK(exit_status_of(child) == 0);
}

STEP void confined_vfork(void) {
    pid_t child = vfork();
    if (!child)
        _exit(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); // NOLINT(clang-analyzer-unix.Vfork): launchers do it.
    CHECK(exit_status_of(child) == 0);
    child = fork();
    if (!child)
        _exit(!hold(4 * MIB));
    CHECK(exit_status_of(child) == 0);
}

static volatile sig_atomic_t is_child, children_left = 100;

static void fork_and_wait(__attribute__((unused)) int number) {
    pid_t child = is_child ? -1 : fork();
    is_child |= !child;
    if (child > 0) {
        CHECK(exit_status_of(child) == 0);
        children_left--;
    }
}

// Each child returns from the handler to wherever its parent was, which is mostly inside a hook.
STEP void fork_in_handler(void) {
    enum { ROUNDS_IN_CHILD = 100 };
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = fork_and_wait}, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (children_left > 0 && !is_child)
        churn(1, 100);
    signal(SIGVTALRM, SIG_IGN);
    churn(ROUNDS_IN_CHILD, 100);
    hold(MIB);
}

static void *churn_with_others(void *unused) {
    churn(100000, 1000);
    return unused;
}

// Any read of the time stamp counter then raises SIGSEGV, in new threads and in children too.
STEP void without_tsc(void) {
    CHECK(syscall(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV, 0, 0, 0) == 0);
    pthread_t thread = start_thread(churn_with_others, NULL);
    churn_with_others(NULL);
    join_thread(thread);
    hold(8 * MIB);
    pid_t child = fork();
    if (!child)
        exit(!hold(4 * MIB));
    CHECK(exit_status_of(child) == 0);
}

// As a WebAssembly runtime grows its memory: each call covers all that is open already.
STEP void reopening(void) {
    const size_t steps = 100000;
    char *start = mmap(NULL, steps * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (size_t step = 1; step <= steps; step++)
        CHECK(mprotect(start, step * PAGE, PROT_READ | PROT_WRITE) == 0);
}

static void convert_to(const char *encoding) {
    iconv_t converter = iconv_open(encoding, "UTF-8");
    CHECK(converter != (iconv_t)-1 && iconv_close(converter) == 0);
}

// glibc unloads a converter without dlclose, once others have been closed a few times, and the plugin takes its place.
STEP void after_iconv(void) {
    keep(iconv_open("KOI8-R", "UTF-8"));
    convert_to("UTF-16");
    for (int i = 0; i < 6; i++)
        convert_to("KOI8-R");
    void *(*allocate)(void) = dlsym(dlopen(getenv("PLUGIN"), RTLD_NOW), "plugin_allocate");
    CHECK(allocate && allocate());
}

STEP int outliving_main(void *main_thread) {
    pthread_join((pthread_t)main_thread, NULL);
    return !hold(4 * MIB);
}

STEP void c11_thread(void) {
    thrd_t thread;
    CHECK(thrd_create(&thread, outliving_main, (void *)pthread_self()) == thrd_success);
    pthread_exit(NULL);
}

static void *leak_a_block(void *unused) {
    hold(MIB);
    return unused;
}

// In a thread, so that no stale copy of the address stays on a stack.
STEP void leak(void) {
    join_thread(start_thread(leak_a_block, NULL));
}

MAIN(SCENARIO(seccomp), SCENARIO(confined_vfork), SCENARIO(fork_in_handler), SCENARIO(reopening), SCENARIO(after_iconv),
     SCENARIO(c11_thread), SCENARIO(leak), SCENARIO(without_tsc))
