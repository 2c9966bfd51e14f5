// Verdicts on made-up histories. The run lasts ten seconds.
#include "capture/folding.h"
#include "histories.h"

#define APP "/home/me/app.py"
#define SIZE (32.0 * HT_MIB)

static const struct shape *shape_of(double size_at(double, const double *)) {
    const struct shape *shape = shapes;
    while (shape->size_at != size_at)
        shape++;
    return shape;
}

static struct simulated_row counted(double size_at(double, const double *), uint32_t node, double scale_bytes) {
    struct simulated_row row = simulate(shape_of(size_at), 1, node, scale_bytes, false);
    row.dials[0] = row.dials[1] = row.dials[2] = 0.5;
    return row;
}

static void assert_rate(const struct ht_site *site, double bytes_per_second, double tolerance) {
    assert_int_equal(site->verdict, HT_GROWING);
    assert_in_range(llround(site->bytes_per_second), llround(bytes_per_second * (1 - tolerance)),
                    llround(bytes_per_second * (1 + tolerance)));
}

static void most_leaks_of_every_shape_are_found_with_few_false_alarms(__attribute__((unused)) void **state) {
    enum { TRIES = 60 };
    size_t flagged[2] = {0}, tried[2] = {0};
    random_state = 1;
    for (const struct shape *shape = shapes; shape < shapes + HT_COUNT(shapes); shape++) {
        size_t count = 0;
        for (size_t try = 0; try < TRIES; try++)
            count += seems_to_leak(shape);
        if (shape->leaks ? count < TRIES * 2 / 3 : count > TRIES / 4)
            fail_msg("%s is growing %zu times in %d", shape->name, count, TRIES);
        flagged[shape->leaks] += count;
        tried[shape->leaks] += TRIES;
    }
    print_message("found %zu of %zu, with %zu false alarms in %zu\n", flagged[1], tried[1], flagged[0], tried[0]);
    assert_true(flagged[true] * 100 >= tried[true] * 90);
    assert_true(flagged[false] * 100 <= tried[false] * 5);
}

static void the_stated_error_of_a_rate_is_its_real_one(__attribute__((unused)) void **state) {
    enum { TRIES = 200 };
    double squares = 0;
    random_state = 2;
    for (size_t try = 0; try < TRIES; try++) {
        start_capture(NULL);
        struct simulated_row row = simulate(shape_of(even_leak), 1, python(0, "leak", APP, 1), SIZE, true);
        record_rows(&row, 1);
        HT_AUTO_LEAKS struct ht_leaks leaks;
        find_leaks(&leaks);
        assert_int_equal(leaks.growing_count, 1);
        squares += pow((leaks.bytes_per_second - SIZE / 10) / leaks.bytes_per_second_error, 2);
        end_capture(NULL);
    }
    assert_in_range(llround(100 * sqrt(squares / (double)TRIES)), 80, 130);
}

static void growing_sites_come_first_and_the_others_by_size(__attribute__((unused)) void **state) {
    struct simulated_row rows[] = {counted(loaded_once, python(0, "load", APP, 1), 4 * SIZE),
                                   counted(even_leak, python(0, "slow", APP, 2), SIZE / 8),
                                   counted(filled_cache, python(0, "cache", APP, 3), 2 * SIZE),
                                   counted(batches, python(0, "batch", APP, 4), SIZE),
                                   counted(leak_that_starts_late, python(0, "late", APP, 5), SIZE)};
    record_rows(rows, HT_COUNT(rows));
    HT_AUTO_LEAKS struct ht_leaks leaks;
    find_leaks(&leaks);
    assert_int_equal(leaks.sites.count, 5);
    assert_rate(&leaks.sites.items[0], SIZE / 5, 0.05);
    assert_rate(&leaks.sites.items[1], SIZE / 80, 0.03);
    assert_int_equal(leaks.sites.items[2].verdict, HT_STEADY);
    assert_int_equal(leaks.sites.items[3].verdict, HT_PLATEAU);
    assert_int_equal(leaks.sites.items[3].amount.tally.bytes, 2 * SIZE);
    assert_int_equal(leaks.sites.items[4].verdict, HT_PLATEAU);
}

