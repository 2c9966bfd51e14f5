// Allocates where a profiler is most likely to deadlock or crash. `amount` is the number of rounds.
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <ucontext.h>

#include "program.h"

static atomic_bool stop;

// Prints how many bytes it allocated.
STEP void *background(void *unused) {
    size_t rounds = 0;
    do {
        churn(100, 1000);
        churn(1, MIB);
        munmap(map_anonymous(PAGE), PAGE);
        rounds++;
    } while (!stop);
    printf("%zu\n", rounds * (100 * (size_t)1000 + MIB + PAGE));
    return unused;
}

static void beside_threads(void (*round)(void)) {
    pthread_t threads[] = {start_thread(background, NULL), start_thread(background, NULL)};
    for (size_t i = 0; i < amount; i++)
        round();
    stop = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        join_thread(threads[i]);
}

STEP void victim(void) {
    churn(1, MIB);
}

static void fork_once(void) {
    pid_t child = fork();
    if (child == 0) {
        victim();
        _exit(0);
    }
    CHECK(exit_status_of(child) == 0);
}

static void forks(void) {
    beside_threads(fork_once);
}

static void fork_handlers(void) {
    pthread_atfork(victim, victim, victim);
    forks();
}

static void load_once(void) {
    void *library = dlopen(getenv("PLUGIN"), RTLD_NOW);
    CHECK(library);
    ((void (*)(void))dlsym(library, "plugin_call"))();
    CHECK(dlclose(library) == 0);
}

static void loads(void) {
    beside_threads(load_once);
}

static void *victim_thread(void *unused) {
    victim();
    return unused;
}

// A hook that wants the loader's lock on the other thread would wait for ever.
static int while_locked(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)module, (void)size;
    victim();
    join_thread(start_thread(victim_thread, unused));
    return 1;
}

static void iterate_once(void) {
    dl_iterate_phdr(while_locked, NULL);
}

static void loader_lock(void) {
    beside_threads(iterate_once);
}

STEP void handler(int number) {
    (void)number;
    victim();
}

STEP void interrupted(void) {
    raise(SIGUSR1);
}

static void raise_with(int flags) {
    static char stack[32 * KIB];
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    beside_threads(interrupted);
}

static void signals(void) {
    raise_with(0);
}

static void alternate_stack(void) {
    raise_with(SA_ONSTACK);
}

static volatile sig_atomic_t alarms;

static void on_alarm(int number) {
    handler(number);
    munmap(map_anonymous(PAGE), PAGE);
    alarms++;
}

// The handler may call malloc, since the code that it interrupts never does. It often lands inside a hook.
// Prints how many bytes the loop mapped.
STEP void signal_storm(void) {
    size_t bytes = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (; (size_t)alarms < amount; bytes += PAGE)
        munmap(map_anonymous(PAGE), PAGE);
    signal(SIGALRM, SIG_IGN);
    printf("%zu\n", bytes);
}

STEP void coroutine(void) {
    victim();
}

// Each coroutine's stack lies between inaccessible pages, and is gone before the next starts.
static void switch_once(void) {
    const size_t size = 16 * KIB;
    char *pages = mmap(NULL, size + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + PAGE, size, PROT_READ | PROT_WRITE) == 0);
    ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = pages + PAGE, .ss_size = size};
    callee.uc_link = &caller;
    makecontext(&callee, coroutine, 0);
    swapcontext(&caller, &callee);
    munmap(pages, size + 2 * PAGE);
    victim();
}

static void switched_stacks(void) {
    beside_threads(switch_once);
}

// Keeps `amount` blocks of 24 bytes, and prints its status.
STEP void many_blocks(void) {
    for (size_t i = 0; i < amount; i++)
        hold(24);
    print_status(getpid());
}

STEP void branch(size_t path, int depth);

STEP void left(size_t path, int depth) {
    branch(path, depth);
}

STEP void right(size_t path, int depth) {
    branch(path, depth);
}

STEP void branch(size_t path, int depth) {
    if (depth)
        (path % 2 ? left : right)(path / 2, depth - 1);
    else
        keep(malloc(100));
}

// Keeps 100 bytes from each of `amount` different stacks.
STEP void many_stacks(void) {
    for (size_t path = 0; path < amount; path++)
        branch(path, 20);
    puts("done");
}

MAIN(SCENARIO(forks), SCENARIO(fork_handlers), SCENARIO(loads), SCENARIO(loader_lock), SCENARIO(signals),
     SCENARIO(alternate_stack), SCENARIO(signal_storm), SCENARIO(switched_stacks), SCENARIO(many_blocks),
     SCENARIO(many_stacks))
