#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "symbols/source_lines.h"

#define REPLACEMENT "\xef\xbf\xbd"

// Each test runs in an empty folder of its own.
static char *folder;
static struct ht_source_lines *lines;

static int enter_folder(void **state) {
    (void)state;
    const char *parent = getenv("TMPDIR");
    folder = ht_format("%s/heaptide-XXXXXX", parent ? parent : "/tmp");
    lines = ht_source_lines_create();
    return !mkdtemp(folder) || chdir(folder) != 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int leave_folder(void **state) {
    (void)state;
    ht_source_lines_destroy(lines);
    int failed = chdir("/") != 0 || nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS) != 0;
    free(folder);
    return failed;
}

static void write_file(const char *path, const char *text) {
    ht_auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_true(ht_write_all(fd, text, strlen(text)));
}

static const char *line_at(const char *path, uint32_t line) {
    ht_source_lines_begin_round(lines);
    return ht_source_line(lines, path, line, (struct ht_code_age){INT64_MAX, INT64_MAX});
}

static const char *line_of(const char *text, uint32_t line) {
    static unsigned file_count;
    ht_auto_free char *path = ht_format("%u.py", file_count++);
    write_file(path, text);
    return line_at(path, line);
}

static void lines_count_from_one_and_lose_the_space_around_them(void **state) {
    (void)state;
    const char *expected[] = {"", "first", "", "a\tb", "last", ""};
    write_file("a.c", "first\n  \n\t a\tb \nlast");
    for (uint32_t line = HT_COUNT(expected); line--;)
        assert_string_equal(line_at("a.c", line), expected[line]);
    assert_string_equal(line_at("a.c", UINT32_MAX), "");
    assert_string_equal(line_of("", 1), "");
}

static void every_kind_of_line_ending_ends_one_line(void **state) {
    (void)state;
    assert_string_equal(line_of("one\r\ntwo\rthree\nfour\r", 3), "three");
    assert_string_equal(line_of("one\r\ntwo\rthree\nfour\r", 4), "four");
    assert_string_equal(line_of("one\n\f\nthree\n", 3), "three");
}

static void a_byte_order_mark_is_not_part_of_the_first_line(void **state) {
    (void)state;
    assert_string_equal(line_of("\xef\xbb\xbfimport os\n", 1), "import os");
}

static void a_coding_declared_in_the_first_two_lines_is_converted(void **state) {
    (void)state;
    assert_string_equal(line_of("# -*- coding: latin-1 -*-\ncaf\xe9\n", 2), "café");
    assert_string_equal(line_of("#!python\r\n# vim: fileencoding=ISO-8859-15\r\n\xa4\r\n", 3), "€");
    assert_string_equal(line_of("# coding: shift_jis\n\x93\xfa\n", 2), "日");
    assert_string_equal(line_of("\n\n# coding: latin-1\ncaf\xe9\n", 4), "caf" REPLACEMENT);
    assert_string_equal(line_of("open(encoding=latin1)\ncafé\n", 2), "café");
    assert_string_equal(line_of("# coding: unheard-of\ncafé\n", 2), "café");
}

static void control_characters_and_malformed_bytes_are_replaced(void **state) {
    (void)state;
    assert_string_equal(line_of("\x1b[2J\xc2\x9b", 1), REPLACEMENT "[2J" REPLACEMENT REPLACEMENT);
    assert_string_equal(line_of("\xc0\xaf\xff", 1), REPLACEMENT REPLACEMENT REPLACEMENT);
    assert_string_equal(line_of("\xed\xa0\x80", 1), REPLACEMENT REPLACEMENT REPLACEMENT);
    assert_string_equal(line_of("🐍\xf0\x9f", 1), "🐍" REPLACEMENT REPLACEMENT);
}

static void a_long_line_is_cut_between_characters(void **state) {
    (void)state;
    ht_auto_free char *fits = ht_format("%0197d€", 0), *too_long = ht_format("%0198d€", 0);
    assert_string_equal(line_of(fits, 1), fits);
    assert_int_equal(strlen(line_of(too_long, 1)), 198);
}

static void only_regular_files_of_a_reasonable_size_have_lines(void **state) {
    (void)state;
    assert_int_equal(mkfifo("fifo", 0600), 0);
    write_file("huge", "text\n");
    assert_int_equal(truncate("huge", HT_GIB), 0);
    const char *paths[] = {"fifo", "huge", "missing", "", ".", "/dev/zero", "/proc/self/status"};
    for (size_t i = 0; i < HT_COUNT(paths); i++)
        assert_string_equal(line_at(paths[i], 1), "");
}

