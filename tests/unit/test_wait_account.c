#include "base/clock.h"
#include "base/hash.h"
#include "recorder/waits/account.h"
#include "unit.h"

#define MS HT_MILLISECOND

TEST(a_wait_between_two_samples_of_running_code_is_charged_exactly) {
    struct ht_wait_account account = {0};
    struct ht_wait_split first = ht_wait_account_update(&account, (struct ht_observation){10 * MS, {7 * MS, 0, 1}, 5});
    struct ht_wait_split last =
        ht_wait_account_update(&account, (struct ht_observation){20 * MS, {13 * MS, 0, 2}, .may_have_slept = true});
    assert_int_equal(first.later_ns, 3 * MS);
    assert_int_equal(last.earlier_ns, 4 * MS);
    assert_int_equal(first.earlier_ns + last.later_ns + account.blocked_ns + account.runnable_ns, 0);
}

// The host of a virtual machine takes time that no clock of the thread's shows.
TEST(time_lost_without_sleeping_never_goes_to_a_later_wait) {
    struct ht_wait_account account = {0};
    ht_wait_account_update(&account, (struct ht_observation){1000 * MS, {900 * MS, 0, 1}});
    struct ht_wait_split split =
        ht_wait_account_update(&account, (struct ht_observation){1010 * MS, {900 * MS, 0, 1}, 5});
    assert_int_equal(split.later_ns, 10 * MS);
    assert_int_equal(account.runnable_ns, 100 * MS);
}

TEST(waiting_and_running_add_up_to_the_life_however_the_clocks_lag) {
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct ht_wait_account account = {0};
        struct ht_observation observation = {0};
        int64_t charged_ns = 0, cpu_ns = 0;
        for (uint64_t i = 0; i < 100; i++) {
            uint64_t dice = ht_hash_mix(seed * 100 + i + 1);
            int64_t gap_ns = (int64_t)(5 + dice % 11) * MS, lag_ns = i == 99 ? 0 : (int64_t)(dice >> 8 & 3) * MS;
            observation.time_ns += gap_ns;
            cpu_ns += gap_ns * (int64_t)(dice >> 12 & 3) / 4;
            observation.clocks.cpu_ns = ht_max(cpu_ns - lag_ns, observation.clocks.cpu_ns);
            observation.clocks.queue_ns += (int64_t)(dice >> 16 & 7) * MS;
            observation.clocks.turns += dice >> 20 & 3;
            observation.node = dice >> 24 & 3;
            observation.may_have_slept = dice >> 28 & 1;
            struct ht_wait_split split = ht_wait_account_update(&account, observation);
            assert_true(split.earlier_ns >= 0 && split.later_ns >= 0 && (observation.node || !split.later_ns));
            charged_ns += split.earlier_ns + split.later_ns;
        }
        ht_wait_account_close(&account);
        assert_true(account.blocked_ns >= 0 && account.runnable_ns >= 0);
        assert_int_equal(cpu_ns + charged_ns + account.blocked_ns + account.runnable_ns, observation.time_ns);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_between_two_samples_of_running_code_is_charged_exactly),
        cmocka_unit_test(time_lost_without_sleeping_never_goes_to_a_later_wait),
        cmocka_unit_test(waiting_and_running_add_up_to_the_life_however_the_clocks_lag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
