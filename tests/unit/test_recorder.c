#include <sys/stat.h>

#include "base/clock.h"
#include "base/hash.h"
#include "capture/reader.h"
#include "puppet_ledger.h"
#include "unit.h"

enum { CAP_BYTES = 256 << 10, TICK_NS = 1000 };

static struct stage stage;
static char path[32];

static int set_up(__attribute__((unused)) void **state) {
    memcpy(path, "capture-XXXXXX", sizeof "capture-XXXXXX");
    int fd = mkstemp(path);
    stage_init(&stage, fd, path, CAP_BYTES);
    return fd < 0;
}

static int tear_down(__attribute__((unused)) void **state) {
    stage_deinit(&stage);
    return unlink(path);
}

static void tick(int64_t now_ns) {
    ht_recorder_tick(&stage.recorder, now_ns);
    assert_true(ht_writer_flush(stage.writer, &(struct ht_error){0}));
}

static struct ht_run *finish(int64_t now_ns) {
    ht_recorder_finish(&stage.recorder, now_ns);
    assert_true(ht_writer_flush(stage.writer, &(struct ht_error){0}));
    return ht_capture_run(&stage.capture);
}

static uint32_t new_row(struct puppet *puppet, uint32_t line) {
    return puppet_row(puppet, puppet_node(puppet, 0, HT_FRAME_PYTHON, line), 1);
}

static int64_t file_bytes(void) {
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_size;
}

// Each second one of 200 sites takes or frees a block, a leak grows, and on the third day there is a brief spike.
TEST(a_week_stays_under_the_cap_and_keeps_its_totals_and_its_peak) {
    enum { SITES = 200, WEEK_S = 7 * 24 * 3600, SPIKE_S = 200000, SPIKE_BYTES = 1 << 30, LEAK_BYTES = 16 };
    struct puppet puppet = puppet_start(&stage.recorder, PUPPET_PID, 0);
    uint32_t leak = new_row(&puppet, 1), spike = new_row(&puppet, 2), sites[SITES];
    int64_t held[SITES] = {0}, allocated = SPIKE_BYTES, peak_bytes = 0;
    for (uint32_t i = 0; i < SITES; i++)
        sites[i] = new_row(&puppet, 3 + i);
    for (int64_t second = 1; second <= WEEK_S; second++) {
        uint64_t random = ht_hash_mix((uint64_t)second), site = random % SITES;
        int64_t bytes = held[site] ? -held[site] : (int64_t)(random >> 48) + 1, now_ns = second * HT_SECOND;
        held[site] += bytes;
        allocated += ht_max(bytes, 0) + LEAK_BYTES;
        puppet_count(&puppet, sites[site], bytes, now_ns);
        puppet_count(&puppet, leak, LEAK_BYTES, now_ns);
        if (second == SPIKE_S) {
            puppet_count(&puppet, spike, SPIKE_BYTES, now_ns);
            peak_bytes = puppet.live_bytes;
            puppet_count(&puppet, spike, -SPIKE_BYTES, now_ns);
        }
        tick(now_ns);
        assert_true(second % 97 || file_bytes() <= CAP_BYTES);
        assert_true(ht_timeline_bytes(&stage.capture) <= 4 * CAP_BYTES);
    }
    puppet_end(&puppet);
    finish((WEEK_S + 1) * HT_SECOND);

    struct ht_capture saved;
    assert_true(ht_capture_open(&saved, path, &(struct ht_error){0}));
    assert_int_equal(ht_capture_run(&saved)->peak_bytes, peak_bytes);
    assert_int_equal(ht_capture_run(&saved)->peak_ns, SPIKE_S * HT_SECOND);
    int64_t end_bytes = 0, highest = 0, longest_gap_ns = 0;
    ht_vector_each (row, &saved.rows) {
        allocated -= row->total.bytes;
        end_bytes += row->end.bytes;
    }
    assert_int_equal(allocated, 0);
    assert_int_equal(end_bytes, puppet.live_bytes);
    for (const struct ht_tick *each = saved.ticks.items + 1; each < saved.ticks.items + saved.ticks.count; each++) {
        highest = ht_max(highest, each->usage.heap_high_bytes);
        longest_gap_ns = ht_max(longest_gap_ns, each->usage.time_ns - each[-1].usage.time_ns);
    }
    assert_int_equal(highest, peak_bytes);
    assert_in_range(longest_gap_ns, 0, WEEK_S / 20 * HT_SECOND);
    ht_capture_deinit(&saved);
}

TEST(processes_that_ran_one_after_another_within_a_tick_are_not_added_up) {
    struct puppet parent = puppet_start(&stage.recorder, PUPPET_PID, 0);
    puppet_count(&parent, new_row(&parent, 1), 10, 1);
    tick(TICK_NS);
    for (int i = 1; i <= 3; i++) {
        int64_t start_ns = TICK_NS + 300 * i;
        struct puppet child = puppet_start(&stage.recorder, PUPPET_PID + i, start_ns);
        puppet_count(&child, new_row(&child, 2), 100 + i, start_ns + 1);
        child.header->exit_time_ns = start_ns + 2;
        puppet_end(&child);
    }
    puppet_end(&parent);
    assert_int_equal(finish(2 * TICK_NS)->peak_bytes, 10 + 103);
    assert_int_equal(stage.capture.ticks.items[2].usage.heap_bytes, 10);
}

