"""Situations where a profiler tends to deadlock, crash or lose count, each with known totals."""

import pytest

from support import KIB, LEVELS, MIB, PYTHON_VERSIONS, about, measured, output_of

ROUNDS = 100

# The count level has the exact level's hooks and the sample level's stacks, so one Python of each allocator will do.
on_each_python = pytest.mark.parametrize(
    ("python", "level"),
    [
        (python, level)
        for python in PYTHON_VERSIONS
        for level in LEVELS
        if level != "count" or python in ("3.13", "3.14t")
    ],
    indirect=True,
)


@pytest.fixture(params=LEVELS)
def level(request):
    return request.param


@pytest.fixture
def stress(record, compiled, level):
    """Record a scenario of programs/stress.c, and check the totals of the threads that allocate beside it."""

    def stress(scenario, **options):
        run = record(compiled("stress.c"), scenario, ROUNDS, level=level, **options)
        assert run.owned("background", view="allocated") == measured(sum(map(int, run.stdout.split())), level)
        assert run.owned("background", view="end") == 0
        assert run.summary()["warnings"] == []
        return run

    return stress


def test_fork_beside_allocating_threads(stress):
    run = stress("forks")
    assert run.owned("victim", view="allocated") == ROUNDS * MIB
    assert run.endings() == (1 + ROUNDS) * [(0, None)]


def test_allocation_in_fork_handlers(stress):
    assert stress("fork_handlers").owned("victim", view="allocated") == 4 * ROUNDS * MIB


def test_dlopen_and_dlclose_in_a_loop(stress, compiled):
    run = stress("loads", env={"PLUGIN": compiled("plugin.c", "-shared", "-fPIC")})
    run.assert_owns(dict.fromkeys(["plugin_load", "plugin_work", "plugin_unload"], ROUNDS * MIB), view="allocated")


def test_allocation_under_the_loaders_lock(stress):
    assert stress("loader_lock").owned("while_locked", "victim", view="allocated") == 2 * ROUNDS * MIB


@pytest.mark.parametrize("scenario", ["signals", "alternate_stack"])
def test_a_signal_handler_is_shown_under_what_it_interrupted(stress, scenario):
    assert stress(scenario).owned("main", "interrupted", "handler", "victim", view="allocated") == ROUNDS * MIB


def test_signal_handlers_that_interrupt_a_hook_leave_the_counts_whole(record, compiled, level):
    run = record(compiled("stress.c"), "signal_storm", 2000, level=level)
    stacks = run.stacks("signal_storm", view="allocated")
    assert sum(stack.bytes for stack in stacks if not stack.has("on_alarm")) == int(run.stdout)
    assert run.summary()["end_bytes"] == 0


def test_allocation_on_switched_stacks(stress):
    stress("switched_stacks").assert_owns({"coroutine": ROUNDS * MIB, "victim": 2 * ROUNDS * MIB}, view="allocated")


WORK = """
    def work():
        return [bytes(1000) for _ in range(10_000)]
"""


def assert_work_is_counted(run, level):
    assert run.owned("work", view="end") == measured(10_000 * (1033 + 8), level, 256 * KIB)


@on_each_python
def test_daemon_threads_that_allocate_during_shutdown(record, python, level):
    code = f"""{WORK}
    import ctypes, threading, zlib

    started = threading.Barrier(5)

    def forever(action):
        started.wait()
        while True:
            action()

    data = bytes(1 << 20)
    squeezed = zlib.compress(data)
    for action in [lambda: zlib.decompress(squeezed), lambda: [str(n) for n in range(1000)]] * 2:
        threading.Thread(target=forever, args=[action], daemon=True).start()
    kept = work()
    started.wait()
    """
    for seed in (1, 2):
        assert_work_is_counted(record(code=code, python=python, level=level, native=True, seed=seed), level)


@on_each_python
def test_the_programs_own_profile_and_trace_hooks_see_what_they_would(record, python, level, tmp_path):
    code = f"""{WORK}
    import sys

    events = bytearray(1)

    def hook(frame, event, argument):
        events[0] = (events[0] * 31 + len(event) + len(bytes(600))) % 251
        return hook

    sys.setprofile(hook), sys.settrace(hook)
    kept = work()
    sys.setprofile(None), sys.settrace(None)
    print(events)
    """
    run = record(code=code, python=python, level=level)
    assert run.stdout == output_of(python, "app.py", cwd=tmp_path)
    assert_work_is_counted(run, level)


@on_each_python
def test_tracemalloc_works_and_recording_outlasts_it(record, python, level, tmp_path):
    code = f"""{WORK}
    import tracemalloc

    early = [bytes(100) for _ in range(10_000)]
    for _ in range(3):
        tracemalloc.start()
        traced = [bytes(100) for _ in range(10_000)]
        print(tracemalloc.get_traced_memory()[0] // 100_000)
        del early[:3000]
        tracemalloc.stop()

    def small():
        return [bytes(100) for _ in range(100_000)]

    kept = work(), small()
    """
    run = record(code=code, python=python, level=level)
    assert run.stdout == output_of(python, "app.py", cwd=tmp_path)
    assert_work_is_counted(run, level)
    assert run.owned("small", view="end") == measured(100_000 * (133 + 8), level, 2 * MIB)


@on_each_python
def test_a_collector_that_runs_finalizers_at_every_chance(record, python, level):
    code = f"""{WORK}
    import gc

    class Cycle:
        def __init__(self):
            self.me = self

        def __del__(self):
            finalize()

    def finalize():
        eval(compile("bytes(1 << 20)", "<finalizer>", "eval"))

    gc.collect()
    gc.freeze()
    gc.set_threshold(1, 1, 1)
    for _ in range(500):
        Cycle()
    gc.collect()
    kept = work()
    """
    run = record(code=code, python=python, level=level)
    assert run.owned("finalize", "<module>", view="allocated") == about(500 * MIB, MIB)
    assert_work_is_counted(run, level)
