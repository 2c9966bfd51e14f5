"""However the program or the recorder ends, the capture is there and says so."""

import os
import random
import signal
import time

import pytest

from support import KIB, MIB, limited, need_namespaces, process_state, wait_until

ENDINGS = {
    "exit 0": 0,
    "exit 255": 255,
    "_exit 5": 5,
    "quick_exit 6": 6,
    "exit_group 7": 7,
    "abort": -signal.SIGABRT,
    "crash": -signal.SIGSEGV,
    f"raise {signal.SIGKILL:d}": -signal.SIGKILL,
    f"raise {signal.SIGTERM:d}": -signal.SIGTERM,
    f"raise {signal.SIGINT:d}": -signal.SIGINT,
    f"raise {signal.SIGPIPE:d}": -signal.SIGPIPE,
}


@pytest.mark.parametrize(("ending", "status"), ENDINGS.items())
def test_the_capture_has_the_very_last_allocation_and_the_ending(replay, level, ending, status):
    last = 1 if level == "exact" else MIB
    orders = [f"first malloc 0 {MIB}", f"second malloc 1 {last}", f"third {ending}"]
    run = replay(*orders, level=level, status=status, under=limited(core=0))
    for view in ("peak", "end"):
        run.assert_owns({"first": MIB, "second": last}, view=view)
    assert run.summary()["complete"]
    assert run.endings() == [(None, -status) if status < 0 else (status, None)]
    assert status >= 0 or signal.Signals(-status).name in run.stderr


def test_a_crash_on_another_thread_ends_the_run_too(replay):
    run = replay(f"worker malloc 0 {MIB}", "worker crash", status=-signal.SIGSEGV, under=limited(core=0))
    assert run.owned("worker", view="end") == MIB


def test_the_summary_has_the_cgroups_limit_and_its_oom_kills_during_the_run(record):
    # Ordinary files, seen in this mount namespace alone, stand in for both versions of cgroups.
    set_up = f"""
        mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory &&
        echo {512 * MIB} | tee memory.max >memory/memory.limit_in_bytes && cd - >/dev/null
    """
    kills = "printf 'oom 0\\noom_kill %d\\n' {} | (cd /sys/fs/cgroup; tee memory.events >memory/memory.oom_control)"
    under = [
        *need_namespaces("--mount", "--map-root-user"),
        "sh",
        "-c",
        f'{set_up.strip()} && {kills.format(5)} && exec "$@"',
        "sh",
    ]
    run = record("sh", "-c", f"{kills.format(6)}; kill -KILL $$", under=under, status=-signal.SIGKILL)
    summary = run.summary()
    assert (summary["cgroup_limit_bytes"], summary["oom_kills"]) == (512 * MIB, 1)
    assert "512 MiB" in run.stderr


@pytest.fixture
def holding(launch, compiled, level):
    """A running puppet whose `first` holds 8 MiB that are in the capture already, and the puppet's pid."""
    running = launch(compiled("puppet.c"), level=level)
    running.tell(f"first malloc 0 {8 * MIB}", "first tell_pid")
    pid = int(running.hear())
    wait_until(lambda: running.owned("first"))
    return running, pid


def test_when_the_recorder_is_killed_too_the_capture_opens_and_says_so(holding):
    running, _ = holding
    os.killpg(running.process.pid, signal.SIGKILL)
    run = running.finish(-signal.SIGKILL)
    assert not run.summary()["complete"]
    assert "incomplete" in run.text().lower()
    assert run.endings() == [(None, None)]
    for view in ("peak", "end", "allocated"):
        assert run.owned("first", view=view) == 8 * MIB


def test_when_the_recorder_alone_is_killed_the_program_runs_on(holding):
    running, pid = holding
    running.process.kill()
    running.process.wait()
    running.tell("second churn 100000 5000", "worker map 0 10", "first tell_pid")
    assert running.hear() == str(pid)


def test_a_program_whose_recorder_is_gone_still_starts_children(launch, compiled):
    running = launch("sh", "-c", f"echo ready; read go; {compiled('children.c')} by_fork; echo $?")
    assert running.hear() == "ready"
    running.process.kill()
    running.process.wait()
    run = running.finish(-signal.SIGKILL)
    assert (run.stdout, run.stderr) == ("0\n", "")


def test_a_stopped_recorder_holds_nobody_up_and_misses_nothing(launch, compiled):
    running = launch("sh", "-c", f"echo ready; read go; {compiled('children.c')} many 100; echo $?")
    assert running.hear() == "ready"
    running.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_state(running.process.pid) == "T")
    running.tell("go")
    assert running.hear() == "0"
    running.process.send_signal(signal.SIGCONT)
    assert running.finish().owned("short_lived", view="allocated") == 100 * MIB


def assert_consistent(run):
    """Check a capture of programs/restless.c against itself and against what that program can hold."""
    summary = run.summary()
    totals = [summary[f"{view}_bytes"] for view in ("end", "peak", "allocated")]
    assert totals == sorted(totals)
    for view, total in zip(("end", "peak", "allocated"), totals, strict=True):
        sizes = [stack.bytes for stack in run.stacks(view=view)]
        assert sum(sizes) == total
        assert all(size > 0 for size in sizes)
    # A sample can be a few times what it stands for.
    assert summary["peak_bytes"] <= 8 * MIB + 512 * (4 * KIB if summary["level"] == "exact" else 16 * KIB)
    return summary


@pytest.mark.parametrize("victim", ["program", "both"])
def test_a_kill_at_any_moment_leaves_a_consistent_capture(launch, compiled, level, victim):
    moments = random.Random(f"{level} {victim}")
    for _ in range(50):
        running = launch(compiled("restless.c"), level=level, interval="1ms")
        pid = int(running.hear())
        time.sleep(moments.uniform(0, 0.25) * moments.random() ** 2)
        os.kill(pid if victim == "program" else -running.process.pid, signal.SIGKILL)
        run = running.finish(-signal.SIGKILL)
        assert assert_consistent(run)["complete"] == (victim == "program")
        assert run.owned("anchor") in ([8 * MIB] if victim == "program" else [0, 8 * MIB])


def test_a_slow_exit_does_not_lose_the_end(record, compiled):
    assert record(compiled("slow_exit.c")).owned("main", view="end") == MIB


@pytest.mark.parametrize(("name", "verb"), [("SIGTERM", "stopped"), ("SIGKILL", "killed")])
def test_only_sigterm_is_a_stop(record, name, verb):
    run = record("sh", "-c", f"kill -{name[3:]} $$", status=-signal.Signals[name])
    assert f"was {verb} by {name} after" in run.text()
