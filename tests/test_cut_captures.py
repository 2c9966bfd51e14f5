"""A finished capture that is cut short loses only what was cut off."""

import json

import pytest

import capture_file
from support import HEAPTIDE, MIB, Capture, execute, output_of

JOB = """
import time

def table():
    return bytearray(40 << 20)

kept = [table()]
for n in range(1500):
    exec(compile(f"kept.append(bytes({n} + 1000))", f"<{n}>", "exec"))
    time.sleep(0.0002)
"""
TOTALS = ["command", "duration_s", "peak_bytes", "peak_time_s", "end_bytes", "allocated_bytes", "allocation_count"]


@pytest.fixture(scope="module")
def whole(made_once):
    def make(folder):
        (folder / "job.py").write_text(JOB)
        output_of(HEAPTIDE, "run", "-q", "--exact", "--cpu", "-o", "whole.heaptide", "job.py", cwd=folder)

    return Capture(made_once("to-be-cut", make) / "whole.heaptide")


@pytest.fixture
def cut(whole, tmp_path):
    def cut(length):
        (tmp_path / "cut.heaptide").write_bytes(whole.path.read_bytes()[:length])
        return Capture(tmp_path / "cut.heaptide")

    return cut


def end_of(capture, wanted):
    end = len(capture_file.HEADER)
    for kind, payload, _ in capture_file.chunks(capture.path):
        end += 16 + len(payload)
        if kind == wanted:
            return end


def figures(capture):
    summary = capture.summary()
    return [summary[key] for key in TOTALS], capture.summary(view="cpu")["bytes"]


@pytest.mark.parametrize("lost", [1, 15, 16])
def test_a_capture_that_lacks_its_last_bytes_loses_no_figure(whole, cut, lost):
    unchanged = {"complete": None, "warnings": None, "notes": None, "next": None}
    assert cut(-lost).summary() | unchanged == whole.summary() | unchanged
    assert cut(-lost).timeline() == whole.timeline()
    assert "cut short" in cut(-lost).summary()["warnings"][0]


def test_a_cut_in_the_timeline_keeps_every_stack_and_total(whole, cut):
    start, size = end_of(whole, capture_file.SUMS), whole.path.stat().st_size
    for length in start, (start + size) // 2:
        assert figures(cut(length)) == figures(whole)
        for view in "peak", "end", "allocated", "temporary", "cpu":
            assert cut(length).export("collapsed", view=view) == whole.export("collapsed", view=view)
        assert "timeline" in cut(length).summary()["warnings"][0]
    assert len(cut(length).timeline()) > 1


def test_an_early_cut_keeps_the_run_its_peak_and_its_largest_rows(whole, cut):
    start = end_of(whole, capture_file.DIGEST)
    assert start < whole.path.stat().st_size / 5
    for length in start, end_of(whole, capture_file.SUMS) - 1:
        assert figures(cut(length)) == figures(whole)
        # A saving needs the timeline, which the cut took.
        assert cut(length).summary()["top"][0] == whole.summary()["top"][0] | {"saves_bytes": None, "next_peak": None}
        assert cut(length).owned("table") > 40 * MIB
        assert "[other stacks]" in cut(length).summary()["warnings"][0]


@pytest.mark.parametrize("last_part", [capture_file.DIGEST, capture_file.SUMS])
def test_a_moment_that_was_cut_off_is_refused_and_not_shown_as_zero(whole, cut, last_part):
    middle, path = f"{whole.summary()['duration_s'] / 2:.3f}s", cut(end_of(whole, last_part)).path
    for command in ["summary", "--at"], ["summary", "--view", "cpu", "--to"], ["diff", "--from", "0s", "--to"]:
        outcome = execute(HEAPTIDE, *command, middle, path)
        assert (outcome.status, outcome.stdout) == (2, "")
        assert "cut short" in outcome.stderr


def test_resident_pages_that_were_cut_off_are_refused(whole, cut):
    outcome = execute(HEAPTIDE, "summary", "--view", "resident", cut(end_of(whole, capture_file.SUMS)).path)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert "cut short" in outcome.stderr


def test_a_moment_before_the_cut_is_as_in_the_whole_capture(whole, cut):
    short = cut((end_of(whole, capture_file.SUMS) + whole.path.stat().st_size) // 2)
    at = f"{float(short.timeline()[-2]['time_s']) * 0.9:.4f}s"
    assert short.export("collapsed", at=at) == whole.export("collapsed", at=at)


@pytest.mark.parametrize("command", [["summary"], ["leaks"], ["export", "--format", "json"], ["report", "-o", "-"]])
def test_where_nothing_can_be_read_no_figure_is_shown(cut, command):
    for length in 12, 200:
        outcome = execute(HEAPTIDE, *command, cut(length).path)
        assert (outcome.status, outcome.stdout) == (2, "")
        assert "holds nothing that can be read" in outcome.stderr


def test_a_cut_in_the_event_log_keeps_the_figures_and_the_earlier_events(replay):
    run = replay(f"first malloc 0 {MIB}", "worker churn 200000 24", events=True)
    expected = run.summary()["allocated_bytes"]
    run.path.write_bytes(run.path.read_bytes()[:-100])
    assert run.summary()["allocated_bytes"] == expected
    outcome = execute(HEAPTIDE, "export", run.path, "--format", "events")
    assert json.loads(outcome.stdout.partition("\n")[0])["event"] == "allocate"
    assert "cut short" in outcome.stderr


def test_a_merged_capture_survives_a_cut_too(whole, record, tmp_path):
    merged = Capture(tmp_path / "merged.heaptide")
    output_of(HEAPTIDE, "merge", whole.path, record("true").path, "-o", merged.path)
    expected = figures(merged)
    merged.path.write_bytes(merged.path.read_bytes()[: merged.path.stat().st_size // 2])
    assert figures(merged) == expected


def test_a_stream_that_is_cut_within_its_first_tick_shows_no_zeros(tmp_path):
    piped = Capture(tmp_path / "piped.heaptide")
    output_of("sh", "-c", '"$0" run -q -o /dev/fd/3 true 3>&1 | cat >"$1"', HEAPTIDE, piped.path)
    piped.path.write_bytes(piped.path.read_bytes()[: end_of(piped, capture_file.COMMIT) + 20])
    assert "holds nothing that can be read" in execute(HEAPTIDE, "summary", piped.path).stderr
