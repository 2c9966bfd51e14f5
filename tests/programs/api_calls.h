// The C API for test programs, as `api.start` and so on. It is found by dlopen, so that one program serves whether the
// library is linked, preloaded or neither.
#pragma once

#include <dlfcn.h>
#include <stdatomic.h>

#include "heaptide.h"
#include "program.h"

// clang-format off
#define EACH_FUNCTION(X)                                                                                               \
    X(start) X(stop) X(active) X(flush) X(reset) X(set_stacks) X(stacks_enabled) X(stats) X(top_stacks) X(lookup)      \
    X(drain_samples) X(stack_frames) X(format_stack) X(note_alloc) X(note_free) X(wrap_alloc) X(wrap_realloc)          \
    X(wrap_free) X(measure_begin) X(measure_end) X(measure_stats) X(measure_top_stacks) X(measure_destroy)            \
    X(set_tag) X(save_tags) X(restore_tags)
// clang-format on

#define DECLARE(name) __typeof__ (&heaptide_##name)(name);
#define FIND(name) CHECK((found.name = dlsym(library, "heaptide_" #name)) != NULL);

static struct api {
    EACH_FUNCTION(DECLARE)
} api;

HELPER struct api load_api(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    struct api found;
    EACH_FUNCTION(FIND)
    return found;
}

#ifndef LOADS_API_ITSELF
__attribute__((constructor)) static void load_api_before_main(void) {
    api = load_api("libheaptide.so");
}
#endif

#define EQUAL(actual, expected) check_within(actual, expected, 0, #actual, __LINE__)
#define WITHIN(actual, expected, slack) check_within(actual, expected, slack, #actual, __LINE__)
// Five standard errors of a sample.
#define SAMPLED(actual, bytes) WITHIN(actual, bytes, 5 * (uint64_t)__builtin_sqrt(64.0 * KIB * (bytes)))

HELPER void check_within(uint64_t actual, uint64_t expected, uint64_t slack, const char *name, int line) {
    if ((actual > expected ? actual - expected : expected - actual) <= slack)
        return;
    fprintf(stderr, "line %d: %s is %ld and not %ld (give or take %lu)\n", line, name, actual, expected, slack);
    _exit(99);
}

// Checks the code that a call returns, and the message that it leaves in `error`.
#define SUCCEEDS(call) FAILS(call, HEAPTIDE_OK, "")
#define FAILS(call, code, text) check_outcome(call, code, text, __LINE__)

static __thread struct heaptide_error error;

HELPER void check_outcome(enum heaptide_code code, enum heaptide_code expected, const char *text, int line) {
    if (code == expected && (code == HEAPTIDE_OK || (error.code == code && strstr(error.message, text))))
        return;
    fprintf(stderr, "line %d: code %d, \"%s\" and not code %d, \"%s\"\n", line, code, error.message, expected, text);
    _exit(99);
}

#define OPTIONS(...)                                                                                                   \
    (&(struct heaptide_options){.struct_size = sizeof(struct heaptide_options), .seed = 1, __VA_ARGS__})
#define START(...) SUCCEEDS(api.start(OPTIONS(__VA_ARGS__), &error))
#define STOP() SUCCEEDS(api.stop(&error))

// Checks a pair of figures, such as live_bytes and live_count.
#define HOLDS(figures, name, bytes, count) (EQUAL((figures).name##_bytes, bytes), EQUAL((figures).name##_count, count))

HELPER struct heaptide_stats stats(void) {
    struct heaptide_stats stats = {.struct_size = sizeof stats};
    SUCCEEDS(api.stats(&stats, &error));
    return stats;
}

HELPER struct heaptide_block look_up(const void *address) {
    struct heaptide_block block = {.struct_size = sizeof block};
    CHECK(api.lookup(address, &block));
    return block;
}

HELPER bool is_recorded(const void *address) {
    return api.lookup(address, &(struct heaptide_block){.struct_size = sizeof(struct heaptide_block)});
}

HELPER bool stack_mentions(heaptide_stack_id stack, const char *part) {
    char text[16 * KIB];
    CHECK(api.format_stack(stack, text, sizeof text) < sizeof text);
    return strstr(text, part);
}

HELPER bool is_all(const void *start, size_t size, unsigned char value) {
    const unsigned char *bytes = start;
    return bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

HELPER void in_forked_child(void (*body)(void)) {
    pid_t child = fork();
    if (child == 0) {
        body();
        _exit(0);
    }
    EQUAL(exit_status_of(child), 0);
}

// Threads that exist before the counting does, since starting one allocates.
enum { CREW = 4 };
static struct {
    pthread_barrier_t barrier;
    void (*job)(size_t member);
} crew;

__attribute__((unused)) static void *serve_in_crew(void *member) {
    for (;;) {
        pthread_barrier_wait(&crew.barrier);
        crew.job((size_t)member);
        pthread_barrier_wait(&crew.barrier);
    }
    return NULL;
}

HELPER void hire_crew(void) {
    pthread_barrier_init(&crew.barrier, NULL, CREW + 1);
    for (size_t member = 0; member < CREW; member++)
        start_thread(serve_in_crew, (void *)member);
}

HELPER void run_in_crew(void (*job)(size_t member)) {
    crew.job = job;
    pthread_barrier_wait(&crew.barrier);
    pthread_barrier_wait(&crew.barrier);
}
