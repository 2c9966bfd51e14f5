"""Neither the capture, the ledger nor the recorder grows without limit."""

import itertools
import os
import signal

import pytest

from support import KIB, MIB, about, measured, output_of, status_sizes, wait_until


def test_max_size_holds_by_thinning_the_timeline_and_not_the_totals(launch, compiled):
    cap = 64 * KIB
    running = launch(compiled("restless.c"), level="exact", interval="1ms", max_size=cap)
    pid = int(running.hear())
    sizes = [0]

    def has_shrunk_thrice():
        sizes.append(running.path.stat().st_size)
        return sum(after < before for before, after in itertools.pairwise(sizes)) >= 3

    wait_until(has_shrunk_thrice)
    os.kill(pid, signal.SIGKILL)
    run = running.finish(-signal.SIGKILL)
    assert max(*sizes, run.path.stat().st_size) <= cap
    assert run.owned("anchor") == 8 * MIB
    summary, rows = run.summary(), run.timeline()
    assert max(row["heap_high_bytes"] for row in rows) == about(summary["peak_bytes"], 2 * 64 * KIB)
    assert rows[0]["time_s"] < summary["duration_s"] / 2 < rows[-1]["time_s"]
    assert [path.name for path in run.path.parent.iterdir()] == [run.path.name]
    assert run.path.stat().st_mode & 0o777 == 0o600


def test_stacks_that_exceed_max_size_end_under_their_callers_and_keep_their_totals(record, compiled):
    run = record(compiled("stress.c"), "many_stacks", 20_000, level="exact", max_size="8KiB")
    assert run.path.stat().st_size <= 8 * KIB
    assert run.owned("main", "many_stacks", "[other stacks]") == 20_000 * 100
    assert "--max-size" in run.summary()["warnings"][0]
    assert run.stderr.count("did not fit --max-size") == 1


SPRAWL = """
    import os, sys, threading, time

    def large():
        kept.append(bytearray(50 << 20))

    kept, sizes = [], []
    for n in range(600):
        name = os.urandom(40).hex()
        code = compile(f"def f{name}(): kept.append(bytes(1000))\\nf{name}()", name, "exec")
        thread = threading.Thread(target=exec, args=(code, {"kept": kept}), name=chr(256 + n % 500))
        thread.start()
        thread.join()
        sizes.append(os.path.getsize(sys.argv[1]))
    large()
    print(max(sizes))
"""


@pytest.mark.parametrize("extra", [{}, {"wall": True}, {"events": True}], ids=["memory", "time", "events"])
def test_max_size_holds_against_names_and_threads_and_keeps_a_late_large_stack(record, extra):
    cap = 32 * KIB
    run = record("run-1.heaptide", code=SPRAWL, level="exact", no_native=True, max_size=cap, **extra)
    assert max(int(run.stdout), run.path.stat().st_size) <= cap
    assert run.heaviest().functions[-1] == "large"
    assert run.owned("large") == about(50 * MIB, KIB)
    assert run.owned("[other stacks]") > MIB


def test_a_capture_that_was_moved_stays_within_max_size(launch, compiled, tmp_path):
    running = launch(compiled("restless.c"), level="exact", interval="1ms", max_size="16KiB")
    pid, moved, sizes = int(running.hear()), tmp_path / "moved", []

    def has_shrunk_or_overflowed():
        if running.path.exists():  # A rewrite that was under way may bring the old name back.
            running.path.replace(moved)
            sizes.clear()
        sizes.append(moved.stat().st_size)
        return sizes[-1] < max(sizes) or sizes[-1] > 16 * KIB

    wait_until(has_shrunk_or_overflowed)
    assert max(sizes) <= 16 * KIB
    os.kill(pid, signal.SIGKILL)
    running.finish(-signal.SIGKILL)


@pytest.fixture
def overflowed(record, compiled):
    """A run that keeps 100 bytes from each of far more stacks than its ledger holds."""
    return record(compiled("stress.c"), "many_stacks", 20_000, level="exact", max_ledger="256KiB")


