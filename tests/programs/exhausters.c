// Takes all the memory that its limits allow, in one of several ways, and prints how many MiB that was.
#include <sys/resource.h>

#include "program.h"

static size_t taken_bytes;

static void tell_taken(void) {
    printf("%zu\n", taken_bytes / MIB);
}

static void take_blocks(size_t size, size_t most_bytes) {
    for (size_t bytes = 0; bytes < most_bytes && keep(malloc(size)); bytes += size)
        taken_bytes += size;
}

// Blocks of `amount` bytes.
STEP void blocks(void) {
    take_blocks(amount, SIZE_MAX);
    tell_taken();
}

// Small blocks first, so that the agent has large tables. Then one request of `amount` MiB, which must succeed.
#define AFTER_SMALL_BLOCKS(name, succeeds)                                                                             \
    STEP void name(void) {                                                                                             \
        take_blocks(1000, 24 * MIB);                                                                                   \
        size_t size = amount * MIB;                                                                                    \
        CHECK(succeeds);                                                                                               \
        churn(1000, 100);                                                                                              \
    }

static void *idle(void *unused) {
    return unused;
}

static bool starts_thread(size_t stack_bytes) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    return !pthread_create(&thread, &attributes, idle, NULL) && !pthread_join(thread, NULL);
}

#define MAP(size, protection) mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

AFTER_SMALL_BLOCKS(by_malloc, keep(malloc(size)))
AFTER_SMALL_BLOCKS(by_calloc, keep(calloc(size, 1)))
AFTER_SMALL_BLOCKS(by_realloc, keep(realloc(keep(malloc(MIB)), size)))
AFTER_SMALL_BLOCKS(by_posix_memalign, !posix_memalign(&(void *){0}, PAGE, size))
AFTER_SMALL_BLOCKS(by_mmap, MAP(size, PROT_WRITE) != MAP_FAILED)
AFTER_SMALL_BLOCKS(by_mremap, mremap(MAP(PAGE, PROT_WRITE), PAGE, size, MREMAP_MAYMOVE) != MAP_FAILED)
AFTER_SMALL_BLOCKS(by_mprotect, !mprotect(MAP(size, PROT_NONE), size, PROT_WRITE))
AFTER_SMALL_BLOCKS(by_thread, starts_thread(size))

// Sets its own RLIMIT_AS of `amount` MiB, long after it has started.
STEP void own_limit(void) {
    take_blocks(1000, 24 * MIB);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){amount * MIB, amount * MIB}) == 0);
    take_blocks(1000, SIZE_MAX);
    tell_taken();
}

// Asks for more than could ever be had, and then for what can.
STEP void hopeless(void) {
    CHECK(!keep(malloc(amount * MIB)));
    hold(8 * MIB);
}

static void *churn_for_ever(void *unused) {
    for (;;) {
        churn(100, 1000);
        churn(1, 100 * KIB);
    }
    return unused;
}

static void *fork_and_hold(void *unused) {
    pid_t child = fork();
    if (!child)
        _exit(!hold(4 * MIB));
    CHECK(exit_status_of(child) == 0);
    return unused;
}

// Runs out while other threads are in the hooks. Then it forks twice: with little room, and from a thread with plenty.
STEP void beside_threads(void) {
    char *reserve = map_anonymous(40 * MIB);
    start_thread(churn_for_ever, NULL);
    start_thread(churn_for_ever, NULL);
    take_blocks(1000, SIZE_MAX);
    munmap(reserve, 6 * MIB);
    fork_and_hold(NULL);
    munmap(reserve + 6 * MIB, 34 * MIB);
    join_thread(start_thread(fork_and_hold, NULL));
    tell_taken();
}

MAIN(SCENARIO(blocks), SCENARIO(by_malloc), SCENARIO(by_calloc), SCENARIO(by_realloc), SCENARIO(by_posix_memalign),
     SCENARIO(by_mmap), SCENARIO(by_mremap), SCENARIO(by_mprotect), SCENARIO(by_thread), SCENARIO(own_limit),
     SCENARIO(hopeless), SCENARIO(beside_threads))
