// What heaptide_stats says.
#include <malloc.h>

#include "api_calls.h"

enum { BLOCKS = 20000 };
static void *blocks[CREW][BLOCKS];

static void follow_a_model(enum heaptide_level level) {
    static size_t sizes[500];
    struct heaptide_stats model = {0};
    uint64_t state = level;
    START(.level = level);
    for (int step = 0; step < 50000; step++) {
        size_t slot = random_below(&state, COUNT(sizes)), way = random_below(&state, 5);
        size_t size = 1 + random_below(&state, (size_t)1 << random_below(&state, 20));
        void **block = &blocks[0][slot];
        model.live_bytes += size - sizes[slot];
        model.live_count += !sizes[slot];
        model.total_bytes += sizes[slot] = size;
        if (model.live_bytes > model.peak_bytes) {
            model.peak_bytes = model.live_bytes;
            model.peak_count = model.live_count;
        }
        if (way == 0) {
            *block = realloc(*block, size);
        } else {
            free(*block);
            *block = way == 1 ? calloc(1, size) : malloc(size);
        }
        if (step % 5000 == 4999) {
            HOLDS(stats(), live, model.live_bytes, model.live_count);
            HOLDS(stats(), peak, model.peak_bytes, model.peak_count);
            HOLDS(stats(), total, model.total_bytes, step + 1);
        }
    }
}

STEP void the_count_level_is_right_to_the_byte(void) {
    follow_a_model(HEAPTIDE_LEVEL_COUNT);
}

STEP void the_exact_level_is_right_to_the_byte(void) {
    follow_a_model(HEAPTIDE_LEVEL_EXACT);
}

STEP void aligned_blocks_the_c_librarys_own_and_mappings_count_once(void) {
    START();
    void *aligned[] = {keep(aligned_alloc(64, 128)), keep(memalign(PAGE, 1000)), NULL, keep(strdup(keep("abc")))};
    CHECK(posix_memalign(&aligned[2], 256, 10) == 0);
    char *mapping = map_anonymous(3 * PAGE);
    HOLDS(stats(), live, 1142 + 3 * PAGE, 5);
    munmap(mapping, 3 * PAGE);
    for (size_t i = 0; i < COUNT(aligned); i++)
        free(aligned[i]);
    HOLDS(stats(), live, 0, 0);
}

static void fill_own_row(size_t member) {
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[member][i] = malloc(100);
}

static void free_half_of_the_next_row(size_t member) {
    for (size_t i = 0; i < BLOCKS; i += 2)
        free(blocks[(member + 1) % CREW][i]);
}

STEP void threads_that_free_each_others_blocks_are_counted_exactly(void) {
    hire_crew();
    START();
    run_in_crew(fill_own_row);
    run_in_crew(free_half_of_the_next_row);
    HOLDS(stats(), live, CREW * BLOCKS * 50, CREW * BLOCKS / 2);
    HOLDS(stats(), total, CREW * BLOCKS * 100, CREW * BLOCKS);
    WITHIN(stats().peak_bytes, CREW * BLOCKS * 100, CREW * 64 * KIB);
}

// Holds 20 MB in small blocks, and two blocks that are sure to have a stack.
static struct heaptide_stats tiers_at(enum heaptide_level level) {
    START(.level = level, .track_above_bytes = 10000);
    for (size_t i = 0; i < BLOCKS; i++)
        hold(1000);
    hold(10000);
    hold(MIB);
    struct heaptide_stats now = stats();
    EQUAL(now.level, level);
    HOLDS(now, live, now.untracked_bytes + now.sampled_bytes + now.tracked_bytes,
          now.untracked_count + now.sampled_count + now.tracked_count);
    return now;
}

STEP void at_the_count_level_most_small_blocks_are_untracked(void) {
    struct heaptide_stats now = tiers_at(HEAPTIDE_LEVEL_COUNT);
    HOLDS(now, tracked, MIB + 10000, 2);
    HOLDS(now, untracked, 1000 * BLOCKS - now.sampled_bytes, BLOCKS - now.sampled_count);
    EQUAL(now.sampled_bytes, 1000 * now.sampled_count);
    SAMPLED(now.sampled_count * 64 * KIB, 1000 * BLOCKS);
}

STEP void at_the_sample_level_the_samples_stand_for_the_small_blocks(void) {
    struct heaptide_stats now = tiers_at(HEAPTIDE_LEVEL_SAMPLE);
    HOLDS(now, tracked, MIB + 10000, 2);
    HOLDS(now, untracked, 0, 0);
    SAMPLED(now.sampled_bytes, 1000 * BLOCKS);
    SAMPLED(now.sampled_count * 1000, 1000 * BLOCKS);
}

STEP void at_the_exact_level_every_block_is_tracked(void) {
    struct heaptide_stats now = tiers_at(HEAPTIDE_LEVEL_EXACT);
    HOLDS(now, tracked, 1000 * BLOCKS + MIB + 10000, BLOCKS + 2);
}

STEP void the_overhead_follows_the_heap_and_is_a_fraction_of_it(void) {
    START();
    hold(1);
    uint64_t at_first = stats().overhead_bytes;
    CHECK(at_first > 0 && at_first < 4 * MIB);
    for (size_t i = 0; i < 320000; i++)
        hold(100);
    uint64_t added = stats().overhead_bytes - at_first;
    CHECK(added > 320000 && added < 16000000);
}

static void print_allocator(void) {
    struct heaptide_stats now = stats();
    printf("%s %lu %lu %lu\n", now.allocator_name, now.allocator_used_bytes, now.allocator_capacity_bytes,
           now.live_bytes);
}

// Prints a line before the start, and one each with nothing, 20 MB and nothing again.
STEP void allocator_figures(void) {
    print_allocator();
    START();
    print_allocator();
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[0][i] = hold(1000);
    print_allocator();
    for (size_t i = 0; i < BLOCKS; i++)
        free(blocks[0][i]);
    print_allocator();
}

MAIN(SCENARIO(the_count_level_is_right_to_the_byte), SCENARIO(the_exact_level_is_right_to_the_byte),
     SCENARIO(aligned_blocks_the_c_librarys_own_and_mappings_count_once),
     SCENARIO(threads_that_free_each_others_blocks_are_counted_exactly),
     SCENARIO(at_the_count_level_most_small_blocks_are_untracked),
     SCENARIO(at_the_sample_level_the_samples_stand_for_the_small_blocks),
     SCENARIO(at_the_exact_level_every_block_is_tracked),
     SCENARIO(the_overhead_follows_the_heap_and_is_a_fraction_of_it), SCENARIO(allocator_figures))
