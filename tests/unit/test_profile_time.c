#include "profile/overview.h"
#include "profile/series.h"
#include "profile/touched.h"
#include "test_profile.h"

#define APP "/home/me/app.py"

static void spend(uint32_t node, enum ht_series series, int64_t at_s, int64_t seconds) {
    hold(node, 0);
    ht_capture_run(&capture)->cpu_rate = 100;
    ht_capture_run(&capture)->has_wall = true;
    ht_vector_push(&capture.steps, (struct ht_step){at_s * HT_SECOND,
                                                    series,
                                                    (uint32_t)capture.rows.count - 1,
                                                    {seconds * HT_SECOND, 100 * seconds * HT_ONE_BLOCK}});
}

// main calls walk, which recurses, calls a library and waits.
static void spend_in_a_recursion(void) {
    uint32_t outer = python(python(0, "main", APP, 1), "walk", APP, 5), inner = python(outer, "walk", APP, 5);
    spend(outer, HT_SERIES_PYTHON_TIME, 1, 1);
    spend(inner, HT_SERIES_PYTHON_TIME, 3, 2);
    spend(native(inner, "deflate", "/usr/lib/libz.so"), HT_SERIES_NATIVE_TIME, 7, 4);
    spend(python(inner, "walk", APP, 6), HT_SERIES_WAIT_TIME, 10, 8);
    hold(inner, 4096);
}

static void assert_csv(struct ht_query query, const char *rows) {
    ht_auto_free char *text = report(ht_write_csv, query);
    assert_string_equal(strchr(text, '\n') + 1, rows);
}

static void a_recursion_counts_once_in_a_total(void **state) {
    (void)state;
    spend_in_a_recursion();
    assert_csv((struct ht_query){.selection = {HT_VIEW_CPU}},
               "\"walk\",\"" APP "\",5,,7000000000,264575132,700,\"deflate (libz.so)\","
               "7.000000000,7.000000000,3.000000000,4.000000000,,4096\n"
               "\"main\",\"" APP "\",1,,0,0,0,,0.000000000,7.000000000,0.000000000,0.000000000,,0\n");
    assert_csv((struct ht_query){.selection = {HT_VIEW_WALL}, .by = HT_BY_FILE},
               ",\"" APP "\",,,15000000000,387298335,1500,,"
               "15.000000000,15.000000000,3.000000000,4.000000000,8.000000000,4096\n");
}

static void a_window_has_the_ticks_after_its_start(void **state) {
    (void)state;
    spend_in_a_recursion();
    struct ht_selection window = {.has_window = true, .from_ns = HT_SECOND, .to_ns = 7 * HT_SECOND};
    struct ht_time_split split = ht_time_split_of(&capture, &window);
    assert_int_equal(split.python_ns, 2 * HT_SECOND);
    assert_int_equal(split.native_ns, 4 * HT_SECOND);
    assert_int_equal(split.wait_ns, 0);
    int64_t times_ns[] = {HT_SECOND, 5 * HT_SECOND, 7 * HT_SECOND, 10 * HT_SECOND};
    ht_auto_free int64_t *course = ht_row_series_of(&capture, &window, HT_VIEW_WALL, times_ns, HT_COUNT(times_ns));
    assert_memory_equal(course, ((int64_t[]){0, 2 * HT_SECOND, 6 * HT_SECOND, 6 * HT_SECOND}), sizeof times_ns);
}

static void a_course_drops_a_process_that_has_gone(void **state) {
    (void)state;
    hold(0, 0);
    capture.images.items[1] = (struct ht_image){1, .left_early = true, .end_ns = 5};
    ht_timeline_add_tick(&capture, (struct ht_usage){3},
                         &(ht_changes){&(struct ht_change){1, one_block(9), one_block(9)}, 1, 1});
    int64_t times_ns[] = {2, 3, 5, 6};
    ht_auto_free int64_t *live = ht_row_series_of(&capture, &(struct ht_selection){0}, HT_VIEW_END, times_ns, 4);
    ht_auto_free int64_t *total = ht_row_series_of(&capture, &(struct ht_selection){0}, HT_VIEW_ALLOCATED, times_ns, 4);
    assert_memory_equal(live, ((int64_t[]){0, 9, 9, 0}), sizeof times_ns);
    assert_memory_equal(total, ((int64_t[]){0, 9, 9, 9}), sizeof times_ns);
}

static void the_first_look_fits_the_screen_with_all_that_it_may_have(void **state) {
    (void)state;
    for (uint32_t line = 1; line <= 30; line++) {
        spend(python(0, "work", APP, line), HT_SERIES_PYTHON_TIME, 1, 1);
        hold(python(0, "work", APP, line), HT_MIB);
        uint32_t image = add_process(100 + line);
        capture.images.items[image].peak_bytes = HT_MIB;
    }
    ht_auto_free char *text = report(write_plain_summary, (struct ht_query){0});
    size_t lines = 0;
    for (const char *next = text; *next; next++)
        lines += *next == '\n';
    assert_in_range(lines, 20, 24);
    assert_non_null(strstr(text, "at the peak"));
    assert_non_null(strstr(text, "own wall"));
}

static void hosts_and_earlier_memory_are_shown_where_they_matter(void **state) {
    (void)state;
    add_process(200);
    capture.processes.items[1].host = add_string("alpha");
    capture.processes.items[2].host = add_string("alpha");
    ht_auto_free char *plain = report(write_plain_summary, (struct ht_query){0});
    assert_null(strstr(plain, "alpha"));
    assert_null(strstr(plain, "attaching"));
    capture.processes.items[2].host = add_string("beta");
    capture.images.items[1].earlier_bytes = 300 * HT_MIB;
    ht_capture_run(&capture)->was_attached = true;
    ht_auto_free char *text = report(write_plain_summary, (struct ht_query){0});
    assert_non_null(strstr(text, "200   beta"));
    assert_non_null(strstr(text, "besides 300 MiB held before attaching"));
}

