"""`heaptide objects PID` and `attach --objects`."""

import sys

import pytest

import support
from attaching import attached, target_of
from snapshots import held_by, objects
from support import HEAPTIDE, MIB, about, execute, need_namespaces

PRELUDE = """
import sys, threading
CACHE = {n: bytes(64 << 10) for n in range(128)}
def churn():
    while True:
        rows = [{"n": [n]} for n in range(1000)]
print("ready", flush=True)
"""

DOINGS = {
    "idle": "sys.stdin.read()",
    "busy": "churn()",
    "busy thread": "threading.Thread(target=churn, daemon=True).start(); sys.stdin.read()",
    "busy in C": "sum(range(1 << 60))",
}


@pytest.mark.parametrize("doing", DOINGS)
@pytest.mark.parametrize("version", ["3.10", "3.13", "3.14t"])
def test_a_process_with_nothing_installed_shows_its_memory_from_before(heaptide, version, doing):
    with target_of(support.need_python(version), "-c", PRELUDE + DOINGS[doing]) as target:
        assert held_by(objects(target.pid), "CACHE") == about(8 * MIB, 64 << 10)
        assert target.process.poll() is None
        assert target.proc(f"task/{target.pid}/children").read_text() == ""
        assert len(list(target.proc("fd").iterdir())) == 3


@pytest.mark.parametrize("version", ["3.10", "3.12", "3.13"])
def test_a_thread_that_is_stopped_inside_the_lock_on_pending_calls_goes_on(heaptide, compiled, version):
    library = compiled("pending_calls.c", "-shared", "-fPIC", name="libpending.so")
    code = PRELUDE + f"import ctypes; ctypes.PyDLL({str(library)!r}).make_pending_calls()"
    with target_of(support.need_python(version), "-c", code) as target:
        for _ in range(5):
            assert held_by(objects(target.pid), "CACHE") == about(8 * MIB, 64 << 10)


@pytest.mark.parametrize("version", ["3.10", "3.12", "3.13", "3.14t"])
def test_no_data_is_taken_for_a_name_in_a_module_without_source(heaptide, version):
    code = """if True:
        import sys, types
        def secret(n):
            return "".join(reversed("yranac")) + str(n)
        class Bag:
            pass
        made, gone = types.ModuleType("made"), types.ModuleType("gone")
        gone.__file__ = "/gone.py"
        sys.modules.update(made=made, gone=gone)
        for n, owner in enumerate([sys.modules["__main__"], Bag, made, gone, sys]):
            setattr(owner, secret(n), bytes(2 << 20))
    """
    with target_of(support.need_python(version), "-c", code + "\n" + PRELUDE + DOINGS["idle"]) as target:
        snapshot = objects(target.pid)
    assert [row["path"] for row in snapshot["holders"] if "canary" in row["path"]] == []
    assert held_by(snapshot, "Bag.*") == about(2 * MIB)
    assert held_by(snapshot, "CACHE") == about(8 * MIB, 64 << 10)


def test_a_process_that_is_being_recorded_has_lines_too(launch):
    running = launch(code="import os; print(os.getpid())" + PRELUDE + DOINGS["idle"])
    pid, _ = running.hear(), running.hear()
    [row] = [row for row in objects(pid)["holders"] if "CACHE" in row["path"]]
    assert row["lines"][0]["line"] == 3
    assert running.finish().summary()["warnings"] == []


def test_a_containers_first_process_is_left_with_no_zombie(heaptide):
    container = need_namespaces("--pid", "--fork", "--mount-proc")
    with target_of(*container, sys.executable, "-c", PRELUDE + DOINGS["idle"]) as target:
        target.descend()
        assert held_by(objects(target.pid), "CACHE") > 8 * MIB
        assert target.proc(f"task/{target.pid}/children").read_text() == ""
        target.finish()


def test_a_native_process_is_looked_at_and_goes_on(heaptide, compiled):
    with target_of(compiled("snapshot_target.c"), "waits") as target:
        assert objects(target.pid)["unseen_bytes"] == about(32 * MIB, 2 * MIB)
        target.finish()


def test_a_filter_that_would_kill_for_a_clone_is_refused(heaptide, compiled):
    with target_of(compiled("snapshot_target.c"), "waits", 1) as target:
        outcome = execute(HEAPTIDE, "objects", target.pid)
        assert outcome.status == 2
        assert "seccomp filter" in outcome.stderr
        target.finish()


def test_attach_takes_snapshots_at_its_start_at_heights_and_at_its_end(heaptide, tmp_path):
    code = """
for line in sys.stdin:
    batch = [bytes(64 << 10) for _ in range(512)] if line == "grow\\n" else None
    LATE = bytes(1 << 20)
    print(line, end="", flush=True)
"""
    with target_of(sys.executable, "-c", PRELUDE + code) as target:
        with attached(target, tmp_path, objects=True) as attachment:
            support.wait_until(lambda: execute(HEAPTIDE, "objects", attachment.path).status == 0)
            target.do("grow")
            target.do("shrink")
            run = attachment.end()
        target.finish()
    first, peak, end = objects(run.path, at="0s"), objects(run.path, view="peak"), objects(run.path, view="end")
    assert (held_by(first, "CACHE") > 8 * MIB, held_by(first, "LATE")) == (True, 0)
    assert peak["bytes"] > first["bytes"] + 0.8 * 32 * MIB
    assert (held_by(end, "LATE"), held_by(end, "batch")) == (about(MIB), 0)
