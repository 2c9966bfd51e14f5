"""Under gVisor, the kernel of Cloud Run and GKE Sandbox, which has its own vDSO, sockets and /proc."""

import base64
import re
import shlex
import sys

import pytest

from support import AGENT, KIB, MIB, Capture, about, execute, lacking, measured, need, need_root


@pytest.fixture
def sandboxed(heaptide, tmp_path):
    """Run a shell script that writes out.heaptide in a sandbox with no network, and return that capture."""
    need_root()
    runsc = [need("runsc"), "--network=none", "--ignore-cgroups", "do", "--cwd", tmp_path]
    if execute(*runsc, "true").status != 0:
        lacking("leave to run runsc")

    def sandboxed(*words):
        # What the sandbox writes to files stays in its own overlay.
        script = f"({' '.join(map(str, words))}) >&2 && base64 out.heaptide"
        outcome = execute(*runsc, "sh", "-c", script, env={"heaptide": heaptide})
        assert outcome.status == 0, outcome.stderr
        (tmp_path / "out.heaptide").write_bytes(base64.b64decode(outcome.stdout))
        return Capture(tmp_path / "out.heaptide")

    return sandboxed


def test_each_process_of_a_tree_has_its_own_pid_command_and_memory(sandboxed, compiled, level):
    program = compiled("children.c")
    capture = sandboxed(f'"$heaptide" run --level {level} -o out.heaptide', program, "by_fork_and_exec")
    summary = capture.summary()
    parent, child = summary["processes"]
    assert (parent["command"], child["command"]) == (f"{program} by_fork_and_exec", f"{program} child_hold")
    assert child["parent"] == parent["pid"]
    assert (capture.endings(), summary["warnings"]) == ([(0, None), (3, None)], [])
    capture.assert_owns({"parent_hold": 4 * MIB, "child_hold": 8 * MIB})
    assert child["peak_rss_bytes"] > 8 * MIB


def test_python_has_its_lines_and_its_time(sandboxed):
    code = """
import time
def make():
    return [bytes(1000) for _ in range(10_000)]
def spin():
    end = time.process_time() + 0.3
    while time.process_time() < end:
        sum(range(100_000))
kept = make()
spin()
"""
    capture = sandboxed('"$heaptide" run --cpu --native -o out.heaptide', sys.executable, "-Sc", shlex.quote(code))
    assert capture.owned("make") == measured(10_000 * (1033 + 8), "sample", 256 * KIB)
    assert capture.owned("spin", view="cpu") > 0
    assert capture.summary()["warnings"] == []


def test_a_program_stops_its_own_recorder(sandboxed, compiled):
    capture = sandboxed(f"LD_PRELOAD={AGENT} HEAPTIDE_OUTPUT=out.heaptide", compiled("children.c"), "by_fork")
    assert capture.summary()["complete"]
    assert capture.owned("child_hold") == about(8 * MIB)


def test_a_child_that_cannot_be_recorded_is_named(sandboxed, compiled):
    static = compiled("puppet.c", "-static")
    # The brackets keep the pattern from matching its own command in the summary.
    script = 'until "$heaptide" summary out.heaptide | grep -q "[w]arning:"; do sleep 0.1; done'
    script = f"(echo first hold 0 {160 * MIB}; {script}) | {static}; true"
    capture = sandboxed('"$heaptide" run -o out.heaptide sh -c', shlex.quote(script))
    [warning] = capture.summary()["warnings"]
    assert f"({static}) was not recorded" in warning
    assert 128 < float(re.search(r"had ([\d.]+) MiB", warning)[1]) < 165
