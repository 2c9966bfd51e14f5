// The peak, against the true running total. Each counter plays one thread.
#include <stdlib.h>

#include "agent.h"
#include "agent/store/peak.h"

enum { THREADS = 5, MOST_BLOCKS = 64 };

static struct {
    struct ht_peak_counter counters[THREADS];
    int64_t sizes[MOST_BLOCKS]; // 0 where there is no block.
    struct ht_tally live, peak;
} model;

static void begin(bool logs_events) {
    memset(&model, 0, sizeof model);
    header.peak_bytes = 0;
    ht_settings.logs_events = logs_events; // With the log, threads never count as running in parallel.
    ht_peak_start();
    for (size_t i = 0; i < THREADS; i++)
        ht_peak_register(&model.counters[i]);
}

// The block that is freed may be any thread's.
static void allocate_or_free(size_t thread, uint64_t largest) {
    int64_t *size = &model.sizes[random_below(MOST_BLOCKS)];
    struct ht_tally block = {*size ? *size : 1 + (int64_t)random_below(largest), HT_ONE_BLOCK};
    (*size ? ht_peak_subtract : ht_peak_add)(&model.counters[thread], block);
    model.live = (*size ? ht_tally_minus : ht_tally_plus)(model.live, block);
    model.peak = model.live.bytes > model.peak.bytes ? model.live : model.peak;
    *size = *size ? 0 : block.bytes;
}

TEST(threads_that_take_turns_have_their_peak_to_the_byte) {
    for (uint64_t largest = 16; largest <= HT_MIB; largest *= 16) {
        begin(true);
        for (size_t i = 0, thread = 0; i < 20000; i++) {
            thread = random_below(10) ? thread : random_below(THREADS);
            allocate_or_free(thread, largest);
            assert_int_equal(header.peak_bytes, model.peak.bytes);
            assert_int_equal(ht_peak.high.blocks, model.peak.blocks);
        }
    }
}

TEST(parallel_threads_are_off_by_at_most_the_slack_of_each) {
    begin(false);
    ht_peak.token = HT_PEAK_PARALLEL;
    for (size_t i = 0; i < 100000; i++) {
        allocate_or_free(random_below(THREADS), 2 * HT_PEAK_SLACK);
        assert_true(llabs(ht_peak.total - model.live.bytes) <= THREADS * HT_PEAK_SLACK);
        assert_true(llabs(header.peak_bytes - model.peak.bytes) <= THREADS * HT_PEAK_SLACK);
    }
    for (size_t i = 0; i < THREADS; i++)
        ht_peak_retire(&model.counters[i]);
    assert_int_equal(ht_peak.total, model.live.bytes);
    assert_int_equal(ht_peak.total_blocks, model.live.blocks);
}

TEST(a_thread_that_is_left_alone_takes_the_token_back) {
    begin(false);
    ht_peak.token = HT_PEAK_PARALLEL;
    for (size_t i = 0; i < 2000; i++)
        allocate_or_free(1, 100);
    assert_ptr_equal(ht_peak.token, &model.counters[1]);
}

TEST(restarting_lowers_the_high_to_what_is_live_and_keeps_the_peak) {
    begin(true);
    while (model.live.bytes == model.peak.bytes)
        allocate_or_free(random_below(THREADS), 1000);
    ht_peak_restart_high();
    assert_int_equal(ht_peak.high.bytes, model.live.bytes);
    assert_int_equal(header.peak_bytes, model.peak.bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_take_turns_have_their_peak_to_the_byte),
        cmocka_unit_test(parallel_threads_are_off_by_at_most_the_slack_of_each),
        cmocka_unit_test(a_thread_that_is_left_alone_takes_the_token_back),
        cmocka_unit_test(restarting_lowers_the_high_to_what_is_live_and_keeps_the_peak),
    };
    return cmocka_run_group_tests(tests, start_agent, NULL);
}
