"""Whichever system call of the agent or the recorder fails, the program runs on unharmed."""

import re
import resource
from collections import Counter

import pytest

from support import KIB, LEVELS, MIB, execute, lacking, limited, need

# The agent's calls that can fail for want of something.
AGENT_CALLS = "mmap,mremap,mprotect,madvise,memfd_create,ftruncate,fcntl,flock,socket,connect,sendmsg,openat"
FILE_CALLS = "write,writev,pwrite64,fsync,fdatasync,rename,renameat,renameat2"


@pytest.fixture
def strace(tmp_path):
    """A command that traces some calls of its arguments' first thread into calls.log."""
    if execute(need("strace"), "-k", "-o", "/dev/null", "true").status != 0:
        lacking("leave to use ptrace, and an strace with -k")
    return lambda calls, *options: ["strace", "-o", tmp_path / "calls.log", "-e", f"trace={calls}", *options]


def calls_matching(log, pattern):
    """(name, its how-manieth call) for each call whose entry in an strace log matches."""
    counts, found = Counter(), []
    for entry in re.finditer(r"^(\w+)\(.*\n(?: > .*\n)?", log.read_text(), re.MULTILINE):
        counts[entry[1]] += 1
        if re.search(pattern, entry[0]):
            found.append((entry[1], counts[entry[1]]))
    assert found
    return found


def failing(strace, name, when, error):
    return strace(name, "-e", f"inject={name}:error={error}:when={when}")


@pytest.mark.parametrize("level", LEVELS)
def test_each_mapping_and_call_of_the_agent_may_fail(record, compiled, strace, tmp_path, level):
    command = [compiled("stress.c"), "many_stacks", 6000]
    options = {"level": level, "track_above": 100, "depth": 12}
    # How many tables the agent maps depends on where the heap lies.
    fixed = ["setarch", "--addr-no-randomize"]
    record(*fixed, *strace(AGENT_CALLS, "-k"), *command, **options)
    calls = calls_matching(tmp_path / "calls.log", r" > \S*libheaptide")
    assert {"mmap", "sendmsg"} <= {name for name, _ in calls}
    for name, nth in calls:
        run = record(*fixed, *failing(strace, name, nth, "ENOMEM"), *command, **options)
        assert "(INJECTED)" in (tmp_path / "calls.log").read_text(), (name, nth)
        assert run.stdout == "done\n", (name, nth)
        assert run.summary()["complete"], (name, nth)
        assert all(stack.bytes > 0 for stack in run.stacks()), (name, nth)


@pytest.mark.parametrize("lasting", ["", "+"], ids=["once", "from then on"])
def test_each_write_of_the_capture_may_fail(record, compiled, strace, tmp_path, lasting):
    command = ["sh", "-c", f"{compiled('children.c')} by_fork; sleep 0.3; echo done; exit 4"]
    record(*command, under=strace(FILE_CALLS, "-y"), interval="100ms", status=4)
    for name, nth in calls_matching(tmp_path / "calls.log", r"^(?!write\(2<).*\.heaptide"):
        run = record(*command, under=failing(strace, name, f"{nth}{lasting}", "ENOSPC"), interval="100ms", status=None)
        # A capture that cannot even be begun is refused before the program starts.
        assert (run.status, run.stdout, run.path.exists()) in [(4, "done\n", True), (125, "", False)], (name, nth)
        if run.status == 4 and run.summary()["complete"]:
            assert run.owned("child_hold") == 8 * MIB, (name, nth)
        elif not lasting:
            assert "No space left on device" in run.stderr, (name, nth)
    assert {path.suffix for path in tmp_path.iterdir()} == {".heaptide", ".log"}


def test_each_mapping_of_a_ledger_by_the_recorder_may_fail(record, compiled, strace, tmp_path):
    command = [compiled("children.c"), "by_fork"]
    record(*command, under=strace("mmap", "-y"))
    for name, nth in calls_matching(tmp_path / "calls.log", "heaptide-ledger"):
        run = record(*command, under=failing(strace, name, nth, "ENOMEM"))
        whole = run.owned("by_fork", view="allocated") == 12 * MIB
        assert whole or run.summary()["warnings"], nth


def test_when_the_disk_fills_the_program_runs_on_and_the_capture_still_opens(launch, compiled):
    running = launch(
        "sh", "-c", f"echo ready; read go; {compiled('stress.c')} many_stacks 20000; exit 4", level="exact"
    )
    assert running.hear() == "ready"
    running.wait_for(lambda summary: summary["peak_bytes"])
    room = running.path.stat().st_size + 4 * KIB
    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (room, room))
    run = running.finish(4)
    assert run.stdout == "done\n"
    assert "File too large" in run.stderr
    assert not run.summary()["complete"]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("limit", "is_recorded"),
    [
        ({"fsize": 0}, False),
        ({"fsize": 16 * MIB}, False),
        ({"fsize": 18 * MIB}, True),
        ({"nofile": 4}, False),
        ({"nofile": 5}, True),
    ],
    ids=str,
)
def test_a_program_with_tight_limits_is_recorded_whole_or_left_alone(record, compiled, limit, is_recorded, level):
    run = record(*limited(**limit), compiled("children.c"), "by_fork", level=level)
    assert run.owned("by_fork", view="allocated") == is_recorded * 12 * MIB
    assert run.endings() == [(0, None), (3, None)][: 1 + is_recorded]