static void the_rate_beside_a_cache_is_that_of_the_leak_alone(__attribute__((unused)) void **state) {
    struct simulated_row row = counted(leak_beside_a_cache, python(0, "both", APP, 1), SIZE);
    record_rows(&row, 1);
    HT_AUTO_LEAKS struct ht_leaks leaks;
    find_leaks(&leaks);
    assert_rate(leaks.sites.items, SIZE / 10, 0.08);
}

static void a_helper_that_a_leak_shares_with_a_large_cache_makes_two_sites(__attribute__((unused)) void **state) {
    random_state = 3;
    uint32_t leaky = python(python(0, "audit", APP, 20), "make", APP, 5);
    uint32_t cached = python(python(0, "remember", APP, 10), "make", APP, 5);
    struct simulated_row rows[] = {simulate(shape_of(even_leak), 1, leaky, SIZE / 8, true),
                                   simulate(shape_of(noise), 1, cached, 16 * SIZE, true)};
    record_rows(rows, HT_COUNT(rows));
    HT_AUTO_LEAKS struct ht_leaks leaks;
    find_leaks(&leaks);
    const struct ht_site *sites = leaks.sites.items;
    assert_int_equal(leaks.sites.count, 2);
    assert_rate(sites, SIZE / 80, 0.5);
    assert_int_equal(sites[0].node, leaky);
    assert_int_equal(sites[1].verdict, HT_PLATEAU);
    assert_int_equal(sites[0].member, sites[1].member);
    assert_true(sites[0].caller && sites[1].caller && sites[0].caller != sites[1].caller);
}

static void a_small_cache_is_no_caller_of_the_leak_whose_helper_it_shares(__attribute__((unused)) void **state) {
    enum { TRIES = 200, ROUTES = 8 };
    size_t blamed = 0;
    random_state = 5;
    for (size_t try = 0; try < TRIES; try++) {
        start_capture(NULL);
        struct simulated_row rows[ROUTES + 1];
        rows[ROUTES] =
            simulate(shape_of(even_leak), 1, python(python(0, "audit", APP, 20), "make", APP, 5), SIZE / 4, true);
        for (uint32_t i = 0; i < ROUTES; i++) {
            uint32_t node = python(python(python(0, "route", APP, 30 + i), "remember", APP, 10), "make", APP, 5);
            rows[i] = simulate(shape_of(filled_cache), 1, node, SIZE / 128, true);
            rows[i].dials[0] /= 2; // It is full before the middle of the run.
        }
        record_rows(rows, HT_COUNT(rows));
        HT_AUTO_LEAKS struct ht_leaks leaks;
        find_leaks(&leaks);
        blamed += leaks.sites.items[0].callers.count > 1;
        end_capture(NULL);
    }
    assert_in_range(blamed, 0, TRIES / 50);
}

static void a_leak_is_told_from_a_cache_on_its_own_stack_by_its_allocator(__attribute__((unused)) void **state) {
    uint32_t node = python(0, "both", APP, 1);
    struct simulated_row rows[] = {counted(even_leak, node, SIZE / 32), counted(noise, node, 8 * SIZE)};
    capture.rows.items[rows[0].id].allocator = HT_ALLOCATOR_PYTHON_OBJECT;
    record_rows(rows, HT_COUNT(rows));
    HT_AUTO_LEAKS struct ht_leaks leaks;
    find_leaks(&leaks);
    assert_int_equal(leaks.sites.count, 2);
    assert_rate(leaks.sites.items, SIZE / 320, 0.03);
}

static double what_an_even_leak_leaves(double time, __attribute__((unused)) const double *dials) {
    return 1 - time;
}

static void one_caller_that_pushes_another_out_of_a_full_cache_is_no_leak(__attribute__((unused)) void **state) {
    const struct shape yielding = {NAMED(what_an_even_leak_leaves)};
    struct simulated_row rows[] = {
        counted(even_leak, python(python(0, "new", APP, 20), "put", APP, 5), SIZE),
        simulate(&yielding, 1, python(python(0, "old", APP, 10), "put", APP, 5), SIZE, false)};
    record_rows(rows, HT_COUNT(rows));
    HT_AUTO_LEAKS struct ht_leaks leaks;
    find_leaks(&leaks);
    assert_int_equal(leaks.growing_count, 0);
}

