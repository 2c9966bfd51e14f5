"""The sample is unbiased, and its stated error is honest. Seeds are fixed; the exact level gives the truth."""

import math
import statistics

import pytest

from support import KIB, MIB, measured

SEEDS = range(1, 41)
# Normal errors stray further than this once in 16,000 times.
SIGMAS = 4


@pytest.fixture
def truth_and_samples(record, compiled):
    def truth_and_samples(pattern):
        command = [compiled("sizes.c"), pattern]
        return record(*command, level="exact").summary(), [record(*command, seed=seed).summary() for seed in SEEDS]

    return truth_and_samples


def assert_unbiased(estimates, truth):
    error_of_mean = statistics.stdev(estimates) / math.sqrt(len(estimates))
    assert statistics.mean(estimates) == pytest.approx(truth, abs=SIGMAS * error_of_mean)


@pytest.mark.parametrize("pattern", ["small", "large", "mixed", "periodic", "regrown", "short_threads"])
def test_totals_are_unbiased_and_scatter_as_much_as_their_error_says(truth_and_samples, pattern):
    truth, samples = truth_and_samples(pattern)
    assert_unbiased([sample["allocation_count"] for sample in samples], truth["allocation_count"])
    for key in ("allocated_bytes", "end_bytes"):
        assert_unbiased([sample[key] for sample in samples], truth[key])
        scatter = math.sqrt(statistics.mean((sample[key] - truth[key]) ** 2 for sample in samples))
        stated = statistics.mean(sample[f"{key}_error"] for sample in samples)
        assert scatter / stated == pytest.approx(1, abs=SIGMAS / math.sqrt(2 * len(SEEDS))), key


@pytest.mark.parametrize("pattern", ["small", "plateau"])
def test_the_error_of_the_peak_allows_for_its_running_high(truth_and_samples, pattern):
    truth, samples = truth_and_samples(pattern)
    misses = [(sample["peak_bytes"] - truth["peak_bytes"]) / sample["peak_bytes_error"] for sample in samples]
    # Two standard errors cover 95% of runs. Four misses in forty are within chance; so is an error thrice too wide.
    assert sum(abs(miss) > 2 for miss in misses) <= 5
    assert math.sqrt(statistics.mean(miss**2 for miss in misses)) > 1 / 3


def test_a_block_in_step_with_the_mean_gap_gets_its_fair_share(record, compiled):
    estimates = [record(compiled("sizes.c"), "periodic", seed=seed).owned("on_the_beat") for seed in SEEDS]
    assert_unbiased(estimates, 2000 * KIB)
    assert min(estimates) > 0


def test_a_seed_fixes_the_sample(record, compiled):
    first, again, other = (record(compiled("sizes.c"), "mixed", seed=seed).stacks() for seed in (7, 7, 8))
    assert first == again != other


def test_sixteen_times_the_samples_give_a_quarter_of_the_error(record, compiled):
    coarse, fine = (record(compiled("sizes.c"), "small", sample_bytes=gap).summary() for gap in ("64KiB", "4KiB"))
    assert coarse["allocated_bytes_error"] / fine["allocated_bytes_error"] == pytest.approx(4, rel=0.2)


@pytest.mark.parametrize(("size", "options"), [(256 * KIB, {}), (KIB, {"track_above": "1KiB"})])
def test_every_block_from_the_threshold_on_is_recorded_without_error(replay, size, options):
    summary = replay(f"first churn 1000 {size}", **options).summary()
    assert (summary["allocated_bytes"], summary["allocation_count"]) == (1000 * size, 1000)
    assert (summary["allocated_bytes_error"], summary["peak_bytes_error"]) == (0, 0)


def test_the_exact_level_states_no_error(record, compiled):
    summary = record(compiled("sizes.c"), "mixed", level="exact").summary()
    assert [summary[f"{figure}_bytes_error"] for figure in ("peak", "end", "allocated")] == [0, 0, 0]


def test_a_freed_sample_takes_its_whole_weight_away(replay):
    run = replay("first churn 1000000 100", "second churn 10000 30000")
    run.assert_owns(
        {"first": measured(100_000_000, "sample"), "second": measured(300_000_000, "sample")}, view="allocated"
    )
    assert run.summary()["end_bytes"] == 0


def test_a_heap_too_small_for_the_sample_says_to_use_exact(replay):
    assert "--exact" in replay("first malloc 0 1000").stderr
    assert "--exact" not in replay(f"first malloc 0 {100 * MIB}").stderr


def test_forked_children_draw_samples_of_their_own(record):
    code = """
        import os

        def work():
            return [bytes(1000) for _ in range(20_000)]

        for _ in range(8):
            if os.fork() == 0:
                work()
                os._exit(0)
            os.wait()
    """
    run = record(code=code)
    _, *children = run.summary()["processes"]
    assert len({run.owned("work", view="allocated", pid=child["pid"]) for child in children}) > 4
