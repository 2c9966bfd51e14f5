"""One capture for a whole tree of processes."""

import os
import re
import shutil
import signal

import pytest

from support import (
    AGENT,
    HEAPTIDE,
    MIB,
    NOBODY,
    Capture,
    about,
    lacking,
    limited,
    need_namespaces,
    need_python,
    need_root,
)

# The shell or the C library may have a few blocks of their own.
NEAR = MIB // 2


@pytest.fixture
def children(compiled):
    return compiled("children.c")


def assert_parent_and_child(run):
    """Check a run of programs/children.c, and return the rows of its two processes."""
    parent, child = run.summary()["processes"]
    assert child["parent"] == parent["pid"]
    assert run.endings() == [(0, None), (3, None)]
    assert [parent["peak_bytes"], child["peak_bytes"]] == [about(4 * MIB, NEAR), about(8 * MIB, NEAR)]
    run.assert_owns({"parent_hold": 4 * MIB, "child_hold": 0}, pid=parent["pid"])
    run.assert_owns({"parent_hold": 0, "child_hold": 8 * MIB}, pid=child["pid"])
    return parent, child


@pytest.mark.parametrize("way", ["fork", "system_call"])
def test_a_forked_child_has_its_own_peak_and_ending(record, children, way, level):
    parent, child = assert_parent_and_child(record(children, f"by_{way}", level=level))
    assert parent["command"] == child["command"] == f"{children} by_{way}"


@pytest.mark.parametrize("way", ["fork_and_exec", "vfork", "posix_spawn", "system", "popen"])
def test_a_child_that_runs_a_program_has_its_own_command_peak_and_ending(record, children, way, level):
    _, child = assert_parent_and_child(record(children, f"by_{way}", level=level))
    assert child["command"] == f"{children} child_hold"


def test_the_trees_peak_is_the_sum_of_what_was_live_together(launch, children, level):
    code = """
        import subprocess, sys

        def parent_hold():
            return bytes(32 << 20)

        kept = parent_hold()
        for line in sys.stdin:
            print(subprocess.call([sys.argv[1], "child_hold"]), flush=True)
    """
    running = launch(children, code=code, level=level)
    # The others count as of the nearest tick, so the parent holds its memory from one tick before to one after.
    running.wait_for(lambda summary: summary["end_bytes"] > 32 * MIB)
    running.tell("one child", "and another")
    assert [running.hear(), running.hear()] == ["3", "3"]
    running.wait_for_ticks(2)
    run = running.finish()
    run.assert_owns({"parent_hold": about(32 * MIB), "child_hold": 8 * MIB})
    assert run.owned("child_hold", view="allocated") == 16 * MIB


def test_exec_keeps_the_process_and_drops_its_heap(record, children, level):
    run = record(children, "in_place", level=level, status=3)
    (process,) = run.summary()["processes"]
    assert (process["command"], process["peak_bytes"]) == (f"{children} child_hold", 8 * MIB)
    run.assert_owns({"parent_hold": 0, "child_hold": 8 * MIB}, view="end")
    run.assert_owns({"parent_hold": 4 * MIB, "child_hold": 8 * MIB}, view="allocated")


def test_a_vforked_child_that_exits_does_not_end_its_parents_record(record, children, level):
    run = record(children, "failed_vfork", level=level, status=-signal.SIGKILL)
    assert run.endings()[0] == (None, signal.SIGKILL)
    assert run.owned("parent_hold", view="end") == 4 * MIB


def test_a_shell_script_is_followed_with_the_ending_of_each_command(record, compiled, children, tmp_path):
    script = tmp_path / "job.sh"
    script.write_text(f"#!/bin/sh\necho first raise 9 | {compiled('puppet.c')}\n({children} by_vfork) &\nwait\n")
    script.chmod(0o700)
    processes = record(script).summary()["processes"]
    endings = {process["command"].split("/")[-1]: (process["exit_status"], process["signal"]) for process in processes}
    assert (
        endings.items()
        >= {"puppet": (None, 9), "children by_vfork": (0, None), "children child_hold": (3, None)}.items()
    )
    pids = {process["pid"] for process in processes}
    assert all(process["parent"] in pids for process in processes[1:])


def test_a_child_may_run_another_python_version(record, level):
    code = """
        import subprocess, sys

        def make():
            return bytes(8 << 20)

        kept = make()
        if sys.argv[1:]:
            subprocess.run([sys.argv[1], __file__, *sys.argv[2:]], check=True)
    """
    run = record(need_python("3.14t"), need_python("3.15"), code=code, python=need_python("3.10"), level=level)
    owned = [run.owned("make", pid=process["pid"], view="end") for process in run.summary()["processes"]]
    assert owned == 3 * [about(8 * MIB)]


def test_a_pool_that_is_terminated_shows_each_workers_memory(record):
    code = """
        import multiprocessing

        def start():
            global kept
            kept = bytes(16 << 20)
            ready.wait()

        context = multiprocessing.get_context("fork")
        ready = context.Barrier(4)
        with context.Pool(3, start):
            ready.wait()
    """
    run = record(code=code)
    _, *workers = run.summary()["processes"]
    assert [run.owned("start", pid=worker["pid"]) for worker in workers] == 3 * [about(16 * MIB, NEAR)]