static void a_warm_up_through_many_callers_is_no_leak(__attribute__((unused)) void **state) {
    struct simulated_row rows[300];
    random_state = 4;
    for (uint32_t i = 0; i < HT_COUNT(rows); i++) {
        uint32_t node = python(python(0, "route", APP, 10 + i), "put", APP, 5);
        rows[i] = simulate(shape_of(slow_warm_up), 1, node, HT_MIB, true);
    }
    record_rows(rows, HT_COUNT(rows));
    HT_AUTO_LEAKS struct ht_leaks leaks;
    find_leaks(&leaks);
    assert_int_equal(leaks.growing_count, 0);
}

static double loaded_at_its_turn(double time, const double *dials) {
    return time >= dials[0];
}

static void a_leak_that_is_spread_over_many_lines_shows_in_their_sum(__attribute__((unused)) void **state) {
    const struct shape shape = {NAMED(loaded_at_its_turn)};
    struct simulated_row rows[100];
    for (uint32_t i = 0; i < HT_COUNT(rows); i++) {
        rows[i] = simulate(&shape, 1, python(0, "step", APP, 1 + i), HT_MIB, false);
        rows[i].dials[0] = i / 100.0;
    }
    record_rows(rows, HT_COUNT(rows));
    HT_AUTO_LEAKS struct ht_leaks leaks;
    find_leaks(&leaks);
    assert_int_equal(leaks.growing_count, 0);
    assert_int_equal(llround(leaks.diffuse_bytes_per_second / HT_MIB), 10);
}

static void workers_that_leak_at_one_line_are_one_site(__attribute__((unused)) void **state) {
    struct simulated_row rows[16];
    uint32_t node = python(0, "leak", APP, 1);
    random_state = 5;
    for (uint32_t i = 0; i < HT_COUNT(rows); i++)
        rows[i] = simulate(shape_of(even_leak), add_process(101 + i), node, HT_MIB, true);
    record_rows(rows, HT_COUNT(rows));
    HT_AUTO_LEAKS struct ht_leaks leaks;
    find_leaks(&leaks);
    assert_int_equal(leaks.sites.count, 1);
    assert_int_equal(leaks.sites.items[0].process_count, 16);
    assert_rate(leaks.sites.items, 16.0 * HT_MIB / 10, 0.25);
}

// Each grows by 1 MiB a tick while it is there, up to `most_ticks` if that is set.
struct worker {
    int64_t first_tick, last_tick, most_ticks;
};

static void record_workers(const struct worker *workers, size_t count) {
    start_capture(NULL);
    uint32_t node = python(0, "work", APP, 1);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t id = add_process(101 + i);
        struct ht_image *image = &capture.images.items[id];
        image->start_ns = 10 * HT_SECOND * (workers[i].first_tick - 1) / HISTORY_TICKS;
        image->end_ns = 10 * HT_SECOND * workers[i].last_tick / HISTORY_TICKS + 1;
        image->has_end = image->left_early = true;
        ht_vector_push(&capture.rows, (struct ht_row){id, 1, node});
    }
    for (int64_t tick = 1; tick <= HISTORY_TICKS; tick++) {
        int64_t time_ns = 10 * HT_SECOND * tick / HISTORY_TICKS;
        ht_auto_vector ht_changes changes = {0};
        for (uint32_t i = 0; i < count; i++) {
            struct ht_row *row = &capture.rows.items[i + 1];
            struct ht_change change = {i + 1, one_block(HT_MIB), one_block(HT_MIB)};
            if (tick < workers[i].first_tick || tick > workers[i].last_tick + 1)
                continue;
            if (workers[i].most_ticks && tick >= workers[i].first_tick + workers[i].most_ticks)
                change.live = (struct ht_tally){0};
            if (tick > workers[i].last_tick) {
                row->end = row->live;
                change = (struct ht_change){i + 1, ht_tally_minus((struct ht_tally){0}, row->live)};
            }
            ht_vector_push(&changes, change);
            ht_vector_push(&capture.readings,
                           (struct ht_reading){row->image, {time_ns, row->live.bytes + change.live.bytes}});
        }
        ht_timeline_add_tick(&capture, (struct ht_usage){time_ns}, &changes);
    }
}

static size_t growing_among(const struct worker *workers, size_t count) {
    record_workers(workers, count);
    HT_AUTO_LEAKS struct ht_leaks leaks;
    find_leaks(&leaks);
    end_capture(NULL);
    return leaks.growing_count;
}

