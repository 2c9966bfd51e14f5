"""A snapshot is never at the program's cost."""

import contextlib
import fcntl
import os
import sys
import termios
from pathlib import Path

import pytest

import support
from snapshots import held_by, losses, objects
from support import MIB, PROGRAMS, about, limited, need_namespaces, wait_until


@pytest.mark.parametrize("role", ["plain", "subreaper", "init"])
def test_the_program_sees_no_child_signal_or_descriptor(record, tmp_path, role):
    wrapper = need_namespaces("--pid", "--fork", "--mount-proc") if role == "init" else []
    run = record(*wrapper, sys.executable, PROGRAMS / "watchful.py", role, objects=True)
    assert run.stdout == "[]\n"
    assert not (tmp_path / "its code ran").exists()
    assert held_by(objects(run.path), "ROWS") > 64 * MIB
    assert run.summary()["warnings"] == []


def test_a_subreaper_is_handed_no_clone_of_its_workers(launch):
    code = """
        import ctypes, os, sys
        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
        if not (worker := os.fork()):
            print("ready", flush=True)
            sys.stdin.readline()
            ROWS = [bytes(256 << 10) for _ in range(128)]
            os._exit(0)
        print(os.wait()[0] == worker, open(f"/proc/self/task/{os.getpid()}/children").read().split())
    """
    running = launch(code=code, objects=True)
    assert running.hear() == "ready"
    running.wait_for_ticks(2)
    assert running.finish().stdout == "True []\n"


@pytest.mark.parametrize("version", ["3.10", "3.13", "3.14t"])
def test_snapshots_beside_threads_forks_and_signals(record, version):
    code = """
        import os, signal, threading, warnings
        warnings.simplefilter("ignore")
        ROWS, statuses, alarms = [], [], []
        signal.signal(signal.SIGALRM, lambda *_: alarms.append([0] * 100))
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        def grow():
            for n in range(600):
                ROWS.append((bytes(16 << 10), {str(key): [key] for key in range(20)}))
        def fork():
            for _ in range(8):
                if not (child := os.fork()):
                    os._exit(len(bytes(1 << 20)) >> 18)
                statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        threads = [threading.Thread(target=target) for target in (grow, grow, grow, fork)]
        for thread in threads:
            thread.start()
        grow()
        for thread in threads:
            thread.join()
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(ROWS), statuses == [4] * 8, os.getpid())
    """
    run = record(code=code, python=support.need_python(version), objects=True, cpu=True)
    rows, are_well, pid = run.stdout.split()
    assert (rows, are_well) == ("2400", "True")
    assert held_by(objects(run.path, pid=pid, view="end"), "ROWS") > 2400 * (16 << 10)


# Gives a class a bad tp_traverse. Nothing but a snapshot calls it, since the collector is off.
SPOILED = """
    import ctypes, gc, os, sys
    gc.disable()
    class Spoiled:
        pass
    OBJECT = Spoiled()
    traverse = ctypes.c_void_p.from_address(id(Spoiled) + 23 * 8)
    proper = traverse.value
    traverse.value = ctypes.cast(ctypes.CDLL(sys.argv[1])[sys.argv[2]], ctypes.c_void_p).value
"""


@pytest.fixture
def spoilers(compiled):
    return compiled("snapshot_target.c", "-shared", "-fPIC", name="libspoilers.so")


@pytest.mark.parametrize(("function", "cause"), [("crash", "crashed"), ("wait_forever", "hung")])
def test_a_walk_that_crashes_or_hangs_loses_that_snapshot_alone(record, spoilers, tmp_path, function, cause):
    code = f"""{SPOILED}
    HIGH = bytes(32 << 20)
    del HIGH
    traverse.value = proper
    KEPT = bytes(1 << 20)
    print("well")
    """
    run = record(spoilers, function, code=code, objects=True, under=limited(core="unlimited"))
    assert run.stdout == "well\n"
    [loss] = losses(run)
    assert cause in loss
    assert held_by(objects(run.path, view="end"), "KEPT") == about(MIB)
    assert not list(tmp_path.glob("core*"))


def test_a_long_walk_shows_progress_on_a_terminal_and_can_be_interrupted(launch, spoilers):
    code = f"{SPOILED}\n    os._exit(0)"
    master, slave = os.openpty()
    popen = {"stderr": slave, "preexec_fn": lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0)}
    with open(master, "r+b", buffering=0) as terminal:
        running = launch(spoilers, "spin_forever", code=code, objects=True, popen=popen)
        os.close(slave)
        assert terminal.read(100).startswith(b"\rheaptide: finding who holds the memory: ")
        terminal.write(b"\x03")
        [loss] = losses(running.finish())
    assert "interrupted" in loss