def test_a_full_ledger_keeps_the_totals_and_says_so(overflowed):
    summary = overflowed.summary()
    assert [summary[f"{view}_bytes"] for view in ("peak", "end", "allocated")] == 3 * [20_000 * 100]
    assert overflowed.owned("[ledger full]") > 10_000 * 100
    assert any("--max-ledger" in warning for warning in summary["warnings"])
    assert "--max-ledger" in overflowed.stderr


def test_a_full_ledger_puts_new_stacks_under_their_deepest_known_caller(overflowed):
    assert overflowed.owned("main", "many_stacks") == 20_000 * 100


def test_threads_that_start_after_the_ledger_is_full_are_counted(record):
    code = """
        import threading

        kept = []
        for n in range(3000):
            exec(compile("kept.append(bytes(100))", f"<{n}>", "exec"))
        threads = [threading.Thread(target=lambda: kept.append(bytes(1 << 20)), name=chr(256 + n)) for n in range(200)]
        for thread in threads:
            thread.start()
    """
    full, roomy = (record(code=code, level="exact", max_ledger=cap).summary() for cap in ("64KiB", "256MiB"))
    assert full["warnings"] != roomy["warnings"] == []
    assert full["end_bytes"] == about(roomy["end_bytes"], 64 * KIB)


def assert_no_growth(short, long):
    """Compare two runs of programs that flush, which waits for all names, and print their status and the recorder's."""
    # The recorder has all of the ledger resident. The program lets go of its pages whenever it maps a larger view.
    (_, ledger), (_, later_ledger) = (status_sizes(run.stdout, "RssShmem") for run in (short, long))
    (_, recorder), (_, later_recorder) = (status_sizes(run.stdout, "RssAnon") for run in (short, long))
    assert later_ledger <= ledger + 256 * KIB
    assert later_recorder <= recorder + 2 * MIB
    assert long.summary()["stack_nodes"] <= 1.2 * short.summary()["stack_nodes"]


def test_a_thread_per_request_grows_nothing(record, compiled, level):
    short, long = (record(compiled("threads.c"), "thread_per_request", count, level=level) for count in (2000, 20_000))
    assert long.owned("serve", view="allocated") == 20_000 * MIB
    assert long.summary()["threads"] == short.summary()["threads"]
    (agent, _), (later_agent, _) = (status_sizes(run.stdout, "RssAnon") for run in (short, long))
    assert later_agent <= agent + MIB
    assert_no_growth(short, long)


COMPILER = """
    import ctypes, os, sys

    def serve(count, file):
        for n in range(count):
            eval(compile("bytes(1 << 18)", file.format(n), "eval"))

    serve(int(sys.argv[1]), sys.argv[2])
    ctypes.CDLL(None).heaptide_flush(None)
    for pid in os.getpid(), os.getppid():
        print(open(f"/proc/{pid}/status").read())
"""


@pytest.mark.parametrize(("file", "cap"), [("<template>", None), ("<template-{}>", "2MiB")], ids=["alike", "distinct"])
def test_code_that_is_compiled_without_end_grows_nothing(record, level, file, cap):
    short, long = (
        record(n, file, code=COMPILER, level=level, no_native=True, max_ledger=cap) for n in (15_000, 45_000)
    )
    # Compiling takes some 30 KiB a time.
    assert long.owned("serve", view="allocated") == pytest.approx(45_000 * 256 * KIB, rel=0.2)
    assert long.owned("serve", view="end") < 4 * MIB
    assert_no_growth(short, long)


def test_ten_million_live_blocks_are_counted_within_the_memory_budget(record, compiled, level):
    command = [compiled("stress.c"), "many_blocks", 10_000_000]
    run = record(*command, level=level)
    assert run.owned("many_blocks") == measured(240_000_000, level)
    (plain,), (recorded,) = (status_sizes(text, "VmHWM") for text in (output_of(*command), run.stdout))
    assert recorded - plain <= 16 * MIB + (0.3 * plain if level == "exact" else 0)
