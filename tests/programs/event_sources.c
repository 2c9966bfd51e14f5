// Allocates in ways whose events must replay: from racing threads, in mappings, and across fork and exec.
#include "program.h"

enum { THREADS = 3, SLOTS = 64 };

static void *shared[SLOTS];

// Blocks pass from thread to thread, so an address is often freed by one and at once given to another.
STEP void *swap_blocks(void *seed) {
    uint64_t state = (uintptr_t)seed;
    for (size_t i = 0; i < amount; i++) {
        void **slot = &shared[random_below(&state, SLOTS)];
        void *block = __atomic_exchange_n(slot, malloc(1 + random_below(&state, 3000)), __ATOMIC_ACQ_REL);
        free(i % 5 ? block : realloc(block, 1 + random_below(&state, 3000)));
    }
    return NULL;
}

static void threads(void) {
    pthread_t started[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        started[i] = start_thread(swap_blocks, (void *)i);
    for (size_t i = 0; i < THREADS; i++)
        join_thread(started[i]);
}

STEP void failed_realloc(void) {
    void *block = hold(5000);
    CHECK(!realloc(block, (size_t)keep((void *)(SIZE_MAX / 2))));
    hold(7000);
}

static void forked(void) {
    void *inherited = hold(3000);
    pid_t child = fork();
    if (!child) {
        free(inherited);
        hold(11000);
        churn(100, 500);
        _exit(0);
    }
    CHECK(exit_status_of(child) == 0);
}

static void execs(void) {
    hold(1000);
    execl("/proc/self/exe", "event_sources", "failed_realloc", NULL);
}

// Makes a log that does not compress well, prints its pid, and waits for a signal.
static void scattered(void) {
    uint64_t state = 1;
    for (size_t i = 0; i < amount; i++)
        churn(1, 1 + random_below(&state, 10000));
    printf("%d\n", getpid());
    pause();
}

MAIN(SCENARIO(threads), SCENARIO(failed_realloc), SCENARIO(forked), SCENARIO(execs), SCENARIO(scattered))