static void hundreds_of_files_are_each_read_once(void **state) {
    (void)state;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 500; i++) {
            ht_auto_free char *path = ht_format("%d.c", i);
            if (round)
                assert_int_equal(unlink(path), 0);
            else
                write_file(path, path);
            assert_string_equal(line_at(path, 1), path);
        }
    }
}

static void files_are_forgotten_once_they_fill_the_budget(void **state) {
    (void)state;
    write_file("early", "before");
    assert_string_equal(line_at("early", 1), "before");
    assert_int_equal(unlink("early"), 0);
    for (int i = 0; i < 8; i++) {
        ht_auto_free char *path = ht_format("%d.c", i);
        write_file(path, "large\n");
        assert_int_equal(truncate(path, 8 * HT_MIB), 0);
        assert_string_equal(line_at(path, 1), "large");
    }
    assert_string_equal(line_at("early", 1), "");
}

// Returns a time between the earlier changes to files and the later ones, which a coarse clock stamps.
static int64_t between_changes(void) {
    int64_t now_ns = ht_clock_ns(CLOCK_REALTIME);
    while (ht_clock_ns(CLOCK_REALTIME_COARSE) <= now_ns)
        usleep(1000);
    return now_ns;
}

static void a_file_that_changed_after_it_was_loaded_has_no_lines(void **state) {
    (void)state;
    write_file("a.py", "old");
    write_file("b.py", "other");
    assert_int_equal(symlink("a.py", "current.py"), 0);
    struct ht_code_age age = {between_changes(), INT64_MAX};
    assert_string_equal(ht_source_line(lines, "a.py", 1, age), "old");
    assert_string_equal(ht_source_line(lines, "current.py", 1, age), "old");

    struct stat before;
    assert_int_equal(stat("a.py", &before), 0);
    write_file("a.py", "new");
    assert_int_equal(utimensat(AT_FDCWD, "a.py", (struct timespec[]){before.st_atim, before.st_mtim}, 0), 0);
    assert_int_equal(unlink("current.py") || symlink("b.py", "current.py"), 0);
    ht_source_lines_begin_round(lines);
    assert_string_equal(ht_source_line(lines, "a.py", 1, age), "");
    assert_string_equal(ht_source_line(lines, "current.py", 1, age), "");
    assert_string_equal(ht_source_line(lines, "b.py", 1, age), "other");
    assert_string_equal(ht_source_line(lines, "a.py", 1, (struct ht_code_age){between_changes(), INT64_MAX}), "new");
}

static void a_file_that_changed_after_it_was_compiled_has_no_lines(void **state) {
    (void)state;
    write_file("a.c", "kept");
    write_file("b.c", "compiled");
    struct ht_code_age age = {INT64_MAX, between_changes()};
    write_file("b.c", "edited");
    write_file("c.c", "copied beside the binary");
    assert_string_equal(ht_source_line(lines, "c.c", 1, age), "copied beside the binary");
    assert_string_equal(ht_source_line(lines, "a.c", 1, age), "kept");
    assert_string_equal(ht_source_line(lines, "b.c", 1, age), "");
}

static void a_secret_is_masked_though_its_name_is_cut_off(void **state) {
    (void)state;
    ht_auto_free char *line = ht_format("log_in('made-up', %0300d, as_password)", 0);
    assert_memory_equal(line_of(line, 1), "log_in('***', 000", 17);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(lines_count_from_one_and_lose_the_space_around_them),
        IN_FOLDER(every_kind_of_line_ending_ends_one_line),
        IN_FOLDER(a_byte_order_mark_is_not_part_of_the_first_line),
        IN_FOLDER(a_coding_declared_in_the_first_two_lines_is_converted),
        IN_FOLDER(control_characters_and_malformed_bytes_are_replaced),
        IN_FOLDER(a_long_line_is_cut_between_characters),
        IN_FOLDER(only_regular_files_of_a_reasonable_size_have_lines),
        IN_FOLDER(hundreds_of_files_are_each_read_once),
        IN_FOLDER(files_are_forgotten_once_they_fill_the_budget),
        IN_FOLDER(a_file_that_changed_after_it_was_loaded_has_no_lines),
        IN_FOLDER(a_file_that_changed_after_it_was_compiled_has_no_lines),
        IN_FOLDER(a_secret_is_masked_though_its_name_is_cut_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
