"""A recorder that runs out of memory ends the capture, and leaves the program alone."""

import resource
import signal
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("ending", ["exit", "signal"])
def test_run_still_waits_for_the_program_and_ends_as_it_does(launch, ending):
    running = launch(code=PROGRAM, level="exact", no_native=True)
    running.hear()
    running.wait_for(lambda summary: summary["peak_bytes"] > 32 * MIB)
    recorder = running.process.pid
    (used,) = status_sizes(Path(f"/proc/{recorder}/status").read_text(), "VmData")
    resource.prlimit(recorder, resource.RLIMIT_DATA, (used, used))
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
