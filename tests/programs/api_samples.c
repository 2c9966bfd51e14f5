// The reservoir of heaptide_drain_samples.
#include "api_calls.h"

enum { RESERVOIR = 100, BINS = 20, PER_BIN = 100, ROUNDS = 200 };

static struct heaptide_block samples[2 * RESERVOIR];
static uint64_t allocations;

static size_t drain(size_t capacity) {
    size_t filled;
    SUCCEEDS(api.drain_samples(samples, capacity, sizeof *samples, &filled, &allocations, &error));
    return filled;
}

STEP void parse_request(size_t size) {
    churn(1, size);
}

static void check_every_allocation_is_kept(enum heaptide_level level) {
    START(.level = level, .reservoir = RESERVOIR);
    parse_request(1);
    api.note_alloc(samples, 2);
    map_anonymous(PAGE);
    EQUAL(drain(COUNT(samples)), 3);
    EQUAL(allocations, 3);
    const size_t sizes[] = {[HEAPTIDE_DOMAIN_MALLOC] = 1, [HEAPTIDE_DOMAIN_POOL] = 2, [HEAPTIDE_DOMAIN_MAPPING] = PAGE};
    for (const struct heaptide_block *sample = samples; sample < samples + 3; sample++) {
        EQUAL(sample->size, sizes[sample->domain]);
        EQUAL(sample->thread, gettid());
        CHECK(stack_mentions(sample->stack, sample->size == 1 ? "parse_request" : __func__));
    }
    EQUAL(samples[0].size + samples[1].size + samples[2].size, 3 + PAGE);
    HOLDS(stats(), total, 3 + PAGE, 3);
    STOP();
}

STEP void a_sample_has_its_stack_size_domain_and_thread(void) {
    check_every_allocation_is_kept(HEAPTIDE_LEVEL_COUNT);
    check_every_allocation_is_kept(HEAPTIDE_LEVEL_EXACT);
}

STEP void draining_counts_every_allocation_and_begins_anew(void) {
    START(.reservoir = RESERVOIR);
    churn(12345, 8);
    EQUAL(drain(COUNT(samples)), RESERVOIR);
    EQUAL(allocations, 12345);
    EQUAL(drain(COUNT(samples)), 0);
    EQUAL(allocations, 0);
    churn(500, 16);
    EQUAL(drain(7), 7);
    CHECK(allocations == 500 && samples[6].size == 16 && samples[7].size == 8);
}

STEP void draining_needs_a_reservoir(void) {
    START();
    size_t filled;
    FAILS(api.drain_samples(samples, 1, sizeof *samples, &filled, &allocations, &error), HEAPTIDE_BAD_STATE,
          "reservoir");
}

// A block's size tells its bin.
static void fill_bins(size_t first, size_t end) {
    for (size_t bin = first; bin < end; bin++)
        churn(PER_BIN, 1 + bin * KIB);
}

static void check_uniformity(void (*allocate)(void), size_t capacity) {
    double seen[BINS] = {0}, expected = (double)(ROUNDS * capacity) / BINS, chi_square = 0;
    for (int round = 0; round < ROUNDS; round++) {
        allocate();
        EQUAL(drain(capacity), capacity);
        EQUAL(allocations, BINS * PER_BIN);
        for (size_t i = 0; i < capacity; i++)
            seen[samples[i].size / KIB]++;
    }
    for (size_t bin = 0; bin < BINS; bin++)
        chi_square += (seen[bin] - expected) * (seen[bin] - expected) / expected;
    // With 19 degrees of freedom, chance exceeds this once in a million.
    WITHIN((uint64_t)chi_square, 0, 63);
}

static void allocate_alone(void) {
    fill_bins(0, BINS);
}

STEP void the_sample_favours_no_size_and_no_moment(void) {
    START(.reservoir = RESERVOIR);
    check_uniformity(allocate_alone, RESERVOIR);
}

STEP void a_part_of_the_reservoir_is_uniform_too(void) {
    START(.reservoir = 10 * RESERVOIR, .level = HEAPTIDE_LEVEL_EXACT);
    check_uniformity(allocate_alone, RESERVOIR / 4);
}

static pid_t thread_of_bin[BINS];

static void fill_an_unequal_share(size_t member) {
    static const size_t bounds[CREW + 1] = {0, 1, 3, 7, BINS};
    fill_bins(bounds[member], bounds[member + 1]);
    for (size_t bin = bounds[member]; bin < bounds[member + 1]; bin++)
        thread_of_bin[bin] = gettid();
}

static void allocate_in_crew(void) {
    run_in_crew(fill_an_unequal_share);
}

STEP void the_sample_favours_no_thread(void) {
    hire_crew();
    START(.reservoir = RESERVOIR);
    check_uniformity(allocate_in_crew, RESERVOIR);
    for (size_t i = 0; i < RESERVOIR; i++)
        EQUAL(samples[i].thread, thread_of_bin[samples[i].size / KIB]);
}

MAIN(SCENARIO(a_sample_has_its_stack_size_domain_and_thread),
     SCENARIO(draining_counts_every_allocation_and_begins_anew), SCENARIO(draining_needs_a_reservoir),
     SCENARIO(the_sample_favours_no_size_and_no_moment), SCENARIO(a_part_of_the_reservoir_is_uniform_too),
     SCENARIO(the_sample_favours_no_thread))
