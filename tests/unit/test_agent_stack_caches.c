// A cache of stacks may forget, but never gives another stack's answer.
#include "agent.h"
#include "agent/core/hash_cache.h"
#include "agent/stacks/known_stacks.h"
#include "stack/merge.h"
#include "stack/python_fingerprint.h"

TEST(a_growing_hash_cache_keeps_most_rows_and_gives_no_wrong_one) {
    enum { STACKS = 30000 };
    static struct ht_hash_cache cache;
    assert_true(ht_hash_cache_init(&cache, 128 << 10));
    for (uint32_t row = 1; row <= STACKS; row++)
        ht_hash_cache_put(&cache, ht_hash_mix(row), row);
    size_t kept = 0;
    for (uint32_t row = 1; row <= 2 * STACKS; row++) {
        uint32_t found = ht_hash_cache_get(&cache, ht_hash_mix(row));
        assert_true(!found || (found == row && row <= STACKS));
        kept += found != 0;
    }
    assert_true(kept > STACKS / 2);
}

// The stack is a few words that are each 0 or 1, so they are their own hash.
TEST(a_known_stack_is_found_only_while_its_words_are_unchanged) {
    enum { WORDS = 7, CALLS = 100000 };
    static struct ht_known_stacks known;
    uintptr_t words[WORDS] = {0};
    size_t hits = 0;
    for (size_t i = 0; i < CALLS; i++) {
        words[random_below(random_below(20) ? 2 : WORDS)] ^= 1;
        struct ht_registers registers = {.pc = 1 + random_below(3), .sp = (uintptr_t)words};
        registers.fp = registers.sp + random_below(2);
        bool fp_matters = registers.pc == 1;
        struct ht_stack_check checks[WORDS];
        uint64_t hash = 2 * registers.pc + (fp_matters ? registers.fp - registers.sp : 0);
        for (size_t at = 0; at < WORDS; at++) {
            checks[at] = (struct ht_stack_check){(uintptr_t)&words[at], words[at]};
            hash = 2 * hash + words[at];
        }
        if (!ht_known_stacks_find(&known, registers))
            ht_known_stacks_add(&known, registers, fp_matters, checks, WORDS, hash);
        else
            hits++;
        assert_int_equal(ht_known_stacks_find(&known, registers)->hash, hash);
    }
    assert_true(hits > CALLS / 4);
}

struct frame {
    const struct frame *previous;
    uint64_t code, position;
};

static void compare_fingerprints(uint8_t minor) {
    enum { DEPTH = HT_PREFIX_FRAMES + 100 };
    static struct frame frames[DEPTH];
    const struct ht_python_layout layout = {
        .minor = minor, .frame_code = offsetof(struct frame, code), .frame_position = offsetof(struct frame, position)};
    struct ht_python_prefix prefix = {.limit = DEPTH};
    for (size_t i = 0, top = 0; i < 5000; i++) {
        size_t wanted = random_below(50) ? top + random_below(5) : random_below(DEPTH);
        wanted = ht_min(ht_max(wanted, (size_t)2) - 2, (size_t)DEPTH - 1);
        for (size_t at = ht_min(top, wanted); at <= wanted; at++)
            frames[at] = (struct frame){at ? &frames[at - 1] : NULL, random_below(2), random_below(3)};
        top = wanted;
        if (!random_below(10))
            frames[random_below(top + 1)].position++;
        uint64_t expected = i;
        for (const struct frame *frame = &frames[top]; frame; frame = frame->previous)
            expected = ht_hash_word(expected) + frame->position + (minor == 10 ? frame->code << 17 : 0);
        assert_int_equal(ht_python_fingerprint(&layout, &prefix, &frames[top], i), expected);
    }
    assert_true(prefix.long_walks > 100);
}

TEST(a_fingerprint_is_the_same_with_any_prefix) {
    compare_fingerprints(10);
    compare_fingerprints(13);
}

TEST(python_frames_take_the_place_of_their_evaluators) {
    const struct ht_python_call python[] = {{.anchor = 25}, {.anchor = 45}, {.anchor = 45}, {.anchor = HT_NO_ANCHOR}};
    const uintptr_t sps[] = {0, 10, 20, 30, 40, 50}; // Of the native frames, after a 0 for none.
    struct ht_merge merge = {python, HT_COUNT(python), HT_COUNT(sps) - 1};
    char order[16] = "", *end = order;
    for (enum ht_merged next; (next = ht_merge_next(&merge, sps[merge.native_left]));)
        if (next != HT_MERGED_EVALUATOR)
            *end++ = (char)(next == HT_MERGED_PYTHON ? 'a' + merge.python_left : '0' + merge.native_left);
    assert_string_equal(order, "d4cb2a0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_growing_hash_cache_keeps_most_rows_and_gives_no_wrong_one),
        cmocka_unit_test(a_known_stack_is_found_only_while_its_words_are_unchanged),
        cmocka_unit_test(a_fingerprint_is_the_same_with_any_prefix),
        cmocka_unit_test(python_frames_take_the_place_of_their_evaluators),
    };
    return cmocka_run_group_tests(tests, start_agent, NULL);
}