static void write_resident_summary(FILE *out, const struct ht_query *query) {
    struct ht_query chosen = *query;
    chosen.has_chosen_view = true;
    ht_write_summary(out, &chosen, &(struct ht_summary_style){{.columns = 100}});
}

static void scans_that_each_saw_another_block_half_filled_leave_none_untouched(void **state) {
    (void)state;
    struct ht_tally values[] = {{0}, {160 * HT_MIB, 10 * HT_ONE_BLOCK}};
    hold(python(0, "load", APP, 1), values[1].bytes);
    ht_vector_push(&capture.ticks,
                   (struct ht_tick){{3 * HT_SECOND, .heap_bytes = 160 * HT_MIB, .resident_bytes = 160 * HT_MIB}});
    for (int64_t second = 1; second <= 2; second++) {
        ht_vector_push(&capture.scans, (struct ht_rss_scan){1, second * HT_SECOND, {100 * HT_MIB}});
        ht_vector_push(&capture.steps, (struct ht_step){second * HT_SECOND, HT_SERIES_UNTOUCHED, 1, {6 * HT_MIB}});
    }
    assert_int_equal(ht_touched_peak_of(&capture, &(struct ht_selection){0}, 3 * HT_SECOND, values).untouched_bytes, 0);
}

static void heap_that_an_rss_scan_saw_half_filled_is_not_called_untouched(void **state) {
    (void)state;
    hold(python(0, "fill", APP, 1), 100 * HT_MIB);
    ht_capture_run(&capture)->has_details = true;
    ht_vector_push(&capture.scans, (struct ht_rss_scan){1, HT_SECOND, {10 * HT_MIB}, .untouched_bytes = 90 * HT_MIB});
    ht_capture_run(&capture)->peak_resident_bytes = 100 * HT_MIB;
    ht_auto_free char *filled = report(write_plain_summary, (struct ht_query){0});
    assert_null(strstr(filled, "never touched"));
    assert_non_null(strstr(filled, "at the peak"));
    ht_auto_free char *parts = report(write_resident_summary, (struct ht_query){.selection = {HT_VIEW_RESIDENT}});
    assert_non_null(strstr(parts, "reached 100 MiB between two RSS scans"));
    ht_capture_run(&capture)->peak_resident_bytes = 10 * HT_MIB;
    ht_auto_free char *reserved = report(write_plain_summary, (struct ht_query){0});
    assert_non_null(strstr(reserved, "90.0 MiB of the peak was allocated but never touched"));
}

static void a_workers_resident_heap_is_as_of_its_own_rss_scan(void **state) {
    (void)state;
    hold(python(0, "serve", APP, 1), 0);
    ht_vector_push(&capture.images, (struct ht_image){add_process(200)});
    ht_auto_vector ht_changes changes = {0};
    ht_vector_push(&changes, (struct ht_change){.row = 1, .live = one_block(HT_MIB)});
    ht_timeline_add_tick(&capture, (struct ht_usage){HT_SECOND}, &changes);
    changes.items[0].live = ht_tally_minus((struct ht_tally){0}, one_block(HT_MIB));
    ht_timeline_add_tick(&capture, (struct ht_usage){2 * HT_SECOND}, &changes);
    ht_vector_push(&capture.scans, (struct ht_rss_scan){1, HT_SECOND, {HT_MIB}});
    ht_vector_push(&capture.scans, (struct ht_rss_scan){2, 2 * HT_SECOND, {1}});
    assert_int_equal(ht_view_total(&capture, &(struct ht_selection){0}, HT_VIEW_RESIDENT).tally.bytes, HT_MIB);
}

static void write_summary_with_hint(FILE *out, const struct ht_query *query) {
    struct ht_query named = *query;
    named.path = "run.heaptide";
    ht_write_summary(out, &named, &(struct ht_summary_style){{.columns = 100}});
}

static void only_a_heap_that_keeps_growing_leads_to_leaks(void **state) {
    (void)state;
    hold(python(0, "serve", APP, 1), 10 * HT_MIB);
    for (int64_t second = 1; second <= 10; second++)
        ht_timeline_add_tick(&capture, (struct ht_usage){second * HT_SECOND, second << 20}, &(ht_changes){0});
    ht_auto_free char *growing = report(write_summary_with_hint, (struct ht_query){0});
    assert_non_null(strstr(growing, "next: heaptide leaks run.heaptide\n"));
    capture.ticks.items[2].usage.heap_bytes = 10 * HT_MIB;
    ht_auto_free char *level = report(write_summary_with_hint, (struct ht_query){0});
    assert_non_null(strstr(level, "next: heaptide report run.heaptide --open\n"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CAPTURE_TEST(a_recursion_counts_once_in_a_total),
        CAPTURE_TEST(a_window_has_the_ticks_after_its_start),
        CAPTURE_TEST(a_course_drops_a_process_that_has_gone),
        CAPTURE_TEST(the_first_look_fits_the_screen_with_all_that_it_may_have),
        CAPTURE_TEST(scans_that_each_saw_another_block_half_filled_leave_none_untouched),
        CAPTURE_TEST(heap_that_an_rss_scan_saw_half_filled_is_not_called_untouched),
        CAPTURE_TEST(a_workers_resident_heap_is_as_of_its_own_rss_scan),
        CAPTURE_TEST(only_a_heap_that_keeps_growing_leads_to_leaks),
        CAPTURE_TEST(hosts_and_earlier_memory_are_shown_where_they_matter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