TEST(a_process_that_ended_unchanged_leaves_the_trees_peak) {
    struct puppet parent = puppet_start(&stage.recorder, PUPPET_PID, 0);
    struct puppet child = puppet_start(&stage.recorder, PUPPET_PID + 1, 0);
    puppet_count(&child, new_row(&child, 1), 100, 1);
    tick(TICK_NS);
    child.header->exit_time_ns = TICK_NS + 1;
    puppet_end(&child);
    puppet_count(&parent, new_row(&parent, 2), 101, TICK_NS + 2);
    puppet_end(&parent);
    assert_int_equal(finish(2 * TICK_NS)->peak_bytes, 101);
}

TEST(a_brief_peak_is_added_to_the_others_at_the_nearer_tick) {
    struct puppet first = puppet_start(&stage.recorder, PUPPET_PID, 0);
    struct puppet second = puppet_start(&stage.recorder, PUPPET_PID + 1, 0);
    uint32_t brief = new_row(&first, 1), growing = new_row(&second, 2);
    puppet_count(&second, growing, 5, 1);
    tick(TICK_NS);
    puppet_count(&first, brief, 100, TICK_NS + 10);
    puppet_count(&first, brief, -100, TICK_NS + 20);
    puppet_count(&second, growing, 50, 2 * TICK_NS - 10);
    tick(2 * TICK_NS);
    assert_int_equal(ht_capture_run(&stage.capture)->peak_bytes, 105);
    puppet_count(&first, brief, 60, 3 * TICK_NS - 10);
    assert_int_equal(finish(3 * TICK_NS)->peak_bytes, 115);
    puppet_end(&first);
    puppet_end(&second);
}

TEST(a_process_that_had_grown_just_before_is_not_taken_at_the_tick_before_that) {
    struct puppet parent = puppet_start(&stage.recorder, PUPPET_PID, 0);
    puppet_count(&parent, new_row(&parent, 1), 20, 1);
    struct puppet child = puppet_start(&stage.recorder, PUPPET_PID + 1, 2);
    puppet_count(&child, new_row(&child, 2), 40, 3);
    child.header->exit_time_ns = 4;
    puppet_end(&child);
    puppet_end(&parent);
    assert_int_equal(finish(TICK_NS)->peak_bytes, 60);
}

struct actor {
    struct puppet puppet;
    uint32_t rows[3];
    int64_t held[3];
};

// Starts, allocates, frees or ends.
static void act_at_random(struct actor *actor, uint64_t random, int64_t now_ns) {
    size_t site = random / 16 % HT_COUNT(actor->rows);
    if (!actor->puppet.header) {
        *actor = (struct actor){puppet_start(&stage.recorder, PUPPET_PID + (int)now_ns, now_ns)};
        for (uint32_t i = 0; i < HT_COUNT(actor->rows); i++)
            actor->rows[i] = new_row(&actor->puppet, i);
    } else if (random % 16) {
        int64_t bytes = actor->held[site] ? -actor->held[site] : (int64_t)(random >> 58) + now_ns;
        actor->held[site] += bytes;
        puppet_count(&actor->puppet, actor->rows[site], bytes, now_ns);
    } else {
        actor->puppet.header->exit_time_ns = now_ns;
        puppet_end(&actor->puppet);
        actor->puppet = (struct puppet){0};
    }
}

// Sizes grow with time, so that there are many peaks.
TEST(in_any_tree_the_rows_add_up_to_the_peak_and_no_tick_is_above_it) {
    struct actor actors[5] = {0};
    struct puppet first = puppet_start(&stage.recorder, PUPPET_PID, 0);
    for (int64_t now_ns = 1; now_ns < 20000; now_ns++) {
        uint64_t random = ht_hash_mix((uint64_t)now_ns);
        if (random % 7) {
            act_at_random(&actors[random / 7 % HT_COUNT(actors)], ht_hash_mix(random), now_ns);
            continue;
        }
        tick(now_ns);
        int64_t live_bytes = 0;
        for (size_t i = 0; i < HT_COUNT(actors); i++)
            live_bytes += actors[i].puppet.live_bytes;
        assert_int_equal(ht_capture_run(&stage.capture)->peak_bytes, stage.recorder.peak.bytes);
        assert_in_range(live_bytes, 0, stage.recorder.peak.bytes);
    }
    puppet_end(&first);
}

TEST(a_block_that_was_counted_just_before_death_is_in_the_peak) {
    struct puppet puppet = puppet_start(&stage.recorder, PUPPET_PID, 0);
    uint32_t row = new_row(&puppet, 1);
    puppet_count(&puppet, row, 10, 1);
    tick(TICK_NS);
    puppet_count(&puppet, row, 5, TICK_NS + 1);
    puppet.header->peak_bytes = 10;
    puppet.header->dirty[row / HT_IDS_PER_GROUP] = 0;
    puppet_end(&puppet);
    assert_int_equal(finish(2 * TICK_NS)->peak_bytes, 15);
}

