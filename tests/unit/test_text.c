#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "base/text.h"

static void assert_printed(const char *text, const char *expected) {
    ht_auto_free char *printable = ht_text_printable(text);
    assert_string_equal(printable, expected);
}

static void assert_json(const char *text, const char *expected) {
    char written[64] = "";
    FILE *out = fmemopen(written, sizeof written, "w");
    if (out) {
        ht_text_write_json(out, text);
        fclose(out);
    }
    assert_string_equal(written, expected);
}

static void ordinary_text_in_any_script_is_left_alone(void **state) {
    (void)state;
    assert_printed("", "");
    assert_printed("größe 表 🐍 \"a\\b\";", "größe 表 🐍 \"a\\b\";");
}

static void what_would_steer_a_terminal_is_spelled_out(void **state) {
    (void)state;
    assert_printed("\033[2J\a\r\n\t\177", "\\x1b[2J\\x07\\x0d\\n\\t\\x7f");
    assert_printed("\xc2\x9b", "\\u009b");
    // NOLINTNEXTLINE(misc-misleading-bidirectional)
    assert_printed("\xe2\x80\xae \xe2\x81\xa6 \xe2\x80\xa8", "\\u202e \\u2066 \\u2028");
}

static void invalid_utf8_is_spelled_out_byte_by_byte(void **state) {
    (void)state;
    assert_printed("\xff\x80", "\\xff\\x80");
    assert_printed("cut \xe2\x82", "cut \\xe2\\x82");
    assert_printed("overlong \xc0\x9b", "overlong \\xc0\\x9b");
    assert_printed("surrogate \xed\xa0\x80", "surrogate \\xed\\xa0\\x80");
    assert_printed("beyond \xf4\x90\x80\x80", "beyond \\xf4\\x90\\x80\\x80");
}

static void a_collapsed_name_has_no_separators(void **state) {
    (void)state;
    ht_auto_free char *name = ht_text_for_collapsed("[u8; 4];\n");
    assert_string_equal(name, "[u8, 4],\\n");
}

static void json_strings_are_valid_and_harmless(void **state) {
    (void)state;
    assert_json("é \"\\", "\"é \\\"\\\\\"");
    assert_json("\033\n\xff\xc2\x9b", "\"\\u001b\\u000a\\ufffd\\u009b\"");
}

static void width_is_in_columns_and_a_cut_splits_no_character(void **state) {
    (void)state;
    assert_int_equal(ht_text_width("±▁…"), 3);
    assert_int_equal(ht_text_width("表e\xcc\x81"), 3);
    assert_int_equal(ht_text_fitting("a表b", 2), strlen("a"));
    assert_int_equal(ht_text_fitting("a表b", 3), strlen("a表"));
    assert_int_equal(ht_text_fitting("e\xcc\x81x", 1), strlen("e\xcc\x81"));
    assert_int_equal(ht_text_fitting("ab", 9), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_text_in_any_script_is_left_alone),
        cmocka_unit_test(what_would_steer_a_terminal_is_spelled_out),
        cmocka_unit_test(invalid_utf8_is_spelled_out_byte_by_byte),
        cmocka_unit_test(a_collapsed_name_has_no_separators),
        cmocka_unit_test(json_strings_are_valid_and_harmless),
        cmocka_unit_test(width_is_in_columns_and_a_cut_splits_no_character),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
