#include "base/hash.h"
#include "puppet_ledger.h"
#include "unit.h"

enum { PART_BYTES = 16 << 10 };

static struct stage stage;
static struct puppet puppet;
static struct ht_ledger_time times;
static _Alignas(8) uint8_t part[PART_BYTES];

static int set_up(__attribute__((unused)) void **state) {
    stage_init(&stage, memfd_create("capture", 0), NULL, HT_MIB);
    puppet = puppet_start(&stage.recorder, PUPPET_PID, 0);
    memset(part, 0, sizeof part);
    ht_ledger_time_init(&times, &stage.recorder.readers.items[0]->rows, part, sizeof part);
    return 0;
}

static int tear_down(__attribute__((unused)) void **state) {
    ht_ledger_time_deinit(&times);
    puppet_end(&puppet);
    stage_deinit(&stage);
    return 0;
}

static struct ht_time_row *dirty_row(size_t index) {
    struct ht_time_header *header = (struct ht_time_header *)part;
    header->group_count = ht_max(header->group_count, (uint32_t)(index / HT_TIME_ROWS_PER_GROUP + 1));
    header->dirty[index / HT_TIME_ROWS_PER_GROUP] = 1;
    return (struct ht_time_row *)(part + ht_time_rows_offset(sizeof part)) + index;
}

TEST(time_is_read_once_and_never_runs_backward) {
    *dirty_row(20) = (struct ht_time_row){.key = {.slot = 1, .is_python = true}, .ns = 70, .samples = 2};
    assert_int_equal(ht_ledger_time_read(&times, false), 70);
    const struct ht_step *step = stage.recorder.pending.steps.items;
    assert_int_equal(step->series, HT_SERIES_PYTHON_TIME);
    assert_int_equal(step->change.samples, 2 * HT_ONE_BLOCK);
    assert_int_equal(ht_ledger_time_read(&times, true), 0);
    dirty_row(20)->ns = 50;
    assert_int_equal(ht_ledger_time_read(&times, false), 0);
    dirty_row(20)->ns = 100;
    assert_int_equal(ht_ledger_time_read(&times, false), 30);
}

TEST(a_row_waits_for_an_origin_that_is_newer_than_the_view) {
    uint32_t origin = puppet_node(&puppet, 0, HT_FRAME_MARKER, 0);
    *dirty_row(0) = (struct ht_time_row){.key = {.origin = origin}, .ns = 70};
    assert_int_equal(ht_ledger_time_read(&times, false), 0);
    ht_recorder_tick(&stage.recorder, 1);
    assert_int_equal(ht_ledger_time_read(&times, false), 70);
    assert_int_not_equal(stage.capture.rows.items[stage.recorder.pending.steps.items->row].node, 0);
}

TEST(only_what_the_kernel_has_counted_beyond_the_samples_is_added) {
    int64_t charged_ns = 70;
    ht_ledger_time_finish(&times, 60, &charged_ns);
    assert_int_equal(stage.recorder.pending.steps.count, 0);
    ht_ledger_time_finish(&times, 100, &charged_ns);
    assert_int_equal(stage.recorder.pending.steps.items->change.ns, 30);
    assert_int_equal(charged_ns, 100);
}

// Most of the words are small, so that they pass for ids and lengths.
static void fill_with_garbage(uint64_t seed) {
    for (size_t at = 0; at < sizeof part; at += sizeof(uint32_t)) {
        uint64_t random = ht_hash_mix(ht_hash_word(seed) + at);
        uint32_t word = (uint32_t)(random >> 32) >> (const unsigned[]){0, 22, 22, 30}[random % 4];
        memcpy(part + at, &word, sizeof word);
    }
}

TEST(garbage_gives_only_rows_and_steps_that_a_capture_may_have) {
    const struct ht_capture *capture = &stage.capture;
    for (uint64_t seed = 1; seed <= 200; seed++) {
        fill_with_garbage(seed);
        ht_ledger_time_deinit(&times);
        ht_ledger_time_init(&times, &stage.recorder.readers.items[0]->rows, part, sizeof part);
        ht_ledger_time_read(&times, seed % 2);
    }
    assert_true(stage.recorder.pending.steps.count > 1000);
    ht_vector_each (step, &stage.recorder.pending.steps) {
        assert_in_range(step->row, 1, capture->rows.count - 1);
        assert_in_range(capture->rows.items[step->row].thread, 1, capture->threads.count - 1);
        assert_true(capture->rows.items[step->row].node < capture->nodes.count && step->change.ns > 0);
    }
}

#define STAGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGED(time_is_read_once_and_never_runs_backward),
        STAGED(a_row_waits_for_an_origin_that_is_newer_than_the_view),
        STAGED(only_what_the_kernel_has_counted_beyond_the_samples_is_added),
        STAGED(garbage_gives_only_rows_and_steps_that_a_capture_may_have),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