def test_a_collection_that_never_ends_does_not_keep_python_from_exiting(record):
    code = """
        import gc, threading
        class Stuck:
            def __del__(self):
                is_stuck.set()
                threading.Event().wait()
        def collect():
            stuck = Stuck()
            stuck.itself = stuck
            del stuck
            gc.collect()
        is_stuck = threading.Event()
        threading.Thread(target=collect, daemon=True).start()
        is_stuck.wait()
        KEPT = bytes(8 << 20)
    """
    run = record(code=code, python=support.need_python("3.13"), objects=True)
    assert held_by(objects(run.path, view="end"), "KEPT") == about(8 * MIB)


def test_a_corrupt_object_does_the_program_no_harm(record):
    code = """
        import ctypes, gc, os
        gc.disable()
        CORRUPT = ([], [])
        ctypes.c_void_p.from_address(id(CORRUPT[0]) + 8).value = 0xDEAD0000
        KEPT = bytes(8 << 20)
        print("well", flush=True)
        os._exit(0)
    """
    run = record(code=code, objects=True)
    assert run.stdout == "well\n"
    assert any("crashed" in loss for loss in losses(run)) or held_by(objects(run.path), "KEPT") == about(8 * MIB)


def test_objects_that_are_half_made_lose_no_snapshot(record, python):
    """A snapshot may come at any allocation, so also between a constructor's first one and its last."""
    code = """
        import array, collections, ctypes, functools, gc, io, itertools, os, re, threading
        gc.disable()
        allocate = ctypes.pythonapi.PyType_GenericAlloc
        allocate.argtypes, allocate.restype = [ctypes.py_object, ctypes.c_ssize_t], ctypes.c_void_p
        classes = [object]
        for known in classes:
            classes += [derived for derived in type.__subclasses__(known) if derived not in classes]
        for known in classes:
            allocate(known, 0)
        KEPT = [bytes(1 << 20) for _ in range(32)]
        print(len(classes) > 300, flush=True)
        os._exit(0)
    """
    run = record(code=code, python=python, objects=True)
    assert (run.stdout, losses(run)) == ("True\n", [])
    assert held_by(objects(run.path), "KEPT") > 28 * MIB


def in_mock_cgroup(folder):
    """A command under which the plain files in *folder* stand in for both versions of cgroups."""
    (folder / "memory").mkdir(parents=True)
    for new, old in (("max", "limit_in_bytes"), ("current", "usage_in_bytes"), ("stat", "stat")):
        (folder / "memory" / f"memory.{old}").symlink_to(f"../memory.{new}")
    mount = f'mount --bind {folder} /sys/fs/cgroup && exec "$@"'
    return [*need_namespaces("--mount", "--map-root-user"), "sh", "-c", mount, "sh"]


def set_cgroup(folder, used_mib, cached_mib=0):
    cached = "".join(f"{prefix}inactive_file {cached_mib * MIB}\n" for prefix in ("", "total_"))
    for name, text in (("max", 1024 * MIB), ("current", used_mib * MIB), ("stat", cached)):
        (folder / "new").write_text(f"{text}\n")
        (folder / "new").replace(folder / f"memory.{name}")


@pytest.mark.parametrize(("cached_mib", "fits"), [(0, False), (500, True)])
def test_a_snapshot_that_would_not_fit_under_the_cgroups_limit_is_skipped(record, tmp_path, cached_mib, fits):
    under = in_mock_cgroup(tmp_path / "cgroup")
    set_cgroup(tmp_path / "cgroup", 1000, cached_mib)
    run = record(code="KEPT = bytes(8 << 20)", objects=True, under=under)
    assert ("would not have fitted in the memory" in " ".join(run.stderr.split())) != fits
    assert (support.execute(support.HEAPTIDE, "objects", run.path).status == 0) == fits


def test_a_snapshot_that_would_not_fit_in_the_machine_is_skipped(record, tmp_path):
    (tmp_path / "meminfo").write_text("MemTotal: 1048576 kB\nMemFree: 1024 kB\nMemAvailable: 20480 kB\n")
    mount = 'mount --bind meminfo /proc/meminfo && exec "$@"'
    under = [*need_namespaces("--mount", "--map-root-user"), "sh", "-c", mount, "sh"]
    [loss] = losses(record(code="KEPT = bytes(8 << 20)", objects=True, under=under))
    assert "would not have fitted in the memory" in loss


