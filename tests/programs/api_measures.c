// Measures. Each scenario holds whether recording is on or not.
#include "api_calls.h"

static struct heaptide_measure *begin(bool current_thread_only) {
    struct heaptide_measure_options options = {sizeof options, current_thread_only};
    struct heaptide_measure *measure = NULL;
    SUCCEEDS(api.measure_begin(current_thread_only ? &options : NULL, &measure, &error));
    return measure;
}

static struct heaptide_measure_stats figures_of(const struct heaptide_measure *measure) {
    struct heaptide_measure_stats figures = {sizeof figures};
    api.measure_stats(measure, &figures);
    return figures;
}

STEP void a_measure_counts_exactly_the_blocks_born_inside_it(void) {
    void *older = hold(MIB);
    bool was_active = api.active();
    struct heaptide_measure *measure = begin(false);
    EQUAL(api.active(), was_active);
    free(older);
    void *kept = realloc(hold(10), 30);
    churn(1000, 7);
    HOLDS(figures_of(measure), live, 30, 1);
    SUCCEEDS(api.measure_end(measure, &error));
    free(kept);
    hold(MIB);
    SUCCEEDS(api.measure_end(measure, &error));
    HOLDS(figures_of(measure), live, 30, 1);
    HOLDS(figures_of(measure), peak, 37, 2);
    HOLDS(figures_of(measure), total, 7040, 1002);
    api.measure_destroy(measure);
    api.measure_destroy(NULL);
}

STEP void measures_nest_and_overlap(void) {
    struct heaptide_measure *outer = begin(false);
    void *first = hold(100);
    struct heaptide_measure *inner = begin(false);
    void *second = hold(20);
    free(first);
    HOLDS(figures_of(inner), peak, 20, 1);
    api.measure_destroy(inner);
    struct heaptide_measure *later = begin(false);
    hold(3);
    SUCCEEDS(api.measure_end(outer, &error));
    free(second);
    hold(4);
    HOLDS(figures_of(outer), peak, 120, 2);
    HOLDS(figures_of(outer), live, 23, 2);
    HOLDS(figures_of(later), live, 7, 2);
}

static void *handed_over[CREW];

static void swap_for_own_block(size_t member) {
    free(handed_over[member]);
    hold(1000);
}

STEP void a_measure_of_one_thread_still_sees_others_free_its_blocks(void) {
    hire_crew();
    struct heaptide_measure *own = begin(true), *everyones = begin(false);
    for (size_t member = 0; member < CREW; member++)
        handed_over[member] = hold(10);
    run_in_crew(swap_for_own_block);
    HOLDS(figures_of(own), total, CREW * 10, CREW);
    HOLDS(figures_of(own), live, 0, 0);
    HOLDS(figures_of(everyones), live, CREW * 1000, CREW);
}

STEP void spike(void) {
    churn(1, 5000);
}

STEP void flicker(void) {
    churn(1000, 10);
}

STEP void leak(void) {
    hold(300);
}

static void check_heaviest(const struct heaptide_measure *measure, enum heaptide_view view, const char *function,
                           size_t bytes, size_t stacks) {
    struct heaptide_stack top[8];
    EQUAL(api.measure_top_stacks(measure, view, top, COUNT(top), sizeof *top), stacks);
    EQUAL(top->bytes, bytes);
    CHECK(stack_mentions(top->id, function));
}

STEP void a_measure_has_stacks_for_its_peak_its_end_and_all_it_allocated(void) {
    struct heaptide_measure *measure = begin(false);
    spike();
    flicker();
    leak();
    for (int pass = 0; pass < 2; pass++) {
        check_heaviest(measure, HEAPTIDE_VIEW_PEAK, "spike", 5000, 1);
        check_heaviest(measure, HEAPTIDE_VIEW_LIVE, "leak", 300, 1);
        check_heaviest(measure, HEAPTIDE_VIEW_ALLOCATED, "flicker", 10000, 3);
        SUCCEEDS(api.measure_end(measure, &error));
    }
}

STEP void a_measure_counts_mappings_and_pools(void) {
    struct heaptide_measure *measure = begin(false);
    char *arena = map_anonymous(4 * PAGE);
    api.note_alloc(arena, 5);
    HOLDS(figures_of(measure), live, 4 * PAGE + 5, 2);
    api.note_free(arena);
    munmap(arena, PAGE);
    EQUAL(figures_of(measure).live_bytes, 3 * PAGE);
}

static void measure_anew(void) {
    struct heaptide_measure *measure = begin(false);
    hold(9);
    HOLDS(figures_of(measure), live, 9, 1);
}

STEP void a_forked_child_has_measures_of_its_own(void) {
    struct heaptide_measure *measure = begin(false);
    hold(100);
    in_forked_child(measure_anew);
    HOLDS(figures_of(measure), total, 100, 1);
}

STEP void many_small_blocks(void) {
    for (size_t i = 0; i < 20000; i++)
        hold(1000);
}

// With an `amount`, inside a measure and with a reset afterwards.
STEP void work(void) {
    struct heaptide_measure *measure = amount ? begin(false) : NULL;
    many_small_blocks();
    churn(1, 50 * MIB);
    api.measure_destroy(measure);
    if (amount)
        SUCCEEDS(api.reset(&error));
}

MAIN(SCENARIO(a_measure_counts_exactly_the_blocks_born_inside_it), SCENARIO(measures_nest_and_overlap),
     SCENARIO(a_measure_of_one_thread_still_sees_others_free_its_blocks),
     SCENARIO(a_measure_has_stacks_for_its_peak_its_end_and_all_it_allocated),
     SCENARIO(a_measure_counts_mappings_and_pools), SCENARIO(a_forked_child_has_measures_of_its_own), SCENARIO(work))
