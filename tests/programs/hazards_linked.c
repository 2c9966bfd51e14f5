// The same kind of things as in hazards.c, for a program that uses the API.
#include <dlfcn.h>
#include <sys/prctl.h>

#include "../../include/heaptide.h"
#include "program.h"

static void measure_plugin(const char *variable, const char *expected) {
    void *library = dlopen(getenv(variable), RTLD_NOW);
    void *(*allocate)(void) = dlsym(library, "plugin_allocate");
    struct heaptide_measure *measure;
    CHECK(allocate && heaptide_measure_begin(NULL, &measure, NULL) == HEAPTIDE_OK);
    free(allocate());
    CHECK(heaptide_measure_end(measure, NULL) == HEAPTIDE_OK);
    struct heaptide_stack top;
    char text[4 * KIB];
    CHECK(heaptide_measure_top_stacks(measure, HEAPTIDE_VIEW_PEAK, &top, 1, sizeof top) == 1);
    heaptide_format_stack(top.id, text, sizeof text);
    CHECK(strstr(text, expected) && strstr(text, "main"));
    dlclose(library);
}

// The first round loads the reader library, which would otherwise take the address.
STEP void unloading_between_measures(void) {
    measure_plugin("PLUGIN", "first_plugin");
    measure_plugin("PLUGIN", "first_plugin");
    measure_plugin("SECOND_PLUGIN", "second_plugin");
}

STEP void recording_as_a_subreaper(void) {
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    for (int round = 0; round < 3; round++) {
        struct heaptide_options options = {sizeof options, .path = "own.heaptide", .overwrite = true};
        CHECK(heaptide_start(&options, NULL) == HEAPTIDE_OK);
        CHECK(wait(NULL) == -1 && errno == ECHILD);
        CHECK(heaptide_stop(NULL) == HEAPTIDE_OK);
        CHECK(waitpid(-1, NULL, __WALL | WNOHANG) == -1 && errno == ECHILD);
    }
}

static pthread_barrier_t turn;

static void *allocate_in_both_recordings(void *unused) {
    hold(8);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    hold(MIB);
    return unused;
}

STEP void restarting_with_a_finer_sample(void) {
    struct heaptide_options options = {sizeof options, .level = HEAPTIDE_LEVEL_SAMPLE, .sample_bytes = KIB * MIB,
                                       .track_above_bytes = KIB * MIB, .seed = 3};
    pthread_barrier_init(&turn, NULL, 2);
    CHECK(heaptide_start(&options, NULL) == HEAPTIDE_OK);
    pthread_t thread = start_thread(allocate_in_both_recordings, NULL);
    pthread_barrier_wait(&turn);
    options.sample_bytes = options.track_above_bytes = 0;
    CHECK(heaptide_stop(NULL) == HEAPTIDE_OK && heaptide_start(&options, NULL) == HEAPTIDE_OK);
    pthread_barrier_wait(&turn);
    join_thread(thread);
    struct heaptide_stats stats = {sizeof stats};
    CHECK(heaptide_stats(&stats, NULL) == HEAPTIDE_OK && stats.tracked_bytes == MIB);
}

static void *wait_for_the_stop(void *block) {
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    return block;
}

static void *allocate_slowly(void *block) {
    return heaptide_wrap_alloc(wait_for_the_stop, block, 8);
}

STEP void stopping_while_a_wrapped_allocator_waits(void) {
    pthread_barrier_init(&turn, NULL, 2);
    CHECK(heaptide_start(NULL, NULL) == HEAPTIDE_OK);
    pthread_t thread = start_thread(allocate_slowly, &turn);
    pthread_barrier_wait(&turn);
    CHECK(heaptide_stop(NULL) == HEAPTIDE_OK);
    pthread_barrier_wait(&turn);
    join_thread(thread);
}

MAIN(SCENARIO(unloading_between_measures), SCENARIO(recording_as_a_subreaper), SCENARIO(restarting_with_a_finer_sample),
     SCENARIO(stopping_while_a_wrapped_allocator_waits))
