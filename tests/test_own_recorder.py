"""The recorder that a program with HEAPTIDE_OUTPUT starts for itself."""

import os
import signal
import subprocess

import pytest

from support import AGENT, MIB, Running, recorder_of, started


@pytest.fixture
def self_recording(heaptide, compiled, tmp_path):
    """A shell that records itself and becomes programs/puppet.c, which has allocated a block."""
    path = tmp_path / "own.heaptide"
    variables = {"LD_PRELOAD": AGENT, "HEAPTIDE_OUTPUT": path, "HEAPTIDE_EVENTS": 1}
    with started("sh", "-c", 'exec "$0"', compiled("puppet.c"), env=variables, stdin=subprocess.PIPE) as process:
        running = Running(path, process)
        running.tell(f"first malloc 1 {MIB}")
        running.wait_for(lambda summary: summary["end_bytes"] == MIB)
        yield running


def test_a_programs_own_recorder_follows_it_through_exec_to_its_death(self_recording):
    self_recording.process.kill()
    summary = self_recording.wait_for(lambda summary: summary["complete"])
    assert (summary["end_bytes"], summary["warnings"], len(summary["processes"])) == (MIB, [], 1)


def test_sigterm_makes_a_programs_own_recorder_finish_and_the_program_goes_on(self_recording):
    os.kill(recorder_of(self_recording.process.pid), signal.SIGTERM)
    assert self_recording.wait_for(lambda summary: summary["complete"])["end_bytes"] == MIB
    assert "was still running after" in self_recording.text()
    self_recording.tell("first churn 100000 64")
    assert self_recording.finish().status == 0
