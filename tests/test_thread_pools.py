"""A thread pool's work goes to the Python line that is waiting for it. The real libraries are in tests/libraries."""

import re
import shutil
import sys

import pytest

import attaching
import support
from support import KIB, MIB, PROGRAMS, about, measured

CALLS = PROGRAMS / "pool_calls.py"
MS = 1_000_000
LEVELS = pytest.mark.parametrize("level", ["sample", "count", "exact"])
MARKERS = {"installed": "[crunch threads]", "own": "[libcrunch threads]", "openmp": "[OpenMP threads]"}
KINDS = pytest.mark.parametrize("kind", MARKERS)


@pytest.fixture
def library(compiled, tmp_path):
    """The path of crunch.c's library: as a package would install it, as the user's own, or built on OpenMP."""

    def library(kind):
        flags = "-shared", "-fPIC", "-g0", *["-fopenmp"] * (kind == "openmp")
        built = compiled("crunch.c", *flags, name="libcrunch.so")
        if kind != "installed":
            return built
        folder = tmp_path / "site-packages" / "crunch"
        folder.mkdir(parents=True, exist_ok=True)
        return shutil.copy(built, folder)

    return library


@pytest.fixture
def calls(record, library):
    def calls(kind, *ways, python=sys.executable, **options):
        return record(python, CALLS, library(kind), *ways, **{"level": "exact"} | options)

    return calls


def work(run, *callers, **select):
    """What the jobs have taken under these callers."""
    return run.owned(*callers, "work", **select)


def jobs(mib, level):
    """A sixteenth of a job is in small blocks, whose lines only the exact level knows to the byte."""
    return about(mib * MIB, measured(mib * 64 * KIB, "exact" if level == "exact" else "sample").tolerance + KIB)


@KINDS
def test_work_goes_to_the_waiting_line_with_or_without_the_gil(calls, kind, python):
    run = calls(kind, "releases_gil", "keeps_gil", python=python)
    assert work(run, "releases_gil", "helper", MARKERS[kind]) == 8 * MIB
    assert work(run, "keeps_gil", "helper", MARKERS[kind]) == 16 * MIB
    assert work(run, "first") == 0


@LEVELS
@KINDS
def test_calls_in_quick_turns_from_one_instruction_are_told_apart(calls, kind, level):
    run = calls(kind, "in_turns", level=level)
    assert work(run, "releases_gil") == jobs(160, level)
    assert work(run, "keeps_gil") == jobs(320, level)


@KINDS
@pytest.mark.parametrize("no_memory", [False, True])
def test_cpu_time_goes_to_the_waiting_line(calls, kind, no_memory):
    options = {"cpu_rate": 1000, "no_memory": no_memory, "env": {"CRUNCH_MS": 12}, "level": None}
    run = calls(kind, "releases_gil", "keeps_gil", **options)
    assert work(run, "releases_gil", view="cpu") == pytest.approx(96 * MS, rel=0.3)
    assert work(run, "keeps_gil", view="cpu") == pytest.approx(192 * MS, rel=0.3)
    assert work(run, "first", view="cpu") == 0
    assert run.summary(view="cpu")["top"][0]["function"] == "helper"


@pytest.mark.parametrize("way", ["in_background", "after_exception"])
def test_work_that_nobody_waits_for_goes_to_the_librarys_threads(calls, way, python):
    [stack] = {stack.functions[0] for stack in calls("installed", way, python=python).stacks("work") if stack.bytes}
    assert stack == "[crunch threads]"


def test_the_librarys_threads_are_a_row_of_the_summary(calls):
    text = calls("installed", "in_background").text()
    assert re.search(r"4\.00 MiB +\d+% +\[crunch threads\] .* work", text), text


@pytest.mark.parametrize("kind", ["installed", "own"])
def test_with_two_waiting_lines_neither_is_named(calls, kind):
    stacks = calls(kind, "two_lines").stacks("work")
    assert sum(stack.bytes for stack in stacks if stack.functions[0] == MARKERS[kind]) == 8 * MIB


def test_each_caller_of_gnu_openmp_has_threads_of_its_own(calls):
    assert work(calls("openmp", "two_lines"), "right") == 8 * MIB


def test_two_threads_that_wait_on_one_line_are_no_doubt(calls):
    assert work(calls("installed", "one_line"), "shared") == 8 * MIB


