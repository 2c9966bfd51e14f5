"""When `run --objects` and the APIs take snapshots."""

import signal
import sys

import pytest

import support
from snapshots import held_by, losses, objects
from support import HEAPTIDE, MIB, ROOT, about, execute

PACKAGE = {"PYTHONPATH": ROOT / "python"}


def test_a_short_lived_high_has_a_snapshot_near_its_peak(record, python):
    code = """
        def stage():
            batch = []
            for _ in range(4096):
                batch.append(bytes(16 << 10))
        stage()
        KEPT = bytes(2 << 20)
    """
    run = record(code=code, python=python, objects=True)
    assert held_by(objects(run.path, view="peak"), "batch") > 0.85 * 64 * MIB
    end = objects(run.path, view="end")
    assert (held_by(end, "KEPT"), held_by(end, "batch")) == (about(2 * MIB), 0)
    assert run.summary()["level"] == "count"
    assert len(run.summary()["processes"]) == 1
    assert run.summary()["warnings"] == []


@pytest.mark.parametrize("version", ["3.10", "3.13", "3.14t"])
def test_a_large_block_is_seen_with_the_name_that_it_gets(record, version):
    code = """
        import time
        def make():
            return bytes(64 << 20)
        def stage():
            spreadsheet = make()
            time.sleep(0.2)
            for _ in range(100):
                time.sleep(0)
        stage()
    """
    run = record(code=code, python=support.need_python(version), objects=True)
    assert held_by(objects(run.path, view="peak"), "spreadsheet") == about(64 * MIB)


@pytest.mark.parametrize("version", ["3.10", "3.13", "3.14t"])
def test_a_high_on_another_thread_while_the_main_one_waits(record, version):
    code = """
        import threading, time
        def stage():
            batch = []
            for _ in range(128):
                batch.append(bytes(256 << 10))
                time.sleep(0.002)
        thread = threading.Thread(target=stage)
        thread.start()
        thread.join()
    """
    run = record(code=code, python=support.need_python(version), objects=True)
    assert held_by(objects(run.path, view="peak"), "batch") > 0.8 * 32 * MIB


def test_the_end_has_the_locals_of_a_daemon_thread(record, python):
    code = """
        import threading
        def serve():
            backlog = bytes(2 << 20)
            ready.set()
            threading.Event().wait()
        ready = threading.Event()
        threading.Thread(target=serve, daemon=True).start()
        ready.wait()
    """
    run = record(code=code, python=python, objects=True)
    assert held_by(objects(run.path, view="end"), "backlog") == about(2 * MIB)


def test_every_process_of_the_tree_has_its_own(record):
    code = """
        import os, subprocess, sys
        if not (child := os.fork()):
            FORKED = bytes(3 << 20)
            os._exit(0)
        os.waitpid(child, 0)
        with subprocess.Popen([sys.executable, "-c", "STARTED = bytes(5 << 20)"]) as program:
            print(child, program.pid)
    """
    run = record(code=code, objects=True)
    forked, started = run.stdout.split()
    assert held_by(objects(run.path, pid=forked, view="end"), "FORKED") == about(3 * MIB)
    assert held_by(objects(run.path, pid=started, view="end"), "STARTED") == about(5 * MIB)
    assert len(run.summary()["processes"]) == 3


def test_a_killed_job_has_its_last_snapshot(record):
    code = """
        import os
        ROWS = []
        for _ in range(2048):
            ROWS.append(bytes(16 << 10))
        os.kill(os.getpid(), 9)
    """
    run = record(code=code, objects=True, status=-signal.SIGKILL)
    assert held_by(objects(run.path), "ROWS") > 0.85 * 32 * MIB


def test_a_native_program_at_its_high_and_at_its_end(record, compiled):
    run = record(compiled("snapshot_target.c"), "brief_high", objects=True)
    assert held_by(objects(run.path, view="peak"), "pieces") > 0.85 * 32 * MIB
    assert held_by(objects(run.path, view="end"), "settings") == MIB


def test_a_block_that_is_freed_at_the_next_step_is_seen(record, compiled):
    run = record(compiled("snapshot_target.c"), "one_block", objects=True)
    assert held_by(objects(run.path, view="peak"), "settings") == 32 * MIB


def test_what_other_threads_stacks_hold_is_not_lost(record, compiled):
    end = objects(record(compiled("snapshot_target.c"), "other_stacks", objects=True).path, view="end")
    assert end["bytes"] >= 12 * MIB
    assert end["lost_bytes"] == 0


def test_the_variable_asks_for_snapshots_too(record):
    run = record(code="KEPT = bytes(1 << 20)", env={"HEAPTIDE_OBJECTS": 1, "HEAPTIDE_LEVEL": "exact"})
    assert held_by(objects(run.path), "KEPT") == about(MIB)
    assert run.summary()["level"] == "exact"


@pytest.mark.parametrize("option", ["--level=sample", "--no-memory"])
def test_options_that_do_not_go_with_objects(heaptide, tmp_path, option):
    outcome = execute(HEAPTIDE, "run", "--objects", option, "true", cwd=tmp_path)
    assert outcome.status == 125
    assert "--objects" in outcome.stderr


def test_a_recording_of_the_programs_own_has_a_snapshot_at_its_stop(tmp_path):
    code = """if True:
        import heaptide
        with heaptide.record("own.heaptide", objects=True):
            KEPT = bytes(2 << 20)
        del KEPT
    """
    support.output_of(sys.executable, "-c", code, env=PACKAGE, cwd=tmp_path)
    assert held_by(objects(tmp_path / "own.heaptide", view="end"), "KEPT") == about(2 * MIB)


OWN_SNAPSHOT = """if True:
    from heaptide import _snapshot
    KEPT = bytes(2 << 20)
    _snapshot.take("own.heaptide")
"""


@pytest.mark.parametrize("version", ["3.10", "3.14t"])
def test_a_process_takes_a_snapshot_of_itself(heaptide, tmp_path, version):
    support.output_of(support.need_python(version), "-c", OWN_SNAPSHOT, env=PACKAGE, cwd=tmp_path)
    assert held_by(objects(tmp_path / "own.heaptide"), "KEPT") == about(2 * MIB)


def test_a_recorded_process_takes_a_snapshot_of_itself_with_lines(record, tmp_path):
    run = record(code=OWN_SNAPSHOT, env=PACKAGE)
    [row] = [row for row in objects(tmp_path / "own.heaptide")["holders"] if "KEPT" in row["path"]]
    assert row["lines"][0]["line"] == 3
    assert (len(run.summary()["processes"]), run.summary()["warnings"], losses(run)) == (1, [], [])
