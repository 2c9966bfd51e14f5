#include "profile/short_names.h"
#include "report/wording.h"
#include "test_profile.h"

#define LIBC "/usr/lib/x86_64-linux-gnu/libc.so.6"
#define PYTHON "/opt/py/bin/python3.12"
#define STANDARD "/opt/py/lib/python3.12/"
#define INSTALLED "/home/me/.venv/lib/python3.12/site-packages/"

static void assert_collapsed(enum ht_frames frames, const char *expected) {
    ht_auto_free char *text = report(ht_write_collapsed, (struct ht_query){.frames = frames});
    assert_string_equal(text, expected);
}

// Checks the largest group, and where it mostly comes from.
static void assert_top(enum ht_grouping by, int64_t bytes, const char *member, const char *main_place) {
    HT_AUTO_PROFILE struct ht_profile profile;
    ht_profile_init(&profile, &capture, &(struct ht_selection){0}, HT_VIEW_PEAK);
    HT_AUTO_STACKS struct ht_stacks stacks;
    ht_stacks_init(&stacks, &capture, HT_FRAMES_USEFUL, NULL);
    ht_auto_vector ht_groups groups = ht_groups_of(&profile, &stacks, by, 1);
    const struct ht_group *top = &groups.items[0];
    ht_auto_free char *name = ht_place_label(&stacks.places, ht_place_at(&stacks.places, top->member));
    ht_auto_free char *from = ht_place_label(&stacks.places, ht_place_at(&stacks.places, top->main_place));
    assert_int_equal(top->amount.tally.bytes, bytes);
    assert_string_equal(name, member);
    assert_string_equal(top->main_place ? from : "", main_place);
}

static uint32_t in_interpreter(void) {
    return native(native(native(0, "_start", PYTHON), "__libc_start_main", LIBC), "", PYTHON);
}

static void each_choice_of_frames_hides_more(void **state) {
    (void)state;
    uint32_t node = python(in_interpreter(), "main", "/home/me/app.py", 12);
    node = python(node, "_find_and_load", "<frozen importlib._bootstrap>", 5);
    node = python(node, "zeros", INSTALLED "numpy/core.py", 40);
    hold(native(native(node, "", INSTALLED "numpy/umath.so"), "malloc", LIBC), 64);
    assert_collapsed(HT_FRAMES_ALL, "_start (python3.12);__libc_start_main (libc.so.6);0x1234 (python3.12);"
                                    "main (app.py:12);_find_and_load (<frozen importlib._bootstrap>:5);"
                                    "zeros (core.py:40);0x1234 (umath.so);malloc (libc.so.6) 64\n");
    assert_collapsed(HT_FRAMES_USEFUL, "main (app.py:12);zeros (core.py:40);0x1234 (umath.so) 64\n");
    assert_collapsed(HT_FRAMES_MINE, "main (app.py:12) 64\n");
}

static void a_stack_with_nothing_to_show_keeps_its_bytes(void **state) {
    (void)state;
    hold(0, 1);
    hold(in_interpreter(), 20);
    hold(native(0, "calloc", LIBC), 300);
    hold(python(in_interpreter(), "main", "<frozen site>", 7), 4000);
    assert_collapsed(HT_FRAMES_USEFUL, "[interpreter] 20\n[no stack] 1\ncalloc (libc.so.6) 300\n"
                                       "main (<frozen site>:7) 4000\n");
    assert_collapsed(HT_FRAMES_MINE, "[no stack] 1\n[other code] 4320\n");
}

static void libcs_start_owns_nothing_when_it_has_no_name(void **state) {
    (void)state;
    hold(native(native(native(native(0, "", PYTHON), "__libc_start_main", LIBC), "", LIBC), "", PYTHON), 20);
    assert_collapsed(HT_FRAMES_USEFUL, "[interpreter] 20\n");
}

static void code_from_a_string_is_mine_only_for_want_of_better(void **state) {
    (void)state;
    uint32_t command = python(0, "<module>", "<string>", 1);
    hold(python(command, "loads", STANDARD "json/__init__.py", 3), 5);
    hold(python(python(command, "main", "app.py", 2), "__init__", "<string>", 4), 60);
    hold(python(python(0, "addpackage", "<frozen site>", 8), "<module>", "<string>", 1), 7);
    assert_collapsed(HT_FRAMES_MINE, "<module> (<string>:1) 5\n[other code] 7\nmain (app.py:2) 60\n");
    assert_top(HT_BY_LINE, 60, "main (app.py:2)", "__init__ (<string>:4)");
}