def test_a_child_in_a_pid_namespace_of_its_own_is_followed(record, children):
    run = record(*need_namespaces("--pid", "--fork", "--mount-proc"), children, "by_fork")
    outer, parent, child = run.summary()["processes"]
    assert (parent["parent"], child["parent"]) == (outer["pid"], parent["pid"])
    assert run.owned("child_hold", pid=child["pid"]) == 8 * MIB


class TestInAFolderThatOnlyRootCanRead:
    @pytest.fixture
    def heaptide(self, tmp_path):
        need_root()
        tmp_path.chmod(0o700)
        for file in (AGENT, HEAPTIDE):
            (tmp_path / file.parent.name).mkdir()
            shutil.copy(file, tmp_path / file.parent.name)
        return tmp_path / "bin" / "heaptide"

    def test_a_child_forked_after_dropping_privileges_is_followed(self, record, children, level):
        assert_parent_and_child(record(children, "as_nobody", level=level))

    def test_a_program_run_after_dropping_privileges_is_followed(self, record):
        code = f"""
            import subprocess
            subprocess.run("dd if=/dev/zero of=/dev/null bs=32M count=1 status=none".split(), user={NOBODY}, check=True)
        """
        run = record(code=code, popen={"umask": 0o077})
        assert "ld.so" not in run.stderr
        _, child = run.summary()["processes"]
        assert child["peak_bytes"] == about(32 * MIB, NEAR)


def test_no_children_records_the_first_process_alone(record, children):
    for way in ("by_fork", "by_posix_spawn"):
        run = record(children, way, no_children=True)
        assert run.endings() == [(0, None)]
        run.assert_owns({"parent_hold": 4 * MIB, "child_hold": 0}, view="allocated")
        assert run.summary()["warnings"] == []


def test_no_children_still_follows_exec(record, children):
    assert record(children, "in_place", no_children=True, status=3).owned("child_hold") == 8 * MIB


def test_wait_records_a_daemon_to_its_end(launch, children, level):
    running = launch(children, "daemonize", wait=True, level=level)
    running.wait_for(lambda summary: [process["exit_status"] for process in summary["processes"]] == [0, None])
    assert running.process.poll() is None
    run = running.finish()
    assert run.endings() == [(0, None), (3, None)]
    assert run.owned("child_hold", view="allocated") == 8 * MIB


def test_without_wait_a_daemon_is_left_running(launch, level):
    code = """
        import os, sys

        if os.fork() == 0:
            os.setsid()
            print(len(bytes(int(sys.stdin.readline()))))
    """
    running = launch(code=code, level=level)
    assert running.process.wait() == 0
    assert running.summary()["complete"]
    running.tell(MIB)
    assert running.hear() == str(MIB)


@pytest.fixture(params=["static", "set-id"])
def unfollowable(request, compiled, tmp_path):
    """A command that runs programs/puppet.c, under the name "hermit", where no agent can enter."""
    flags = ["-static"] if request.param == "static" else []
    program = shutil.copy(compiled("puppet.c", *flags), tmp_path / "hermit")
    if request.param == "set-id":
        need_root()
        if os.statvfs(tmp_path).f_flag & os.ST_NOSUID:
            lacking("a temporary folder that allows set-id programs")
        os.chown(program, -1, NOBODY)
        os.chmod(program, 0o2750)
    return program


@pytest.mark.parametrize("script", ["{}; true", "exec {}"], ids=["child", "first process"])
def test_a_program_that_cannot_be_followed_is_named_with_its_resident_size(launch, unfollowable, script):
    running = launch("sh", "-c", script.format(unfollowable))
    running.tell(f"first hold 0 {64 * MIB}", "first tell_pid")
    pid = running.hear()
    running.wait_for_ticks(3)
    run = running.finish()
    (warning,) = run.summary()["warnings"]
    assert re.search(rf"{pid} .*hermit.* 6[4-7]\.\d MiB", warning)
    assert "hermit" in run.stderr


def test_a_large_program_that_cannot_be_followed_is_named_while_it_runs(launch, compiled):
    running = launch("sh", "-c", f"{compiled('puppet.c', '-static')}; true")
    running.tell(f"first hold 0 {160 * MIB}", "first tell_pid")
    running.hear()
    running.wait_for_ticks(3)
    running.wait_for(lambda summary: any("was not recorded" in warning for warning in summary["warnings"]))
    (warning,) = running.finish().summary()["warnings"]
    assert re.search(r"puppet.* 16[0-3]\.\d MiB", warning)


def test_pages_that_processes_share_count_once(launch, children):
    running = launch(children, "sharing")
    running.wait_for(lambda summary: len(summary["processes"]) == 5 and summary["end_bytes"] == 132 * MIB)
    running.wait_for_ticks(2)
    summary = running.finish().summary()
    assert summary["peak_bytes"] == 132 * MIB
    assert summary["peak_rss_bytes"] == about(128 * MIB, 24 * MIB)


def test_2000_short_processes_are_all_recorded_with_few_descriptors(record, children):
    run = record(children, "many", 2000, under=limited(nofile=256))
    first, *others = run.summary()["processes"]
    assert (first["exit_status"], {process["exit_status"] for process in others}) == (0, {3})
    assert sum(process["count"] for process in others) == 2000
    assert run.owned("short_lived", view="allocated") == 2000 * MIB
    assert run.summary()["peak_bytes"] <= 2 * MIB


def test_a_run_inside_a_run_records_its_own_program(record, heaptide, children, tmp_path):
    record(heaptide, "run", "-o", "inner.heaptide", children, "by_fork")
    assert_parent_and_child(Capture(tmp_path / "inner.heaptide"))
