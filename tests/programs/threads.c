// Threads with known totals, some of them in awkward places.
#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>

#include "program.h"

static pthread_barrier_t barrier;

static void run_together(void *(*body)(void *), size_t count) {
    pthread_t threads[64];
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(body, (void *)i);
    for (size_t i = 0; i < count; i++)
        join_thread(threads[i]);
}

STEP void *named(void *index) {
    CHECK(pthread_setname_np(pthread_self(), index ? "writer" : "reader") == 0);
    return hold(index ? 2 * MIB : MIB);
}

static void names(void) {
    run_together(named, 2);
}

STEP void *named_by_starter(void *unused) {
    (void)unused;
    pthread_barrier_wait(&barrier);
    return hold(MIB);
}

static void name_from_outside(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t thread = start_thread(named_by_starter, NULL);
    CHECK(pthread_setname_np(thread, "adopted") == 0);
    pthread_barrier_wait(&barrier);
    join_thread(thread);
}

STEP void *grandchild(void *unused) {
    (void)unused;
    return hold(MIB);
}

STEP void *child(void *unused) {
    join_thread(start_thread(grandchild, NULL));
    return unused;
}

STEP void nested(void) {
    join_thread(start_thread(child, NULL));
}

static void *_Atomic mailboxes[256];

// Puts 20,000 blocks of 200 bytes in the mailboxes, and frees what it finds there.
STEP void *trade(void *index) {
    uint64_t state = (uintptr_t)index;
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 20000; i++)
        free(atomic_exchange(&mailboxes[random_below(&state, COUNT(mailboxes))], malloc(200)));
    return NULL;
}

static void free_each_others(void) {
    run_together(trade, 64);
    for (size_t i = 0; i < COUNT(mailboxes); i++)
        free(mailboxes[i]);
}

// Holds 4,000 blocks of 1,000 bytes until the other threads do too.
STEP void *climb(void *unused) {
    void *blocks[4000];
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = keep(malloc(1000));
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT(blocks); i++)
        free(blocks[i]);
    return unused;
}

static void parallel_peak(void) {
    run_together(climb, 8);
}

STEP void *serve(void *number) {
    char name[16];
    snprintf(name, sizeof name, "request-%u", (unsigned)(uintptr_t)number % 1000000);
    pthread_setname_np(pthread_self(), name);
    churn(1, MIB);
    return NULL;
}

// Prints its own status at the end, and its parent's.
static void thread_per_request(void) {
    for (size_t i = 0; i < amount; i++)
        join_thread(start_thread(serve, (void *)i));
    // The recorder has read the libraries' symbols by the time that this returns.
    int (*flush)(void *error) = (int (*)(void *))dlsym(RTLD_DEFAULT, "heaptide_flush");
    if (flush)
        flush(NULL);
    print_status(getpid());
    print_status(getppid());
}

static pthread_key_t key;

// Asks to be called again, so that it runs in each of the C library's four rounds, after any other destructor.
STEP void destructor(void *block) {
    free(block);
    churn(1, MIB);
    static __thread int rounds;
    if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS)
        pthread_setspecific(key, keep(malloc(MIB)));
}

STEP void *set_key(void *unused) {
    pthread_setspecific(key, keep(malloc(MIB)));
    return unused;
}

static void destructors(void) {
    pthread_key_create(&key, destructor);
    for (int i = 0; i < 10; i++)
        run_together(set_key, 5);
}

// Uses 6 KiB of its 16, of which the C library has taken about 4.
STEP void *on_minimal_stack(void *unused) {
    char used[6 * KIB];
    keep(memset(used, 1, sizeof used));
    churn(1000, 100 * KIB);
    munmap(map_anonymous(MIB), MIB);
    return unused;
}

static void minimal_stack(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, (size_t)sysconf(_SC_THREAD_STACK_MIN)) == 0);
    CHECK(pthread_create(&thread, &attributes, on_minimal_stack, NULL) == 0);
    join_thread(thread);
}

STEP void clean_up(void *unused) {
    (void)unused;
    hold(MIB);
}

static void *until_cancelled(void *unused) {
    pthread_cleanup_push(clean_up, NULL);
    pthread_barrier_wait(&barrier);
    for (;;) {
        churn(10, MIB);
        pthread_testcancel();
    }
    pthread_cleanup_pop(0);
    return unused;
}

static void cancelled(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    for (int i = 0; i < 10; i++) {
        pthread_t thread = start_thread(until_cancelled, NULL);
        pthread_barrier_wait(&barrier);
        pthread_cancel(thread);
        join_thread(thread);
    }
}

STEP void *outlive(void *main_thread) {
    join_thread((pthread_t)main_thread);
    return hold(MIB);
}

static void main_leaves_first(void) {
    start_thread(outlive, (void *)pthread_self());
    pthread_exit(NULL);
}

MAIN(SCENARIO(names), SCENARIO(name_from_outside), SCENARIO(nested), SCENARIO(free_each_others),
     SCENARIO(parallel_peak), SCENARIO(thread_per_request), SCENARIO(destructors), SCENARIO(minimal_stack),
     SCENARIO(cancelled), SCENARIO(main_leaves_first))
