// The block table and the shadow memory, each against an array.
#include "agent.h"
#include "agent/count/block_table.h"
#include "agent/count/shadow.h"

enum { BLOCKS = 20000 };

static struct block {
    uintptr_t address;
    size_t size;
    uint32_t row; // 0 while it is free.
} blocks[BLOCKS];

TEST(the_table_finds_exactly_what_was_put_and_not_taken) {
    assert_true(ht_block_table_start());
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = (struct block){(random_below(1 << 28) * BLOCKS + i + 1) * 8};
    for (size_t i = 0; i < (size_t)10 * BLOCKS; i++) {
        struct block *block = &blocks[random_below(BLOCKS)];
        size_t size = 0;
        bool takes = random_below(2);
        assert_true(!block->row || ht_block_table_may_hold(block->address));
        assert_int_equal(ht_block_table_find(block->address, &size, takes), block->row);
        assert_int_equal(size, block->size);
        if (!block->row) {
            *block = (struct block){block->address, random_below((size_t)1 << random_below(48)), (uint32_t)i + 1};
            ht_block_table_put(block->address, block->row, block->size);
        } else if (takes) {
            *block = (struct block){block->address};
        }
    }
    for (size_t i = 0; i < BLOCKS; i++)
        ht_block_table_find(blocks[i].address, &(size_t){0}, true);
    for (size_t i = 0; i < BLOCKS; i++)
        assert_false(ht_block_table_may_hold(blocks[i].address));
}

TEST(a_full_filter_counter_hides_no_block) {
    enum { COUNT = 300 };
    for (uint32_t i = 1; i <= COUNT; i++)
        ht_block_table_put(i * HT_GIB, i, 1);
    for (uint32_t i = 1; i <= COUNT; i++) {
        assert_true(ht_block_table_may_hold(i * HT_GIB));
        assert_int_equal(ht_block_table_find(i * HT_GIB, &(size_t){0}, true), i);
    }
}

// They lie end to end at multiples of 8, across the border of two leaves.
TEST(neighbours_in_shadow_memory_keep_their_rows_and_sizes) {
    ht_shadow_start();
    assert_true(ht_shadow_require());
    uintptr_t address = HT_GIB - 4 * HT_KIB;
    for (struct block *block = blocks; block < blocks + BLOCKS; block++) {
        *block = (struct block){address, random_below(random_below(100) ? 40 : HT_SHADOW_MAX_SIZE + 1),
                                1 + (uint32_t)random_below(1 << 26)};
        ht_shadow_put(ht_shadow_entry(address, true), block->row, block->size);
        address += ht_max(ht_round_up(block->size, 8), 8);
    }
    for (const struct block *block = blocks; block < blocks + BLOCKS; block++) {
        size_t size;
        assert_int_equal(ht_shadow_get(ht_shadow_entry(block->address, false), &size), block->row);
        assert_int_equal(size, block->size);
        for (size_t offset = 8; offset < ht_min(size, (size_t)64); offset += 8) {
            const uint32_t *inside = ht_shadow_entry(block->address + offset, false);
            assert_false(inside && ht_shadow_holds_block(inside));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_finds_exactly_what_was_put_and_not_taken),
        cmocka_unit_test(a_full_filter_counter_hides_no_block),
        cmocka_unit_test(neighbours_in_shadow_memory_keep_their_rows_and_sizes),
    };
    return cmocka_run_group_tests(tests, start_agent, NULL);
}