@pytest.mark.parametrize(("policy", "fits"), [(0, True), (2, False)])
def test_a_snapshot_leaves_the_program_room_under_a_strict_commit_limit(record, tmp_path, policy, fits):
    figures = {"MemTotal": 8 << 20, "MemAvailable": 4 << 20, "CommitLimit": 4 << 20, "Committed_AS": (4 << 20) - 20480}
    (tmp_path / "meminfo").write_text("".join(f"{name}: {kib} kB\n" for name, kib in figures.items()))
    (tmp_path / "policy").write_text(f"{policy}\n")
    mount = 'mount --bind meminfo /proc/meminfo && mount --bind policy /proc/sys/vm/overcommit_memory && exec "$@"'
    under = [*need_namespaces("--mount", "--map-root-user"), "sh", "-c", mount, "sh"]
    skipped = losses(record(code="KEPT = bytes(8 << 20)", objects=True, under=under))
    assert ["would not have fitted in the memory" in loss for loss in skipped] == ([] if fits else [True])


def clones_in(folder):
    clones = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text() == "heaptide-walk\n" and (process / "cwd").samefile(folder):
                clones.append(process)
    return clones


def test_a_clone_is_the_oom_killers_first_choice_and_ends_when_room_runs_out(launch, spoilers, tmp_path):
    code = f"""{SPOILED}
    ROWS = [bytes(256 << 10) for _ in range(64)]
    print("ready", flush=True)
    sys.stdin.readline()
    os._exit(0)
    """
    under = in_mock_cgroup(tmp_path / "cgroup")
    set_cgroup(tmp_path / "cgroup", 100)
    running = launch(spoilers, "spin_forever", code=code, objects=True, under=under)
    assert running.hear() == "ready"

    def is_offered():
        with contextlib.suppress(OSError):
            return any((clone / "oom_score_adj").read_text() == "1000\n" for clone in clones_in(tmp_path))

    wait_until(is_offered)
    set_cgroup(tmp_path / "cgroup", 1020)
    wait_until(lambda: not clones_in(tmp_path))
    found = losses(running.finish())
    assert any("would not have fitted" in loss for loss in found), found


def test_a_clone_ends_with_its_recorder(launch, spoilers, tmp_path):
    code = f"""{SPOILED}
    ROWS = [bytes(256 << 10) for _ in range(64)]
    print("ready", flush=True)
    sys.stdin.readline()
    """
    running = launch(spoilers, "spin_forever", code=code, objects=True)
    assert running.hear() == "ready"
    wait_until(lambda: clones_in(tmp_path))
    running.process.kill()
    wait_until(lambda: not clones_in(tmp_path))


@pytest.mark.parametrize("scenario", ["killed_for_cloning", "confined"])
def test_a_filter_that_would_kill_for_a_clone_is_said_and_not_tried(record, compiled, scenario):
    [loss] = losses(record(compiled("snapshot_target.c"), scenario, objects=True))
    assert "seccomp" in loss


def test_a_new_pid_namespace_is_not_spent_on_a_clone(record):
    code = """
        import ctypes, os
        assert ctypes.CDLL(None).unshare(0x20000000) == 0
        KEPT = [bytes(1 << 20) for _ in range(8)]
        if not os.fork():
            os._exit(os.getpid())
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    run = record(code=code, objects=True, under=need_namespaces())
    assert run.stdout == "1\n"
    assert any("PID namespace" in loss for loss in losses(run))


def test_the_limit_on_processes_is_said(record):
    code = f"""
        import os, resource
        resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))
        if {os.geteuid() == 0}:
            os.setuid({support.NOBODY})
        KEPT = bytes(8 << 20)
    """
    [loss] = losses(record(code=code, objects=True))
    assert "limit on processes" in loss


def test_clones_add_nothing_to_the_trees_resident_memory(record):
    code = """
        import os, time
        if not (child := os.fork()):
            ROWS = []
            for _ in range(96):
                ROWS.append(b"x" * (1 << 20))
                time.sleep(0.003)
            time.sleep(0.1)
            os._exit(0)
        os.wait()
    """
    plain, with_clones = (record(code=code, level="count", objects=wanted).summary() for wanted in (False, True))
    assert with_clones["peak_rss_bytes"] == about(plain["peak_rss_bytes"], 6 * MIB)
