// Tags, as a C program sets them.
#include "api_calls.h"

static void *work(void *handed) {
    hold(16 * MIB);
    api.restore_tags(*(heaptide_tags_id *)handed);
    hold(2 * MIB);
    CHECK(api.set_tag("job", "own"));
    hold(8 * MIB);
    return NULL;
}

STEP void tagged_threads(void) {
    CHECK(api.set_tag("job", "handed"));
    heaptide_tags_id handed = api.save_tags();
    CHECK(api.set_tag("job", "main"));
    pthread_join(start_thread(work, &handed), NULL);
    hold(3 * MIB);
    CHECK(api.set_tag("job", NULL));
    hold(32 * MIB);
}

STEP void a_stack_has_the_tags_of_its_moment(void) {
    CHECK(api.set_tag("job", "early"));
    START(.level = HEAPTIDE_LEVEL_EXACT);
    const char *values[] = {"early", "late", NULL};
    for (size_t i = 0; i < 3; i++) {
        CHECK(!i || api.set_tag("job", values[i]));
        heaptide_stack_id stack = look_up(hold(100)).stack;
        EQUAL(stack_mentions(stack, "job=early"), i == 0);
        EQUAL(stack_mentions(stack, "job=late"), i == 1);
    }
    EQUAL(api.save_tags(), 0);
}

STEP void a_bad_key_or_one_too_many_changes_nothing(void) {
    CHECK(!api.set_tag(NULL, "x") && !api.set_tag("", "x") && !api.set_tag("a=b", "x"));
    EQUAL(api.save_tags(), 0);
    for (char key[] = "a"; key[0] < 'a' + 16; key[0]++)
        CHECK(api.set_tag(key, "x"));
    heaptide_tags_id full = api.save_tags();
    CHECK(!api.set_tag("z", "x"));
    EQUAL(api.save_tags(), full);
}

STEP void made_up_ids_of_tags_are_harmless(void) {
    START(.level = HEAPTIDE_LEVEL_EXACT);
    for (heaptide_tags_id id = 1; id; id <<= 1) {
        api.restore_tags(id);
        CHECK(!stack_mentions(look_up(hold(100)).stack, "="));
    }
}

static void set_many(size_t member) {
    char value[16];
    for (size_t i = 0; i < 3000; i++) {
        snprintf(value, sizeof value, "%zu", (i + member * 7) % 400);
        CHECK(api.set_tag("n", value));
        void *block = hold(100);
        snprintf(value, sizeof value, "[n=%zu]", (i + member * 7) % 400);
        CHECK(stack_mentions(look_up(block).stack, value));
        free(block);
    }
}

STEP void threads_may_make_tags_at_once(void) {
    hire_crew();
    START(.level = HEAPTIDE_LEVEL_EXACT);
    run_in_crew(set_many);
}

MAIN(SCENARIO(tagged_threads), SCENARIO(a_stack_has_the_tags_of_its_moment),
     SCENARIO(a_bad_key_or_one_too_many_changes_nothing), SCENARIO(made_up_ids_of_tags_are_harmless),
     SCENARIO(threads_may_make_tags_at_once))