TEST(a_first_process_that_stopped_recording_keeps_its_end_however_late_it_asks) {
    struct puppet puppet = puppet_start(&stage.recorder, PUPPET_PID, 0);
    puppet_count(&puppet, new_row(&puppet, 1), 10, 1);
    puppet.header->stop_time_ns = 2;
    for (int64_t i = 1; i <= 3; i++)
        tick(i * TICK_NS);
    finish(4 * TICK_NS);
    assert_int_equal(stage.capture.processes.items[1].ending, HT_ENDING_STOPPED);
    assert_int_equal(stage.capture.processes.items[1].end_ns, 2);
    assert_false(stage.capture.images.items[1].left_early);
    assert_int_equal(stage.recorder.readers.count, 0);
    puppet_end(&puppet);
}

static struct ht_ledger_event nth_event(uint32_t row, int64_t n) {
    uint64_t random = ht_hash_mix((uint64_t)n);
    return (struct ht_ledger_event){n * HT_MICROSECOND,
                                    ht_hash_mix(random % 16),
                                    random % 3 ? 24 : random % 5 - 1,
                                    row,
                                    1,
                                    (uint16_t)(random % 7 % HT_EVENT_END)};
}

TEST(the_event_log_survives_rewrites_and_ends_under_the_cap) {
    enum { TICKS = 6000, EVENTS_PER_TICK = 4 };
    ht_writer_start_log(stage.writer);
    tick(0);
    struct puppet puppet = puppet_start(&stage.recorder, PUPPET_PID, 0);
    uint32_t row = new_row(&puppet, 1);
    struct ht_ledger_events *ring = puppet_ring(&puppet);
    for (int64_t n = 1; n <= TICKS * EVENTS_PER_TICK; n++) {
        puppet_log(ring, nth_event(row, n));
        if (n % EVENTS_PER_TICK == 0)
            tick(n * HT_MICROSECOND);
        assert_true(n % 97 || file_bytes() <= CAP_BYTES);
    }
    assert_true(ring->is_closed);
    puppet_end(&puppet);
    assert_int_equal(finish(HT_SECOND)->log, HT_LOG_CUT);

    struct ht_capture saved;
    assert_true(ht_capture_open(&saved, path, &(struct ht_error){0}));
    struct ht_event_reader reader = {&saved};
    int64_t count = 0;
    for (const struct ht_event *event; (event = ht_event_reader_next(&reader));) {
        struct ht_ledger_event logged = nth_event(row, ++count);
        struct ht_event expected = {logged.time_ns, logged.address, logged.size, 1, 1, 1, logged.kind};
        assert_memory_equal(event, &expected, sizeof expected);
    }
    assert_false(reader.has_failed);
    assert_in_range(count, TICKS, TICKS * EVENTS_PER_TICK);
    ht_event_reader_deinit(&reader);
    ht_capture_deinit(&saved);
}

TEST(a_ring_that_claims_too_much_ends_the_log_with_a_warning) {
    ht_writer_start_log(stage.writer);
    struct puppet puppet = puppet_start(&stage.recorder, PUPPET_PID, 0);
    struct ht_ledger_events *ring = puppet_ring(&puppet);
    ring->written = HT_LEDGER_EVENTS + 1;
    tick(TICK_NS);
    assert_true(ring->is_closed);
    assert_int_equal(ht_capture_run(&stage.capture)->log, HT_LOG_CUT);
    assert_int_equal(stage.capture.warnings.count - 1, 1);
    puppet_end(&puppet);
}

TEST(a_ledger_that_could_shrink_is_refused) {
    int fd = memfd_create("unsealed", MFD_ALLOW_SEALING);
    assert_int_equal(ftruncate(fd, (off_t)PUPPET_FILE_BYTES), 0);
    ht_recorder_admit(&stage.recorder, &(struct ht_arrival){.pid = PUPPET_PID, .fd = fd}, 0);
    assert_int_equal(stage.recorder.readers.count, 0);
    assert_int_equal(stage.capture.warnings.count - 1, 1);
}

int main(void) {
#define STAGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        STAGED(a_week_stays_under_the_cap_and_keeps_its_totals_and_its_peak),
        STAGED(processes_that_ran_one_after_another_within_a_tick_are_not_added_up),
        STAGED(a_process_that_ended_unchanged_leaves_the_trees_peak),
        STAGED(a_brief_peak_is_added_to_the_others_at_the_nearer_tick),
        STAGED(a_process_that_had_grown_just_before_is_not_taken_at_the_tick_before_that),
        STAGED(in_any_tree_the_rows_add_up_to_the_peak_and_no_tick_is_above_it),
        STAGED(a_block_that_was_counted_just_before_death_is_in_the_peak),
        STAGED(a_first_process_that_stopped_recording_keeps_its_end_however_late_it_asks),
        STAGED(the_event_log_survives_rewrites_and_ends_under_the_cap),
        STAGED(a_ring_that_claims_too_much_ends_the_log_with_a_warning),
        STAGED(a_ledger_that_could_shrink_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
