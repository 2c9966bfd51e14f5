"""A recorder that is stopped, or stuck in a write, never holds the program up for long."""

import contextlib
import json
import os
import select
import signal
import subprocess

import pytest

from support import (
    AGENT,
    HEAPTIDE,
    MIB,
    PATIENCE_S,
    ROOT,
    Capture,
    Running,
    execute,
    process_state,
    recorder_of,
    started,
    wait_until,
)

MANY_BLOCKS = 200_000  # Several times what the ring of events holds.


def hear_in_time(running):
    assert select.select([running.process.stdout], [], [], PATIENCE_S / 4)[0], "the program is held up"
    return running.hear()


@contextlib.contextmanager
def own_recorder_stopped(pid):
    recorder = recorder_of(pid)
    os.kill(recorder, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(recorder, signal.SIGCONT)


def assert_log_ends_early_and_the_rest_is_whole(capture):
    summary = capture.summary()
    assert (summary["complete"], summary["allocation_count"]) == (True, MANY_BLOCKS)
    assert ["event log ends" in text and "recorder" in text for text in summary["warnings"]] == [True]
    lines = execute(HEAPTIDE, "export", capture.path, "--format", "events").stdout.splitlines()
    *kinds, last = (json.loads(line)["event"] for line in lines)
    assert last == "truncated"
    assert kinds and kinds == (["allocate", "free"] * MANY_BLOCKS)[: len(kinds)]


def test_a_stopped_recorder_ends_the_event_log_and_not_the_program(launch, compiled):
    running = launch(compiled("puppet.c"), events=True)
    running.tell("first tell_pid")
    running.hear()
    running.process.send_signal(signal.SIGSTOP)
    running.tell(f"first churn {MANY_BLOCKS} 64", "first tell_pid")
    assert hear_in_time(running).isdigit()
    running.process.send_signal(signal.SIGCONT)
    assert_log_ends_early_and_the_rest_is_whole(running.finish())


def test_a_pipe_that_nobody_reads_holds_up_neither_the_program_nor_its_signals(heaptide, compiled, tmp_path):
    fifo, capture = tmp_path / "fifo", Capture(tmp_path / "copy.heaptide")
    os.mkfifo(fifo)
    command = [heaptide, "run", "--events", "-o", fifo, compiled("event_sources.c"), "scattered", MANY_BLOCKS]
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader, started(*command) as process:
        os.set_blocking(reader.fileno(), True)
        running = Running(capture.path, process)
        pid = int(hear_in_time(running))
        process.terminate()
        wait_until(lambda: process_state(pid) in (None, "Z"))
        capture.path.write_bytes(reader.read())
        running.finish(-signal.SIGTERM)
    summary = capture.summary()
    assert summary["allocation_count"] == MANY_BLOCKS
    assert ["event log ends" in text and "recorder" in text for text in summary["warnings"]] == [True]


def test_a_program_ends_though_its_own_recorder_is_stopped(heaptide, compiled, tmp_path):
    variables = {"LD_PRELOAD": AGENT, "HEAPTIDE_OUTPUT": tmp_path / "own.heaptide"}
    with started(compiled("puppet.c"), env=variables, stdin=subprocess.PIPE) as process:
        running = Running(variables["HEAPTIDE_OUTPUT"], process)
        running.tell(f"first malloc 1 {MIB}", "first tell_pid")
        with own_recorder_stopped(int(running.hear())):
            process.stdin.close()
            assert process.wait(PATIENCE_S / 4) == 0
        assert running.wait_for(lambda summary: summary["complete"])["end_bytes"] == MIB


@pytest.fixture
def asking(heaptide, compiled, tmp_path):
    """Start a scenario of programs/api_stalls.c."""
    program = compiled("api_stalls.c", f"-I{ROOT / 'include'}")
    options = {"env": {"LD_PRELOAD": AGENT}, "cwd": tmp_path, "stdin": subprocess.PIPE}
    with contextlib.ExitStack() as cleanup:
        yield lambda name: Running(tmp_path / "out.heaptide", cleanup.enter_context(started(program, name, **options)))


def test_flushing_and_stopping_fail_while_the_recorder_is_stopped(asking):
    running = asking("flush_and_stop")
    assert running.hear() == "started"
    with own_recorder_stopped(running.process.pid):
        running.tell("go")
        assert hear_in_time(running) == "stopped"
    assert running.wait_for(lambda summary: summary["complete"])["end_bytes"] == MIB
    running.finish()


def test_starting_fails_and_leaves_no_recorder_if_its_pipe_is_full(asking):
    running = asking("start_in_vain")
    assert hear_in_time(running) == "failed"
    wait_until(lambda: not recorder_of(running.process.pid))
    running.finish()


def test_forks_do_not_wait_again_for_a_log_that_has_ended(launch):
    code = """
        import os

        def churn():
            for _ in range(50_000):
                bytes(99)

        print(flush=True)
        input()
        churn()
        for _ in range(40):
            if not os.fork():
                churn()
                os._exit(0)
            os.wait()
        print(flush=True)
    """
    running = launch(code=code, events=True, no_native=True)
    running.hear()
    running.process.send_signal(signal.SIGSTOP)
    try:
        running.tell("go")
        hear_in_time(running)
    finally:
        running.process.send_signal(signal.SIGCONT)
    run = running.finish()
    assert run.owned("churn", view="allocated") >= 41 * 50_000 * 99
    assert ["event log ends" in text for text in run.summary()["warnings"]] == [True]
