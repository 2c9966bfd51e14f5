"""Native threads: their names, their origins, and totals that they make together."""

import pytest

from support import KIB, MIB, about, measured


@pytest.fixture
def threads(record, compiled, level):
    return lambda *arguments: record(compiled("threads.c"), *arguments, level=level)


def test_a_thread_is_known_by_the_name_that_it_took(threads):
    run = threads("names")
    assert [run.owned("named", thread=name) for name in ("reader", "writer")] == [MIB, 2 * MIB]


def test_a_thread_is_known_by_the_name_that_another_gave_it(threads):
    assert threads("name_from_outside").owned("named_by_starter", thread="adopted") == MIB


def test_a_thread_is_shown_under_the_stacks_that_started_it(threads):
    assert threads("nested").owned("main", "nested", "[new thread]", "child", "[new thread]", "grandchild") == MIB


def test_64_threads_that_free_each_others_blocks_leave_nothing(threads, level):
    run = threads("free_each_others")
    assert run.owned("trade", view="allocated") == measured(64 * 20_000 * 200, level)
    assert run.owned("trade", view="end") == 0


def test_a_peak_that_threads_reach_in_parallel_is_right_to_64_kib_each(threads, level):
    run = threads("parallel_peak")
    assert run.owned("climb") == measured(8 * 4000 * 1000, level, 8 * 64 * KIB)


def test_thread_destructors_are_recorded_to_their_last_round(threads):
    run = threads("destructors")
    run.assert_owns({"set_key": 50 * MIB, "destructor": 50 * 7 * MIB}, view="allocated")
    run.assert_owns({"set_key": 0, "destructor": 0}, view="end")


def test_a_thread_with_the_smallest_stack_is_recorded(threads, level):
    assert threads("minimal_stack").owned("on_minimal_stack", view="allocated") == measured(100_000 * KIB + MIB, level)


def test_a_cancelled_thread_is_recorded_through_its_cleanup(threads):
    assert threads("cancelled").owned("clean_up", view="end") == 10 * MIB


def test_a_thread_that_outlives_the_main_one_is_recorded(threads):
    run = threads("main_leaves_first")
    assert run.owned("outlive", view="end") == about(MIB)
    assert run.endings() == [(0, None)]
