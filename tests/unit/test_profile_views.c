#include "base/text.h"
#include "profile/overview.h"
#include "test_profile.h"

static struct ht_amount total(struct ht_selection selection) {
    HT_AUTO_PROFILE struct ht_profile profile;
    ht_profile_init(&profile, &capture, &selection, selection.view);
    return profile.total;
}

#define assert_bytes(expected, ...) assert_int_equal(total((struct ht_selection){__VA_ARGS__}).tally.bytes, expected)
#define WINDOW(from_s, to_s) .has_window = true, .from_ns = (from_s) * HT_SECOND, .to_ns = (to_s) * HT_SECOND

static void add_row(uint32_t image, int64_t peak, int64_t tree_peak, int64_t end, int64_t live) {
    ht_vector_push(&capture.rows, (struct ht_row){image, 1, .peak = one_block(peak), .tree_peak = one_block(tree_peak),
                                                  .end = one_block(end), .live = one_block(live)});
}

// Process 100 has an image before an exec and one after it, and process 200 ends early.
static void add_tree(void) {
    uint32_t second = (uint32_t)ht_vector_push(&capture.images, (struct ht_image){1, .start_ns = 5, .peak_bytes = 40});
    uint32_t child = add_process(200);
    capture.images.items[1] = (struct ht_image){1, .has_end = true, .left_early = true, .peak_bytes = 500};
    capture.images.items[child].has_end = capture.images.items[child].left_early = true;
    add_row(1, 500, 300, 7, 0);
    add_row(second, 40, 0, 999, 30);
    add_row(child, 800, 700, 60, 0);
}

static void a_process_has_its_own_peak_beside_the_trees(void **state) {
    (void)state;
    add_tree();
    assert_bytes(1000, HT_VIEW_PEAK);
    assert_bytes(500, HT_VIEW_PEAK, .pid = 100);
    assert_bytes(800, HT_VIEW_PEAK, .pid = 200);
}

static void the_trees_end_leaves_out_what_was_gone_by_then(void **state) {
    (void)state;
    add_tree();
    assert_bytes(30, HT_VIEW_END);
    assert_bytes(30, HT_VIEW_END, .pid = 100);
    assert_bytes(60, HT_VIEW_END, .pid = 200);
}

// At 1, 2, 3 and 4 seconds the heap is 100, 900, 200 and 500 bytes.
static void add_history(void) {
    static const int64_t steps[] = {100, 800, -700, 300};
    add_row(1, 0, 0, 0, 0);
    struct ht_usage usage = {0};
    for (size_t i = 0; i < HT_COUNT(steps); i++) {
        usage = (struct ht_usage){usage.time_ns + HT_SECOND, usage.heap_bytes + steps[i]};
        struct ht_change change = {1, {steps[i]}, {ht_max(steps[i], 0)}};
        ht_timeline_add_tick(&capture, usage, &(ht_changes){&change, 1, 1});
        ht_vector_push(&capture.readings, (struct ht_reading){1, usage});
    }
}

static void a_moment_shows_the_last_tick_until_then(void **state) {
    (void)state;
    add_history();
    assert_bytes(0, HT_VIEW_MOMENT, HT_SECOND - 1);
    assert_bytes(900, HT_VIEW_MOMENT, 2 * HT_SECOND);
    assert_bytes(200, HT_VIEW_MOMENT, 4 * HT_SECOND - 1);
}

static void each_view_can_be_taken_within_a_window(void **state) {
    (void)state;
    add_history();
    assert_bytes(900, HT_VIEW_PEAK, WINDOW(0, 10));
    assert_bytes(500, HT_VIEW_PEAK, WINDOW(3, 10));
    assert_bytes(500, HT_VIEW_PEAK, WINDOW(3, 10), .pid = 100);
    assert_bytes(500, HT_VIEW_PEAK, WINDOW(6, 7));
    assert_bytes(200, HT_VIEW_END, WINDOW(0, 3));
    assert_bytes(900, HT_VIEW_ALLOCATED, WINDOW(0, 2));
    assert_bytes(300, HT_VIEW_ALLOCATED, WINDOW(2, 10));
}