static void workers_that_come_and_go_leak_if_each_grows_all_its_life(__attribute__((unused)) void **state) {
    for (int64_t most = 0; most <= 20; most += 20) {
        struct worker in_turn[] = {{1, 49, most}, {50, 99, most}, {100, 149, most}, {150, 198, most}};
        struct worker overlapping[] = {{1, 60, most},    {30, 90, most},   {61, 120, most}, {91, 150, most},
                                       {121, 180, most}, {151, 198, most}, {181, 199, most}};
        assert_int_equal(growing_among(in_turn, HT_COUNT(in_turn)), !most);
        assert_int_equal(growing_among(overlapping, HT_COUNT(overlapping)), !most);
    }
    assert_int_equal(growing_among((struct worker[]){{40, 110}}, 1), 0);
}

static void folded_workers_are_judged_by_their_life_curves(__attribute__((unused)) void **state) {
    enum { COUNT = 10, LIFE_TICKS = 18 };
    for (int64_t most = 0; most <= 7; most += 7) {
        struct worker workers[COUNT];
        bool is_marked[COUNT + 2] = {0};
        for (int64_t i = 0; i < COUNT; i++) {
            workers[i] = (struct worker){1 + i * (LIFE_TICKS + 1), (i + 1) * (LIFE_TICKS + 1) - 1, most};
            is_marked[i + 2] = true;
        }
        record_workers(workers, COUNT);
        HT_AUTO_RENUMBERING struct ht_renumbering renumbering = {0};
        ht_fold_processes(&capture, is_marked, 1, &(struct ht_pins){0}, &renumbering);
        assert_int_equal(capture.images.count, 3);
        HT_AUTO_LEAKS struct ht_leaks leaks;
        find_leaks(&leaks);
        assert_int_equal(leaks.growing_count, !most);
        if (!most) {
            assert_rate(leaks.sites.items, 20.0 * HT_MIB, 0.15);
            assert_int_equal(leaks.sites.items->growing_worker_count, COUNT);
            assert_int_equal(leaks.sites.items->worker_count, COUNT);
        }
        end_capture(NULL);
    }
}

static void a_leak_with_few_samples_is_seldom_called_a_plateau(__attribute__((unused)) void **state) {
    enum { TRIES = 100 };
    size_t cleared = 0;
    random_state = 6;
    for (size_t try = 0; try < TRIES; try++) {
        start_capture(NULL);
        struct simulated_row row =
            simulate(shape_of(even_leak), 1, python(0, "leak", APP, 1), 64 * HT_KIB * between(3, 30), true);
        record_rows(&row, 1);
        HT_AUTO_LEAKS struct ht_leaks leaks;
        find_leaks(&leaks);
        cleared +=
            leaks.sites.count && (leaks.sites.items->verdict == HT_PLATEAU || leaks.sites.items->verdict == HT_STEADY);
        end_capture(NULL);
    }
    print_message("%zu of %d were cleared\n", cleared, TRIES);
    assert_in_range(cleared, 0, TRIES / 12);
}

static void workers_that_leak_until_they_stop_are_found_after_they_have_gone(__attribute__((unused)) void **state) {
    assert_int_equal(growing_among((struct worker[]){{5, 185}, {6, 190}, {7, 195}}, 3), 1);
    assert_int_equal(growing_among((struct worker[]){{5, 130}, {6, 133}}, 2), 1);
}

static double leak_and_finalization(double time, __attribute__((unused)) const double *dials) {
    return time <= 0.75 ? time : 3 * (1 - time);
}

static void what_finalization_frees_was_still_a_leak(__attribute__((unused)) void **state) {
    const struct shape shape = {NAMED(leak_and_finalization)};
    struct simulated_row row = simulate(&shape, 1, python(0, "leak", APP, 1), SIZE, false);
    record_rows(&row, 1);
    for (size_t tick = 1; tick <= HISTORY_TICKS; tick++) {
        struct ht_usage usage = capture.ticks.items[tick].usage;
        usage.heap_bytes = llround(SIZE * leak_and_finalization((double)tick / (double)HISTORY_TICKS, NULL));
        ht_vector_push(&capture.readings, (struct ht_reading){1, usage});
    }
    capture.images.items[1].end_ns = 10 * HT_SECOND;
    capture.images.items[1].has_end = true;
    HT_AUTO_LEAKS struct ht_leaks freed_by_the_program, freed_by_python;
    find_leaks(&freed_by_the_program);
    assert_int_equal(freed_by_the_program.growing_count, 0);
    capture.rows.items[row.id].end = small_blocks(0.75 * SIZE);
    find_leaks(&freed_by_python);
    assert_rate(freed_by_python.sites.items, SIZE / 10, 0.03);
}