def test_a_thread_that_has_left_the_library_is_no_doubt(calls, python):
    assert work(calls("installed", "beside_idle_thread", python=python), "releases_gil") == 8 * MIB


def test_a_plain_thread_of_the_users_own_code_keeps_its_starter(calls):
    assert work(calls("own", "new_thread"), "starter", "[new thread]") == 4 * MIB


def test_a_librarys_thread_is_never_put_down_to_its_starter(calls):
    assert work(calls("installed", "new_thread"), "starter") == 0


def test_a_pool_may_wait_on_a_semaphore(record, compiled):
    library = compiled("worker_pool.c", "-shared", "-fPIC", "-g0", name="libpool.so")
    code = f"""
        import ctypes, os, time
        pool = ctypes.CDLL("{library}")
        def first(): pool.pool_start()
        def second(): pool.pool_run()
        first()
        [worker] = set(os.listdir("/proc/self/task")) - {{str(os.getpid())}}
        while open(f"/proc/self/task/{{worker}}/stat").read().split()[2] != "S":
            time.sleep(0.001)
        second()
    """
    assert work(record(code=code), "second", "[libpool threads]") == 64 * MIB


def test_a_forked_child_has_pools_of_its_own(calls):
    run = calls("installed", "releases_gil", "in_child")
    child = run.summary()["processes"][1]["pid"]
    assert work(run, "in_child", "keeps_gil", "[crunch threads]", pid=child) == 16 * MIB


def test_a_greenlet_waits_only_while_it_runs(calls):
    run = calls("installed", "among_greenlets")
    assert (work(run, "releases_gil"), work(run, "suspended"), work(run, "bystander")) == (8 * MIB, 0, 0)


def test_a_signal_handler_hands_no_work_over(calls, python):
    run = calls("installed", "under_signals", "releases_gil", python=python)
    assert work(run, "releases_gil") == 8 * MIB


def test_python_may_end_while_daemons_hand_work_over(calls, python):
    assert work(calls("installed", "until_the_end", python=python, cpu_rate=1000), view="allocated") == 8 * MIB


@LEVELS
@KINDS
def test_attach_finds_pools_that_were_started_earlier(library, kind, level, tmp_path):
    with attaching.target_of(sys.executable, CALLS, library(kind), "obey") as target:
        for _ in range(2):
            with attaching.attached(target, tmp_path, level=level) as attachment:
                target.do("releases_gil")
                target.do("keeps_gil")
                run = attachment.end()
            assert work(run, "keeps_gil", MARKERS[kind]) == jobs(16, level)
            assert work(run, "releases_gil", MARKERS[kind]) == jobs(8, level)
            target.do("releases_gil")
        target.finish()


@pytest.mark.parametrize("kind", ["installed", "openmp"])
def test_attach_gives_an_earlier_pools_time_to_the_waiting_line(library, kind, tmp_path):
    with attaching.target_of(sys.executable, CALLS, library(kind), "obey", env={"CRUNCH_MS": 12}) as target:
        run = attaching.record_order(target, tmp_path, "keeps_gil", cpu_rate=1000, no_memory=True)
        assert work(run, "keeps_gil", MARKERS[kind], view="cpu") == pytest.approx(192 * MS, rel=0.3)


FROM_WITHIN = """
import sys, heaptide

def start():
    import pool_calls
    pool_calls.first()
    return pool_calls

calls = start() if sys.argv[2] == "before" else None
with heaptide.record("within.heaptide", level="exact"):
    calls = calls or start()
    calls.keeps_gil()
with heaptide.measure() as measure:
    calls.releases_gil()
[row] = measure.top(1)
print(row.bytes >> 20, row.label)
"""


@pytest.mark.parametrize("kind", ["installed", "openmp"])
@pytest.mark.parametrize("started", ["before", "after"])
def test_record_and_measure_find_a_pool_whenever_it_was_started(library, kind, started, tmp_path):
    env = {"PYTHONPATH": f"{support.ROOT / 'python'}:{PROGRAMS}"}
    output = support.output_of(sys.executable, "-Bc", FROM_WITHIN, library(kind), started, env=env, cwd=tmp_path)
    assert work(support.Capture(tmp_path / "within.heaptide"), "keeps_gil", MARKERS[kind]) == 16 * MIB
    assert output.startswith("8 helper (pool_calls.py:")
