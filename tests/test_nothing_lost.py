"""A capture outlives what happens to its name: a second run, a restart, or a clean-up."""

import re
import shlex
import signal
import subprocess
import sys

import pytest

from support import HEAPTIDE, MIB, ROOT, Capture, Running, about, execute, output_of, started, wait_until

SIZE = 8 * MIB
OLD = ROOT / "tests" / "captures" / "version-1.heaptide"
PACKAGE = {"PYTHONPATH": ROOT / "python"}


def holding(then):
    """A command whose capture has a known figure."""
    return [sys.executable, "-c", f"import os, shutil\ndef hold(): return bytearray({SIZE})\nkept = hold()\n{then}"]


def is_whole(path):
    capture = Capture(path)
    return capture.summary()["complete"] and capture.owned("hold") == about(SIZE)


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work" / "out").mkdir(parents=True)
    return tmp_path / "work"


@pytest.mark.parametrize(
    ("mishap", "place"),
    [
        ("shutil.rmtree('out')", "work/a.heaptide"),
        ("shutil.rmtree('out'); open('a.heaptide', 'w').write('other')", "work/a-2.heaptide"),
        ("shutil.rmtree(os.getcwd())", "a.heaptide"),
        ("os.remove('out/a.heaptide'); open('out/a.heaptide', 'w').write('other')", "work/out/a-2.heaptide"),
        ("os.rename('out', 'moved')", "work/moved/a.heaptide"),
    ],
)
@pytest.mark.parametrize("options", [["-q"], ["--events", "--no-children"]])
def test_a_capture_that_loses_its_name_is_saved_and_run_says_where(tmp_path, work, mishap, place, options):
    command = [HEAPTIDE, "run", *options, "-o", "out/a.heaptide", *holding(mishap + "; os._exit(3)")]
    outcome = execute(*command, cwd=work, env={"TMPDIR": tmp_path})
    said = re.search(r"^heaptide: out/a.heaptide was .* the capture is (?:now|saved as) (\S+)$", outcome.stderr, re.M)
    assert outcome.status == 3 and said, outcome.stderr
    assert work / said[1] == tmp_path / place
    assert "aved out/a.heaptide" not in outcome.stderr
    assert is_whole(tmp_path / place)
    assert (tmp_path / place).stat().st_mode & 0o777 == 0o600
    assert all(path.read_text() == "other" for path in tmp_path.rglob("*.heaptide") if path != tmp_path / place)
    if "--events" in options:
        assert f'"size":{SIZE + 1}' in Capture(tmp_path / place).export("events").replace(" ", "")


def test_a_capture_that_was_only_removed_comes_back_under_its_name(work):
    outcome = execute(HEAPTIDE, "run", "-q", "-o", "a.heaptide", *holding("os.remove('a.heaptide')"), cwd=work)
    assert outcome == ("", "", 0)
    assert is_whole(work / "a.heaptide")


def test_run_says_so_when_there_is_nowhere_to_save(tmp_path, work):
    command = [HEAPTIDE, "run", "-o", "out/a.heaptide", *holding("shutil.rmtree(os.getcwd())")]
    outcome = execute(*command, cwd=work, env={"TMPDIR": tmp_path / "missing"})
    assert "out/a.heaptide was removed or replaced, and the capture could not be saved elsewhere" in outcome.stderr
    assert "aved out/a.heaptide" not in outcome.stderr


def test_stop_fails_and_says_where_the_capture_is(work):
    code = "import heaptide; heaptide.start('out/a.heaptide'); kept = hold(); shutil.rmtree('out'); heaptide.stop()"
    outcome = execute(*holding(code), cwd=work, env=PACKAGE)
    assert re.search(r"FileNotFoundError: .* the capture is saved as a.heaptide", outcome.stderr), outcome.stderr
    assert is_whole(work / "a.heaptide")


def test_nothing_overwrites_a_capture_that_is_being_written(launch, tmp_path):
    running = launch(*holding("print(os.getpid(), flush=True); os.read(0, 1)"))
    running.hear()
    live = tmp_path / "link"
    live.symlink_to(running.path)
    with started("sleep", "600") as idle:
        for status, *command in [
            (125, HEAPTIDE, "run", "-f", "-o", running.path, "true"),
            (125, HEAPTIDE, "run", "-f", "-o", live, "true"),
            (125, HEAPTIDE, "run", "-o", live, "true"),
            (2, HEAPTIDE, "attach", idle.pid, "-f", "-o", live),
            (2, HEAPTIDE, "merge", OLD, "-f", "-o", live),
            (2, HEAPTIDE, "report", OLD, "-f", "-o", live),
            (2, HEAPTIDE, "export", OLD, "--format", "csv", "-f", "-o", live),
            (2, HEAPTIDE, "diff", OLD, "-f", "--save-baseline", live),
            (1, sys.executable, "-c", "import heaptide; heaptide.start('link', overwrite=True)"),
        ]:
            outcome = execute(*command, cwd=tmp_path, env=PACKAGE, timeout=30)
            assert (outcome.status, "is a capture that is still being written" in outcome.stderr) == (status, True)
    assert is_whole(running.finish().path)
    output_of(HEAPTIDE, "run", "-f", "-o", running.path, "true")


def recipes():
    """The `heaptide run` and its options in each of the manual's recipes for a service that is restarted."""
    text = (ROOT / "docs" / "production.md").read_text()
    for start in "ExecStart=", "ENTRYPOINT", "command:":
        line = next(line for line in text.splitlines() if line.strip().startswith(start))
        words = shlex.split(re.sub(r"[][,]", " ", line))
        yield pytest.param(words[words.index("run") : words.index("-o") + 2], id=start)


@pytest.mark.parametrize("recipe", list(recipes()))
def test_the_recipes_keep_the_capture_of_a_run_that_was_killed(recipe, tmp_path):
    # A container's command has the same pid at every start.
    name = recipe[-1].rpartition("/")[2].replace("{pid}", "7")
    command = [HEAPTIDE, *recipe[:-1], name]
    with started(*command, *holding("os.read(0, 1)"), cwd=tmp_path, stdin=subprocess.PIPE) as first:
        killed = Running(wait_until(lambda: next(tmp_path.iterdir(), None)), first)
        killed.wait_for(lambda summary: summary["peak_bytes"] > SIZE)
    assert first.returncode == -signal.SIGKILL
    for _ in range(3):
        output_of(*command, "true", cwd=tmp_path)
    assert killed.owned("hold") == about(SIZE)
    assert len(list(tmp_path.glob("*.heaptide"))) == 4
