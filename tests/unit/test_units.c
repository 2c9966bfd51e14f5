#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"

static void sizes_are_read_as_people_type_them(void **state) {
    (void)state;
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"0", 0},
                 {"4096", 4096},
                 {"12B", 12},
                 {"64k", 64 * HT_KIB},
                 {"64 KiB", 64 * HT_KIB},
                 {"64kb", 64 * HT_KIB},
                 {"256Mi", 256 * HT_MIB},
                 {".5M", 512 * HT_KIB},
                 {"1.5GB", 1536 * HT_MIB},
                 {"2T", 2048 * HT_GIB},
                 {"9007199254740993", 9007199254740993}};
    for (size_t i = 0; i < HT_COUNT(cases); i++) {
        uint64_t bytes = 1;
        assert_true(ht_parse_size(cases[i].text, &bytes, &(struct ht_error){0}));
        assert_int_equal(bytes, cases[i].bytes);
    }
}

static void durations_are_read_as_people_type_them(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int64_t ns;
    } cases[] = {{"10ms", 10 * HT_MILLISECOND}, {"12s", 12 * HT_SECOND},    {"0.3", 300 * HT_MILLISECOND},
                 {"1min", 60 * HT_SECOND},      {"1.5h", 5400 * HT_SECOND}, {"250 us", 250 * HT_MICROSECOND},
                 {"7d", 604800 * HT_SECOND}};
    for (size_t i = 0; i < HT_COUNT(cases); i++) {
        int64_t ns = 0;
        assert_true(ht_parse_duration(cases[i].text, &ns, &(struct ht_error){0}));
        assert_int_equal(ns, cases[i].ns);
    }
}

static void anything_else_is_refused_with_examples(void **state) {
    (void)state;
    static const char *const texts[] = {"", ".", "k", "-1", "+1", "1e3", "0x10", "inf", "1.2.3", "1,5", "1kk", "5 x"};
    for (size_t i = 0; i < HT_COUNT(texts); i++) {
        struct ht_error error;
        assert_false(ht_parse_size(texts[i], &(uint64_t){0}, &error));
        assert_non_null(strstr(error.message, "is not a size, such as"));
        assert_false(ht_parse_duration(texts[i], &(int64_t){0}, &error));
        assert_non_null(strstr(error.message, "is not a duration, such as"));
        assert_false(ht_parse_whole_number(texts[i], &(uint64_t){0}, &error));
    }
}

static void what_would_overflow_is_refused(void **state) {
    (void)state;
    struct ht_error error;
    assert_false(ht_parse_size("8192P", &(uint64_t){0}, &error));
    assert_string_equal(error.message, "'8192P' is too large");
    assert_false(ht_parse_duration("999999d", &(int64_t){0}, &error));
    assert_false(ht_parse_whole_number("18446744073709551616", &(uint64_t){0}, &error));
    uint64_t number = 0;
    assert_true(ht_parse_whole_number("18446744073709551615", &number, &error));
    assert_int_equal(number, UINT64_MAX);
}

static void sizes_have_three_digits(void **state) {
    (void)state;
    assert_string_equal(ht_size_label(0).text, "0 B");
    assert_string_equal(ht_size_label(999).text, "999 B");
    assert_string_equal(ht_size_label(1000).text, "0.98 KiB");
    assert_string_equal(ht_size_label(10239).text, "10.0 KiB");
    assert_string_equal(ht_size_label(102399).text, "100 KiB");
    assert_string_equal(ht_size_label(402 * HT_MIB).text, "402 MiB");
    assert_string_equal(ht_size_label(1966 * HT_MIB).text, "1.92 GiB");
    assert_string_equal(ht_size_label(INT64_MIN).text, "-8.00 EiB");
}

static void durations_counts_and_shares_are_as_short(void **state) {
    (void)state;
    assert_string_equal(ht_duration_label(0).text, "0 s");
    assert_string_equal(ht_duration_label(340 * HT_MILLISECOND).text, "340 ms");
    assert_string_equal(ht_duration_label(HT_SECOND - 1).text, "1.00 s");
    assert_string_equal(ht_duration_label(750 * HT_SECOND).text, "12.5 min");
    assert_string_equal(ht_duration_label(604800 * HT_SECOND).text, "7.00 d");
    assert_string_equal(ht_count_label(7).text, "7");
    assert_string_equal(ht_count_label(12045).text, "12,045");
    assert_string_equal(ht_count_label(3100000).text, "3.10 million");
    assert_string_equal(ht_percent_label(0).text, "<0.1%");
    assert_string_equal(ht_percent_label(0.004).text, "0.4%");
    assert_string_equal(ht_percent_label(0.63).text, "63%");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(durations_are_read_as_people_type_them),
        cmocka_unit_test(anything_else_is_refused_with_examples),
        cmocka_unit_test(what_would_overflow_is_refused),
        cmocka_unit_test(sizes_have_three_digits),
        cmocka_unit_test(durations_counts_and_shares_are_as_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
