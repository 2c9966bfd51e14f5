#include "profile/places.h"
#include "test_profile.h"

#define INSTALLED "/home/me/.venv/lib/python3.12/site-packages/"

static ht_texts one_or_none(const char **name) {
    return (ht_texts){name, *name != NULL};
}

// Whether the only frame of the last stack is the user's.
static bool is_own(const char *mine, const char *not_mine) {
    HT_AUTO_STACKS struct ht_stacks stacks;
    ht_stacks_init(&stacks, &capture, HT_FRAMES_USEFUL,
                   &(struct ht_own_code){one_or_none(&mine), one_or_none(&not_mine)});
    return ht_place_at(&stacks.places, stacks.ends[capture.nodes.count - 1].best)->role > HT_ROLE_LIBRARY;
}

static void assert_claimed_by(const char *const *names, bool expected) {
    for (; *names; names++)
        if (is_own(*names, NULL) != expected || ht_own_code_is_found(*names, &capture) != expected)
            fail_msg("--mine %s", *names);
}

static void an_installed_file_is_named_in_any_usual_way(void **state) {
    (void)state;
    python(0, "load", INSTALLED "my_app/db/json.py", 1);
    assert_claimed_by((const char *[]){"my_app", "My-App", "my_app.db", "my_app.db.json", "my_app/", "my_app/db",
                                       "db/json.py", "json.py", (INSTALLED "my_app"), INSTALLED,
                                       ".venv/lib/python3.12/site-packages/my_app/",
                                       "./x/../.venv/lib/python3.12/site-packages//my_app", NULL},
                      true);
    assert_claimed_by((const char *[]){"my", "app", "json", "db", "lib", "me", ".", "/", "/home/me", "", "..", NULL},
                      false);
}

static void the_users_file_is_disowned_by_its_folder_or_package(void **state) {
    (void)state;
    python(0, "load", "/home/me/src/vendor/six.py", 1);
    for (const char *const *name = (const char *[]){"vendor", "src/vendor/", "./src", "six", "vendor.six", ".", NULL};
         *name; name++)
        assert_false(is_own(NULL, *name));
    for (const char *const *name = (const char *[]){"me", "vend", "./vendor", "/home/m", NULL}; *name; name++)
        assert_true(is_own(NULL, *name));
}

static void the_most_specific_name_wins(void **state) {
    (void)state;
    python(0, "load", INSTALLED "shop/vendor/six.py", 1);
    assert_false(is_own("shop", "shop.vendor"));
    assert_true(is_own("shop.vendor", "shop"));
    assert_false(is_own("shop", "shop"));
}

static void a_native_library_is_named_without_its_version(void **state) {
    (void)state;
    native(0, "sqlite3_step", "/usr/lib/libsqlite3.so.0.8");
    assert_claimed_by((const char *[]){"libsqlite3", "libsqlite3.so", "/usr/lib", NULL}, true);
    assert_claimed_by((const char *[]){"libsqlite", NULL}, false);
    native(0, "std::sort", "/usr/lib/libsqlite3.so.0.8");
    assert_false(is_own("libsqlite3", NULL));
}

static void a_crate_is_named_without_its_version(void **state) {
    (void)state;
    uint32_t symbol = add_symbol("parse", "/root/.cargo/registry/src/index-1/serde_json-1.0.9/src/de.rs", 7, 0);
    call(0, (struct ht_frame){HT_FRAME_NATIVE, symbol, add_string("/home/me/app")});
    assert_claimed_by((const char *[]){"serde_json", NULL}, true);
    assert_claimed_by((const char *[]){"serde", NULL}, false);
    assert_false(is_own("./app", NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CAPTURE_TEST(an_installed_file_is_named_in_any_usual_way),
        CAPTURE_TEST(the_users_file_is_disowned_by_its_folder_or_package),
        CAPTURE_TEST(the_most_specific_name_wins),
        CAPTURE_TEST(a_native_library_is_named_without_its_version),
        CAPTURE_TEST(a_crate_is_named_without_its_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
