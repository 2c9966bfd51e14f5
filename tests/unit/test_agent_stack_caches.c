// A cache of stacks may forget, but never gives another stack's answer.
#include "agent.h"
#include "agent/core/hash_cache.h"
#include "agent/stacks/known_stacks.h"
#include "stack/merge.h"
#include "stack/python_chain.h"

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
    uint8_t owner;
};

enum { FRAMES = 600, DEPTH = 400 };

static void check_chain(const struct ht_python_chain *chain, const struct ht_python_link *link,
                        const struct frame *frame, bool with_code, bool is_truncated) {
    size_t call_count = link->call_count;
    for (; link > chain->links; link--, frame = frame->previous) {
        assert_ptr_equal(link->frame, frame);
        assert_int_equal(link->instruction, frame->position + (with_code ? frame->code << 17 : 0));
        assert_int_equal(link->call_count, link[-1].call_count + !frame->owner);
    }
    assert_int_equal(is_truncated, frame != NULL);
    assert_true(is_truncated ? call_count == DEPTH : call_count <= DEPTH);
}

static void follow_changing_stack(bool with_code) {
    static struct frame frames[FRAMES];
    static struct ht_python_link links[FRAMES + 1];
    static const void *fresh[FRAMES];
    const struct ht_python_layout layout = {.frame_code = offsetof(struct frame, code),
                                            .frame_position = offsetof(struct frame, position),
                                            .frame_owner = offsetof(struct frame, owner)};
    struct ht_python_chain chain = {links, fresh, .capacity = FRAMES};
    size_t kept = 0, walked = 0, truncations = 0;
    for (size_t i = 0, top = 0; i < 5000; i++) {
        size_t wanted = random_below(50) ? top + random_below(5) : random_below(FRAMES);
        wanted = ht_min(ht_max(wanted, (size_t)2) - 2, (size_t)FRAMES - 1);
        for (size_t at = ht_min(top, wanted); at <= wanted; at++)
            frames[at] = (struct frame){at ? &frames[at - 1] : NULL, random_below(2), random_below(3),
                                        at % 8 == 3 ? HT_PYTHON_FIRST_SHIM_OWNER : 0};
        top = wanted;
        // An outer frame moves on, or a generator is resumed by another caller.
        size_t other = random_below(top + 1);
        if (!random_below(10))
            frames[other].position++;
        else if (other > 1 && !random_below(10))
            frames[other].previous = &frames[other - 2];
        struct ht_chain_change change = ht_chain_compare(&layout, &chain, &frames[top], DEPTH, with_code);
        struct ht_python_link *link = links + change.kept;
        for (size_t left = change.fresh_count; left;)
            link = ht_chain_link(&layout, &chain, link, fresh[--left], with_code);
        chain.count = change.is_truncated ? 0 : (uint32_t)(link - links);
        check_chain(&chain, link, &frames[top], with_code, change.is_truncated);
        kept += change.kept;
        walked += change.is_truncated ? 0 : change.fresh_count;
        truncations += change.is_truncated;
    }
    assert_true(kept > 4 * walked && truncations);
}

TEST(a_chain_has_the_present_stack_whatever_the_last_one_was) {
    follow_changing_stack(true);
    follow_changing_stack(false);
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
        cmocka_unit_test(a_chain_has_the_present_stack_whatever_the_last_one_was),
        cmocka_unit_test(python_frames_take_the_place_of_their_evaluators),
    };
    return cmocka_run_group_tests(tests, start_agent, NULL);
}