static uint32_t started_by(uint32_t node) {
    return call(node, (struct ht_frame){HT_FRAME_MARKER, add_symbol("[new process]", "", 0, 0)});
}

static void a_process_without_code_of_the_users_is_put_down_to_its_starter(void **state) {
    (void)state;
    uint32_t root = started_by(python(python(0, "fan_out", "app.py", 8), "start", STANDARD "subprocess.py", 3));
    uint32_t worker = python(root, "work", INSTALLED "joblib/parallel.py", 6);
    hold(worker, 100);
    hold(python(worker, "__init__", "<string>", 2), 20);
    hold(native(root, "", PYTHON), 3);
    hold(python(root, "<module>", "<string>", 1), 50);
    hold(native(root, "parse", "/home/me/tool"), 60);
    assert_top(HT_BY_LINE, 123, "fan_out (app.py:8)", "[new process]");
}

static void a_starter_that_is_not_the_users_owns_nothing(void **state) {
    (void)state;
    hold(native(started_by(python(0, "run", INSTALLED "tox/run.py", 3)), "sort", "/usr/bin/sort"), 10);
    assert_top(HT_BY_LINE, 10, "sort (sort)", "");
}

static void inlined_calls_are_frames_of_their_own(void **state) {
    (void)state;
    uint32_t symbol = add_symbol("main", "/home/me/main.cpp", 9, 0);
    symbol = add_symbol("std::vector<int>::reserve", "/usr/include/c++/12/vector", 70, symbol);
    symbol = add_symbol("std::_grow", "/usr/include/c++/12/vector", 5, symbol);
    symbol = add_symbol("std::allocator<int>::allocate", "/usr/include/c++/12/allocator.h", 18, symbol);
    hold(call(0, (struct ht_frame){HT_FRAME_NATIVE, symbol, add_string("/home/me/server")}), 8);
    assert_collapsed(HT_FRAMES_USEFUL,
                     "main (main.cpp:9);std::vector<int>::reserve (vector:70);std::_grow (vector:5) 8\n");
    assert_top(HT_BY_LINE, 8, "main (main.cpp:9)", "std::vector<int>::reserve (vector:70)");
}

static void stacks_that_read_alike_are_one_line(void **state) {
    (void)state;
    hold(python(python(0, "load", "b/__init__.py", 1), "a;b", "x.py", 2), 1);
    hold(python(0, "early", "x.py", 3), 50);
    hold(python(python(0, "load", "a/__init__.py", 1), "a,b", "x.py", 2), 2);
    assert_collapsed(HT_FRAMES_USEFUL, "early (x.py:3) 50\nload (__init__.py:1);a,b (x.py:2) 3\n");
}

static void bytes_are_put_down_to_the_users_innermost_line(void **state) {
    (void)state;
    uint32_t caller = python(0, "main", "/home/me/app.py", 30), load = python(caller, "load", "/home/me/app.py", 12);
    uint32_t decode = python(load, "raw_decode", STANDARD "json/decoder.py", 353);
    hold(native(decode, "scan_once", STANDARD "lib-dynload/_json.so"), 300);
    hold(decode, 300);
    hold(load, 400);
    hold(python(caller, "load", "/home/me/app.py", 13), 20);
    hold(caller, 1);
    assert_top(HT_BY_LINE, 1000, "load (app.py:12)", "raw_decode (decoder.py:353)");
    assert_top(HT_BY_FUNCTION, 1020, "load (app.py:12)", "raw_decode (decoder.py:353)");
    assert_top(HT_BY_FILE, 1021, "load (app.py:12)", "raw_decode (decoder.py:353)");
    assert_top(HT_BY_PACKAGE, 600, "raw_decode (decoder.py:353)", "load (app.py:12)");
}

static void without_a_line_of_the_users_the_innermost_name_answers(void **state) {
    (void)state;
    uint32_t node = native(native(0, "", "/usr/bin/sqlite3"), "sqlite3Malloc", "/usr/lib/libsqlite3.so.0");
    hold(native(node, "", "/usr/lib/libsqlite3.so.0"), 9);
    assert_top(HT_BY_LINE, 9, "sqlite3Malloc (libsqlite3.so.0)", "");
}

static uint32_t at_line(uint32_t parent, const char *function, const char *file, uint32_t line) {
    return call(parent, (struct ht_frame){HT_FRAME_NATIVE, add_symbol(function, file, line, 0), add_string("/srv/db")});
}

