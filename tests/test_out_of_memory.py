"""A recorder that runs out of memory ends the capture, and leaves the program alone."""

import resource
import signal
import sys
from pathlib import Path

import pytest

from attaching import attached, record_order, target_of
from support import MIB, status_sizes

PROGRAM = """
    import os, signal, sys

    kept = [bytearray(32 << 20)]
    print(flush=True)
    input()
    for n in range(20_000):
        exec(compile("kept.append(bytes(100))", f"<{n}>", "exec"))
    print(flush=True)
    if input() == "exit":
        sys.exit(7)
    signal.pause()
"""


def starve(recorder):
    (used,) = status_sizes(Path(f"/proc/{recorder}/status").read_text(), "VmData")
    resource.prlimit(recorder, resource.RLIMIT_DATA, (used, used))


@pytest.mark.parametrize("ending", ["exit", "signal"])
def test_run_still_waits_for_the_program_and_ends_as_it_does(launch, ending):
    running = launch(code=PROGRAM, level="exact", no_native=True)
    running.hear()
    running.wait_for(lambda summary: summary["peak_bytes"] > 32 * MIB)
    starve(running.process.pid)
    running.tell("go")
    assert "ran out of memory" in running.process.stderr.readline()
    running.hear()
    running.tell(ending)
    if ending == "signal":
        running.process.send_signal(signal.SIGTERM)
    summary = running.finish(7 if ending == "exit" else -signal.SIGTERM).summary()
    assert summary["peak_bytes"] > 32 * MIB
    assert not summary["complete"]
    assert "ran out of memory" in summary["warnings"][-1]


def test_attach_says_where_the_capture_is_and_the_process_can_be_attached_to_again(tmp_path):
    code = """if True:
        import sys
        kept = []
        print("ready", flush=True)
        input()
        for n in range(20_000):
            exec(compile("kept.append(bytes(100))", f"<{n}>", "exec"))
        print("grown", flush=True)
        for line in sys.stdin:
            kept.append(bytes(1 << 20))
            print(line, end="", flush=True)
    """
    with target_of(sys.executable, "-c", code) as target:
        with attached(target, tmp_path, level="exact", no_native=True) as attachment:
            attachment.wait_for_ticks(1)
            starve(attachment.process.pid)
            assert target.ask("go") == "grown"
            run = attachment.finish(2)
        assert f"ran out of memory; the capture {run.path} ends here" in run.stderr
        assert "ran out of memory" in run.summary()["warnings"][-1]
        assert record_order(target, tmp_path, "keep").summary()["end_bytes"] >= MIB
        target.finish()