static void only_sampled_rows_have_an_error(void **state) {
    (void)state;
    struct ht_row *row = hold(0, 100 * HT_MIB);
    assert_int_equal(ht_amount_error(total((struct ht_selection){HT_VIEW_END})), 0);

    // Tiny blocks: the square root of 100 MiB times 64 KiB.
    row->size_class = 1;
    row->live.blocks = 100 * HT_MIB * HT_ONE_BLOCK;
    assert_in_range(ht_amount_error(total((struct ht_selection){HT_VIEW_END})), 2559 * HT_KIB, 2560 * HT_KIB);

    // Blocks of 64 KiB are picked more surely, by a factor of e - 1 in the variance.
    row->live.blocks = 1600 * HT_ONE_BLOCK;
    assert_in_range(ht_amount_error(total((struct ht_selection){HT_VIEW_END})), 1952 * HT_KIB, 1954 * HT_KIB);
}

static void a_peak_is_less_sure_the_more_the_heap_turned_over(void **state) {
    (void)state;
    struct ht_row *row = hold(0, 64 * HT_KIB);
    row->size_class = 1;
    row->total.bytes *= 1000;
    double ratio =
        total((struct ht_selection){HT_VIEW_PEAK}).variance / total((struct ht_selection){HT_VIEW_END}).variance;
    assert_int_equal(lround(100 * ratio), lround(100 * (1 + 2 * log(1000))));
}

static void assert_summary_has(const char *expected) {
    ht_auto_free char *summary = report(write_plain_summary, (struct ht_query){0});
    if (!strstr(summary, expected))
        fail_msg("no \"%s\" in:\n%s", expected, summary);
}

static void the_summary_tells_of_the_oom_killer(void **state) {
    (void)state;
    capture.processes.items[1] = (struct ht_process){100, .ending = HT_ENDING_KILLED, .code = 9};
    ht_capture_run(&capture)->cgroup_limit_bytes = 2 * HT_GIB;
    ht_capture_run(&capture)->cgroup_oom_kills = 1;
    assert_summary_has("heaptide: python app.py was killed by SIGKILL after 10.0 s\n");
    assert_summary_has("  cgroup limit 2.00 GiB    1 OOM kill during the run\n");
}

static void the_summary_of_many_processes_and_warnings_stays_short(void **state) {
    (void)state;
    for (uint32_t pid = 101; pid < 2100; pid++) {
        uint32_t image = add_process(pid);
        capture.images.items[image].peak_bytes = pid;
        ht_vector_push(&capture.warnings, (struct ht_warning){add_string("mind this")});
    }
    assert_summary_has("(2,000 processes)");
    assert_summary_has("1,992 more processes");
    assert_summary_has("and 1991 more");
}

static void the_summary_lists_no_process_that_is_dwarfed(void **state) {
    (void)state;
    capture.images.items[1].peak_bytes = HT_GIB;
    for (uint32_t pid = 101; pid < 104; pid++) {
        uint32_t image = add_process(pid);
        capture.images.items[image].peak_bytes = HT_MIB;
    }
    assert_summary_has("3 more processes, none above 1.00 MiB\n");
}