static void a_built_in_allocator_and_its_wrapper_own_nothing(void **state) {
    (void)state;
    uint32_t node = at_line(at_line(0, "insert", "/src/list.c", 7), "zmalloc_usable", "/src/zmalloc.c", 300);
    hold(at_line(at_line(node, "je_malloc", "src/je.c", 2), "map_pages", "src/pages.c", 149), 64);
    assert_top(HT_BY_LINE, 64, "insert (list.c:7)", "zmalloc_usable (zmalloc.c:300)");
}

static void a_name_like_a_wrappers_counts_only_in_a_library(void **state) {
    (void)state;
    uint32_t grow = native(0, "Space::Grow", "/usr/bin/vm");
    hold(native(native(grow, "PageAllocator<Os>::Take", "/usr/bin/vm"), "os_alloc", "/usr/bin/vm"), 20);
    assert_top(HT_BY_LINE, 20, "Space::Grow (vm)", "");
    hold(native(grow, "List<PageAllocator::Page>::Add", "/usr/bin/vm"), 30);
    assert_top(HT_BY_LINE, 30, "List<PageAllocator::Page>::Add (vm)", "");
    hold(at_line(at_line(0, "main", "/src/main.c", 3), "allocate_table", "/src/main.c", 9), 40);
    assert_top(HT_BY_LINE, 40, "allocate_table (main.c:9)", "");
}

static void an_environments_commands_are_not_the_users(void **state) {
    (void)state;
    hold(python(python(0, "<module>", "../.venv/bin/gunicorn", 6), "run", INSTALLED "gunicorn/app.py", 5), 8);
    hold(python(python(0, "<module>", "/home/me/shop/bin/serve", 2), "run", INSTALLED "gunicorn/app.py", 5), 30);
    assert_collapsed(HT_FRAMES_MINE, "<module> (serve:2) 30\n[other code] 8\n");
}

static void rusts_primitive_types_are_the_standard_librarys(void **state) {
    (void)state;
    assert_int_equal(ht_role_of_native_function("<usize as core::fmt::Display>::fmt"), HT_ROLE_LIBRARY);
    assert_int_equal(ht_role_of_native_function("<str>::to_lowercase"), HT_ROLE_LIBRARY);
    assert_int_equal(ht_role_of_native_function("<shop::Order as core::fmt::Display>::fmt"), HT_ROLE_OWN);
    assert_int_equal(ht_role_of_native_function("<usize as shop::Weigh>::weigh"), HT_ROLE_OWN);
    assert_int_equal(ht_role_of_native_function("<shop::Order>::new"), HT_ROLE_OWN);
}

static void the_deepest_stack_needs_no_deep_recursion(void **state) {
    (void)state;
    uint32_t node = 0;
    for (int depth = 0; depth < HT_CAPTURE_MAX_DEPTH; depth++)
        node = python(node, "f", "a.py", 1);
    hold(node, 7);
    ht_auto_free char *text = report(ht_write_collapsed, (struct ht_query){0});
    assert_int_equal(strlen(text), HT_CAPTURE_MAX_DEPTH * strlen("f (a.py:1);") + strlen("7\n"));
}

static void paths_tell_whose_code_it_is(void **state) {
    (void)state;
    assert_int_equal(ht_role_of_python_file("/usr/src/app/main.py"), HT_ROLE_OWN);
    assert_int_equal(ht_role_of_python_file("/home/me/runpy.py"), HT_ROLE_OWN);
    assert_int_equal(ht_role_of_python_file(STANDARD "runpy.py"), HT_ROLE_INTERPRETER);
    assert_int_equal(ht_role_of_python_file("/usr/lib/python3/dist-packages/yaml/nodes.py"), HT_ROLE_LIBRARY);
    assert_int_equal(ht_role_of_native_file("/rustc/1a2b/library/alloc/src/vec.rs"), HT_ROLE_LIBRARY);
    assert_int_equal(ht_role_of_native_file("/home/me/.cargo/registry/src/index/serde-1.0/de.rs"), HT_ROLE_LIBRARY);
    assert_int_equal(ht_role_of_module("/opt/py/lib/libpython3.14t.so.1.0"), HT_ROLE_INTERPRETER);
    assert_int_equal(ht_role_of_module("/home/me/python-tools"), HT_ROLE_OWN);
    assert_int_equal(ht_role_of_native_function("malloc_wrapper"), HT_ROLE_OWN);
}

