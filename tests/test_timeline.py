"""Memory over time."""

import pytest

from support import MIB, about, wait_until


def test_a_peak_of_a_microsecond_is_caught(replay, level):
    run = replay(f"first malloc 0 {MIB}", f"second churn 1 {30 * MIB}", f"third malloc 1 {2 * MIB}", level=level)
    run.assert_owns({"first": MIB, "second": 30 * MIB, "third": 0})
    assert run.summary()["peak_bytes"] == 31 * MIB
    assert max(row["heap_high_bytes"] for row in run.timeline()) == 31 * MIB


def test_a_peak_that_is_one_byte_higher_replaces_the_last(replay):
    run = replay("first churn 1 1000", "second churn 1 1001", "third churn 1 1000", level="exact")
    run.assert_owns({"first": 0, "second": 1001, "third": 0})


@pytest.fixture
def phases(launch, compiled, level):
    """A run in which `first` holds 64 MiB, then `second` 16 MiB, then `third` 32 MiB, each until a tick has seen it."""
    running = launch(compiled("puppet.c"), level=level, interval="10ms")
    for site, size in ("first", 64 * MIB), ("second", 16 * MIB), ("third", 32 * MIB):
        running.tell(f"{site} free 0", f"{site} hold 0 {size}", f"{site} tell_pid")
        running.hear()
        running.wait_for(lambda summary, size=size: summary["end_bytes"] == size)
        wait_until(lambda size=size: running.timeline()[-1]["rss_bytes"] == about(size, 8 * MIB))
    return running.finish()


def test_the_timeline_follows_heap_and_resident_memory(phases):
    rows = phases.timeline()
    assert [row["time_s"] for row in rows] == sorted(row["time_s"] for row in rows)
    assert all(row["heap_bytes"] <= row["heap_high_bytes"] for row in rows)
    assert all(row["rss_bytes"] <= row["rss_high_bytes"] for row in rows)
    resident = (row["heap_bytes"] for row in rows if row["rss_bytes"] == about(row["heap_bytes"], 8 * MIB))
    assert [size for size in dict.fromkeys(resident) if size] == [64 * MIB, 16 * MIB, 32 * MIB]
    assert phases.summary()["peak_rss_bytes"] == about(64 * MIB, 8 * MIB)


def test_at_shows_what_was_live_at_that_moment(phases):
    rows = phases.timeline()
    for site, size in ("first", 64 * MIB), ("second", 16 * MIB), ("third", 32 * MIB):
        # Half a millisecond allows for the rounding of a tick's time.
        moment = next(row["time_s"] for row in rows if row["heap_bytes"] == size) + 0.0005
        phases.assert_owns({"first": 0, "second": 0, "third": 0, site: size}, at=f"{moment:.6f}s")


def test_the_resident_peak_of_a_run_shorter_than_a_tick_is_known(replay, level):
    run = replay(f"first hold 0 {48 * MIB}", "first free 0", level=level, interval="10s")
    assert run.summary()["peak_rss_bytes"] == about(48 * MIB, 8 * MIB)