// Under UBSan this shows that no figure can overflow or divide by zero.
static void every_report_bears_absurd_numbers(void **state) {
    (void)state;
    static const int64_t numbers[] = {INT64_MIN, -1, 0, 1, INT64_MAX};
    static void (*const writers[])(FILE *, const struct ht_query *) = {
        ht_write_summary_json, ht_write_stacks_json, ht_write_collapsed, ht_write_pprof,   write_plain_summary,
        ht_write_speedscope,   ht_write_massif,      ht_write_csv,       ht_write_timeline};
    uint32_t nodes[] = {0, call(0, (struct ht_frame){0}), python(0, "", "", 0)};
    add_process(0);
    for (uint32_t i = 0; i < HT_COUNT(numbers) * HT_COUNT(numbers); i++) {
        int64_t a = numbers[i % HT_COUNT(numbers)], b = numbers[i / HT_COUNT(numbers)];
        struct ht_tally tally = {a, b};
        ht_vector_push(&capture.rows, (struct ht_row){i % 3, 0, nodes[i % 3], 0, 1, tally, tally, tally, tally, tally});
        ht_timeline_add_tick(&capture, (struct ht_usage){a, b, a, b, a},
                             &(ht_changes){&(struct ht_change){1, tally, tally}, 1, 1});
        ht_vector_push(&capture.readings, (struct ht_reading){1, {b, a, b, a, b}});
        capture.processes.items[1] = (struct ht_process){100, 0, 0, i % 3, UINT32_MAX, a, b, a};
        *ht_capture_run(&capture) = (struct ht_run){0, 0, HT_LEVEL_SAMPLE, 0, 1, a, b, a, b, a, b, a, b, a, b};
        ht_capture_run(&capture)->cpu_rate = ht_capture_run(&capture)->has_details = true;
        ht_capture_run(&capture)->has_wall = i % 2;
        ht_vector_push(&capture.steps, (struct ht_step){b, i % (HT_SERIES_COUNT + 1), i + 1, tally});
        ht_vector_push(&capture.scans, (struct ht_rss_scan){1, i, {a, b, a, b, b, a, b, a}, a, b, a});
        ht_vector_push(&capture.size_bins, (struct ht_size_bin){1, i, tally});
        for (size_t way = 0; way < HT_COUNT(writers) * HT_VIEW_COUNT * 4; way++) {
            struct ht_query query = {.selection = {way % HT_VIEW_COUNT, 1, way & 4, 1, 2, way & 8 ? 100 : 0},
                                     .frames = i % HT_FRAMES_COUNT,
                                     .by = i % HT_BY_COUNT};
            ht_auto_free char *text = report(writers[way / 4 / HT_VIEW_COUNT], query);
            const char *found = strstr(text, "nan");
            assert_true(!found || ht_starts_with(found, "nanoseconds"));
        }
    }
}

static void the_largest_of_many_groups_come_first_and_none_is_lost(void **state) {
    (void)state;
    enum { LINES = 1009, SHOWN = 7 };
    for (uint32_t line = 0; line < LINES; line++) {
        int64_t bytes = line * 389 % LINES;
        hold(python(0, "load", "app.py", line + 1), 1);
        hold(python(0, "load", "app.py", line + 1), bytes);
    }
    HT_AUTO_PROFILE struct ht_profile profile;
    ht_profile_init(&profile, &capture, &(struct ht_selection){0}, HT_VIEW_PEAK);
    HT_AUTO_STACKS struct ht_stacks stacks;
    ht_stacks_init(&stacks, &capture, HT_FRAMES_USEFUL, NULL);
    ht_auto_vector ht_groups groups = ht_groups_of(&profile, &stacks, HT_BY_LINE, SHOWN);
    assert_int_equal(groups.count, LINES);
    for (size_t i = 0; i < SHOWN; i++)
        assert_int_equal(groups.items[i].amount.tally.bytes, LINES - i);
    int64_t bytes = 0;
    ht_vector_each (group, &groups)
        bytes += group->amount.tally.bytes;
    assert_int_equal(bytes, profile.total.tally.bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CAPTURE_TEST(a_process_has_its_own_peak_beside_the_trees),
        CAPTURE_TEST(the_trees_end_leaves_out_what_was_gone_by_then),
        CAPTURE_TEST(the_largest_of_many_groups_come_first_and_none_is_lost),
        CAPTURE_TEST(a_moment_shows_the_last_tick_until_then),
        CAPTURE_TEST(each_view_can_be_taken_within_a_window),
        CAPTURE_TEST(only_sampled_rows_have_an_error),
        CAPTURE_TEST(a_peak_is_less_sure_the_more_the_heap_turned_over),
        CAPTURE_TEST(the_summary_tells_of_the_oom_killer),
        CAPTURE_TEST(the_summary_of_many_processes_and_warnings_stays_short),
        CAPTURE_TEST(the_summary_lists_no_process_that_is_dwarfed),
        CAPTURE_TEST(every_report_bears_absurd_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