static double stage_and_release(double time, const double *dials) {
    return time <= 0.97 ? ramp(time, dials[0], 0.97) : 0;
}

static size_t growing_if_freed_at_the_end(double start) {
    const struct shape shape = {NAMED(stage_and_release)};
    start_capture(NULL);
    struct simulated_row row = simulate(&shape, 1, python(0, "join", APP, 1), SIZE, false);
    row.dials[0] = start;
    record_rows(&row, 1);
    for (size_t tick = 1; tick <= HISTORY_TICKS; tick++) {
        struct ht_usage usage = capture.ticks.items[tick].usage;
        usage.heap_bytes = llround(SIZE * stage_and_release((double)tick / (double)HISTORY_TICKS, row.dials));
        ht_vector_push(&capture.readings, (struct ht_reading){1, usage});
    }
    capture.images.items[1].end_ns = 10 * HT_SECOND;
    capture.images.items[1].has_end = true;
    HT_AUTO_LEAKS struct ht_leaks leaks;
    find_leaks(&leaks);
    end_capture(NULL);
    return leaks.growing_count;
}

static void what_is_freed_at_the_end_leaked_only_if_it_grew_all_along(__attribute__((unused)) void **state) {
    assert_int_equal(growing_if_freed_at_the_end(0.05), 1);
    assert_int_equal(growing_if_freed_at_the_end(0.5), 0);
}

static void a_thinned_timeline_is_judged_until_too_few_ticks_are_left(__attribute__((unused)) void **state) {
    struct simulated_row rows[] = {counted(even_leak, python(0, "leak", APP, 1), SIZE),
                                   counted(filled_cache, python(0, "cache", APP, 2), SIZE)};
    record_rows(rows, HT_COUNT(rows));
    for (size_t ticks = 100; ticks; ticks /= 2) {
        ht_timeline_thin(&capture, ticks, false);
        HT_AUTO_LEAKS struct ht_leaks leaks;
        find_leaks(&leaks);
        assert_int_equal(leaks.is_judged, ticks >= HT_LEAST_JUDGED_TICKS);
        assert_int_equal(leaks.growing_count, leaks.is_judged);
        if (leaks.is_judged)
            assert_rate(leaks.sites.items, SIZE / 10, 0.1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(most_leaks_of_every_shape_are_found_with_few_false_alarms),
        cmocka_unit_test(the_stated_error_of_a_rate_is_its_real_one),
        CAPTURE_TEST(growing_sites_come_first_and_the_others_by_size),
        CAPTURE_TEST(the_rate_beside_a_cache_is_that_of_the_leak_alone),
        CAPTURE_TEST(a_helper_that_a_leak_shares_with_a_large_cache_makes_two_sites),
        CAPTURE_TEST(a_leak_is_told_from_a_cache_on_its_own_stack_by_its_allocator),
        CAPTURE_TEST(one_caller_that_pushes_another_out_of_a_full_cache_is_no_leak),
        cmocka_unit_test(a_small_cache_is_no_caller_of_the_leak_whose_helper_it_shares),
        CAPTURE_TEST(a_warm_up_through_many_callers_is_no_leak),
        CAPTURE_TEST(a_leak_that_is_spread_over_many_lines_shows_in_their_sum),
        CAPTURE_TEST(workers_that_leak_at_one_line_are_one_site),
        cmocka_unit_test(workers_that_come_and_go_leak_if_each_grows_all_its_life),
        cmocka_unit_test(workers_that_leak_until_they_stop_are_found_after_they_have_gone),
        cmocka_unit_test(folded_workers_are_judged_by_their_life_curves),
        cmocka_unit_test(a_leak_with_few_samples_is_seldom_called_a_plateau),
        CAPTURE_TEST(what_finalization_frees_was_still_a_leak),
        cmocka_unit_test(what_is_freed_at_the_end_leaked_only_if_it_grew_all_along),
        CAPTURE_TEST(a_thinned_timeline_is_judged_until_too_few_ticks_are_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
