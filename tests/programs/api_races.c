// The API beside other threads, forks and signals.
#include <sys/resource.h>
#include <sys/time.h>

#include "api_calls.h"

static atomic_bool is_over;
static atomic_int starts, stops;
static _Atomic(void *) shared_blocks[256];

// Blocks pass between threads, and from one recording into the next.
static void *allocate_until_over(void *seed) {
    for (uint64_t state = (uint64_t)seed; !is_over;) {
        size_t size = random_below(&state, 200) ? 1 + random_below(&state, 2 * KIB) : 300 * KIB;
        void *old = atomic_exchange(&shared_blocks[random_below(&state, COUNT(shared_blocks))], malloc(size));
        api.note_alloc(&state, size);
        free(size % 4 ? old : keep(realloc(old, size + 1)));
        api.note_free(&state);
    }
    return NULL;
}

static void restart_and_count_exactly(void) {
    api.stop(NULL);
    START();
    churn(10, 100);
    hold(MIB);
    HOLDS(stats(), live, MIB, 1);
    HOLDS(stats(), total, MIB + 1000, 11);
}

static void *fork_until_over(void *unused) {
    while (!is_over) {
        in_forked_child(restart_and_count_exactly);
        usleep(5000);
    }
    return unused;
}

static bool took_effect(enum heaptide_code code) {
    CHECK(code == HEAPTIDE_OK || code == HEAPTIDE_BAD_STATE);
    return code == HEAPTIDE_OK;
}

static void control(size_t member) {
    uint64_t state = member;
    for (int i = 0; i < 60; i++) {
        starts += took_effect(api.start(OPTIONS(.level = 1 + random_below(&state, 3)), &error));
        usleep(100);
        api.set_stacks(random_below(&state, 4));
        took_effect(api.reset(&error));
        // A free that was taken from the wrong recording would wrap around.
        CHECK(stats().live_bytes < 1024 * MIB);
        struct heaptide_stack top[4];
        api.top_stacks(top, COUNT(top), sizeof *top);
        stops += took_effect(api.stop(&error));
    }
}

static size_t peak_resident_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (size_t)usage.ru_maxrss * KIB;
}

static void control_beside_busy_threads(void (*job)(size_t)) {
    hire_crew();
    pthread_t others[] = {start_thread(allocate_until_over, (void *)1), start_thread(allocate_until_over, (void *)2),
                          start_thread(fork_until_over, NULL)};
    run_in_crew(job);
    size_t resident_bytes = peak_resident_bytes();
    for (int i = 0; i < 3; i++)
        run_in_crew(job);
    is_over = true;
    for (size_t i = 0; i < COUNT(others); i++)
        join_thread(others[i]);
    WITHIN(peak_resident_bytes(), resident_bytes, 16 * MIB);
    restart_and_count_exactly();
}

static void measure(size_t member) {
    for (int i = 0; i < 30; i++) {
        struct heaptide_measure_options options = {sizeof options, .current_thread_only = true};
        struct heaptide_measure *own, *everyones;
        SUCCEEDS(api.measure_begin(NULL, &everyones, &error));
        SUCCEEDS(api.measure_begin(&options, &own, &error));
        void *block = hold(100 + member);
        took_effect(i % 2 ? api.stop(&error) : api.start(NULL, &error));
        churn(10, 50);
        struct heaptide_measure_stats figures = {sizeof figures};
        api.measure_stats(own, &figures);
        HOLDS(figures, live, 100 + member, 1);
        HOLDS(figures, total, 600 + member, 11);
        api.measure_destroy(everyones);
        api.measure_destroy(own);
        free(block);
    }
}

STEP void threads_may_start_stop_and_reset_while_others_allocate_and_fork(void) {
    control_beside_busy_threads(control);
    EQUAL(starts, stops);
    CHECK(starts > 60);
}

STEP void threads_may_measure_while_others_start_stop_allocate_and_fork(void) {
    control_beside_busy_threads(measure);
}

static size_t address_space_bytes(void) {
    char text[64] = "";
    int fd = open("/proc/self/statm", O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0);
    close(fd);
    return strtoul(text, NULL, 10) * PAGE;
}

static void record_briefly(int times) {
    for (int i = 0; i < times; i++) {
        START(.reservoir = 1000);
        churn(100, 5000);
        churn(1, MIB);
        STOP();
    }
}

STEP void a_thousand_recordings_take_no_more_memory_than_ten(void) {
    record_briefly(10);
    size_t resident_bytes = peak_resident_bytes(), mapped_bytes = address_space_bytes();
    record_briefly(1000);
    WITHIN(peak_resident_bytes(), resident_bytes, 2 * MIB);
    WITHIN(address_space_bytes(), mapped_bytes, 16 * MIB);
}

static atomic_int signals;

static void call_what_is_safe(int signal) {
    CHECK(api.active());
    api.set_stacks(!api.stacks_enabled());
    api.note_alloc(&signal, 10);
    api.note_free(&signal);
    signals++;
}

STEP void the_signal_safe_functions_may_interrupt_any_other(void) {
    START(.level = HEAPTIDE_LEVEL_EXACT);
    signal(SIGALRM, call_what_is_safe);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (char pool; signals < 1000; stats()) {
        api.note_alloc(&pool, 1);
        churn(100, 100);
        api.note_free(&pool);
    }
    signal(SIGALRM, SIG_IGN);
    HOLDS(stats(), live, 0, 0);
}

MAIN(SCENARIO(threads_may_start_stop_and_reset_while_others_allocate_and_fork),
     SCENARIO(threads_may_measure_while_others_start_stop_allocate_and_fork),
     SCENARIO(a_thousand_recordings_take_no_more_memory_than_ten),
     SCENARIO(the_signal_safe_functions_may_interrupt_any_other))