static void a_toolchains_runtime_is_not_the_users_wherever_it_lies(void **state) {
    (void)state;
    assert_int_equal(ht_role_of_module("/home/me/miniforge/envs/etl/bin/../lib/libstdc++.so.6"), HT_ROLE_LIBRARY);
    assert_int_equal(ht_role_of_module("/opt/gcc-15/lib64/libgomp.so.1"), HT_ROLE_LIBRARY);
    assert_int_equal(ht_role_of_module("/opt/llvm/lib/x86_64-unknown-linux-gnu/libc++.so.1"), HT_ROLE_LIBRARY);
    assert_int_equal(ht_role_of_module("/home/me/build/libcompute.so"), HT_ROLE_OWN);
    assert_int_equal(ht_role_of_native_file("/build/gcc-15/libstdc++-v3/src/c++11/thread.cc"), HT_ROLE_LIBRARY);
    assert_int_equal(ht_role_of_native_file("/home/me/shop/thread.cc"), HT_ROLE_OWN);
}

static void paths_tell_the_package(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {INSTALLED "pandas/core/frame.py", "", "pandas"},
        {STANDARD "csv.py", "", "csv"},
        {"<frozen importlib._bootstrap>", "", "importlib"},
        {"/home/me/shop/db.py", "", "shop"},
        {"/elsewhere/tool.py", "", "tool"},
        {"", INSTALLED "numpy.libs/libopenblas.so", "numpy"},
        {"", STANDARD "lib-dynload/_json.cpython-312.so", "_json"},
        {"", LIBC, "libc"},
        {"/home/me/.cargo/registry/src/index/serde-1.0/de.rs", "/home/me/server", "serde-1.0"}};
    for (size_t i = 0; i < HT_COUNT(cases); i++) {
        ht_auto_free char *package = ht_package_of(cases[i][0], cases[i][1], "/home/me");
        assert_string_equal(package, cases[i][2]);
    }
}

static void short_names_drop_template_arguments_and_nothing_else(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"std::map<int, std::pair<a, b> >::operator[]", "std::map::operator[]"},
                                           {"Log<char>::operator<<", "Log::operator<<"},
                                           {"operator<", "operator<"},
                                           {"std::__cxx11::list<int>::list", "std::list::list"},
                                           {"<Vec<T> as Clone>::clone", "<Vec as Clone>::clone"}};
    for (size_t i = 0; i < HT_COUNT(cases); i++) {
        native(0, cases[i][0], "server");
        HT_AUTO_STACKS struct ht_stacks stacks;
        ht_stacks_init(&stacks, &capture, HT_FRAMES_ALL, NULL);
        const struct ht_places *places = &stacks.places;
        ht_auto_free char *name = ht_place_short_function(places, &places->all.items[places->all.count - 1]);
        assert_string_equal(name, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CAPTURE_TEST(each_choice_of_frames_hides_more),
        CAPTURE_TEST(a_stack_with_nothing_to_show_keeps_its_bytes),
        CAPTURE_TEST(code_from_a_string_is_mine_only_for_want_of_better),
        CAPTURE_TEST(a_process_without_code_of_the_users_is_put_down_to_its_starter),
        CAPTURE_TEST(a_starter_that_is_not_the_users_owns_nothing),
        CAPTURE_TEST(inlined_calls_are_frames_of_their_own),
        CAPTURE_TEST(stacks_that_read_alike_are_one_line),
        CAPTURE_TEST(bytes_are_put_down_to_the_users_innermost_line),
        CAPTURE_TEST(without_a_line_of_the_users_the_innermost_name_answers),
        CAPTURE_TEST(a_built_in_allocator_and_its_wrapper_own_nothing),
        CAPTURE_TEST(a_name_like_a_wrappers_counts_only_in_a_library),
        CAPTURE_TEST(an_environments_commands_are_not_the_users),
        cmocka_unit_test(rusts_primitive_types_are_the_standard_librarys),
        CAPTURE_TEST(libcs_start_owns_nothing_when_it_has_no_name),
        CAPTURE_TEST(the_deepest_stack_needs_no_deep_recursion),
        CAPTURE_TEST(short_names_drop_template_arguments_and_nothing_else),
        cmocka_unit_test(paths_tell_whose_code_it_is),
        cmocka_unit_test(a_toolchains_runtime_is_not_the_users_wherever_it_lies),
        cmocka_unit_test(paths_tell_the_package),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
