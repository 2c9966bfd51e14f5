"""`heaptide merge`, and the output names that give each host or rank a capture of its own."""

import collections
import json
import shutil
import socket
import stat
import sys

import pytest

import capture_file
import support
from support import MIB

OLD_CAPTURES = sorted((support.ROOT / "tests" / "captures").glob("*.heaptide"))


@pytest.fixture
def merge(heaptide, tmp_path):
    def merge(*captures, name="merged.heaptide", status=0, options=()):
        paths = [getattr(capture, "path", capture) for capture in captures]
        outcome = support.execute(heaptide, "merge", *paths, "-o", name, *options, cwd=tmp_path)
        assert outcome.status == status, outcome.stderr
        return support.Run(tmp_path / name, *outcome)

    return merge


@pytest.fixture
def puppet(launch, compiled):
    """Start a puppet whose capture keeps every tick."""
    return lambda **options: launch(compiled("puppet.c"), **{"exact": True, "interval": "5ms"} | options)


def order(running, *orders):
    """Return once the orders are well within the capture. With none, it puts ticks after what another did."""
    running.tell(*orders, "first tell_pid")
    running.hear()
    running.wait_for_ticks(2)


def by_frames(*captures, **select):
    sums = collections.Counter()
    for capture in captures:
        for stack in capture.stacks(**select):
            sums[stack.frames] += stack.bytes
    return sums


def test_the_peak_is_when_they_held_most_together(puppet, merge):
    a, b = puppet(), puppet()
    order(a, f"first malloc 0 {50 * MIB}", "first free 0", f"second hold 1 {30 * MIB}")
    order(b)
    order(b, f"third hold 0 {40 * MIB}")
    order(a)
    order(b, "third free 0")
    order(a, "second free 1")
    order(b, f"first malloc 0 {60 * MIB}")
    merged = merge(a.finish(), b.finish())
    summary = merged.summary()
    merged.assert_owns({"first": 0, "second": 30 * MIB, "third": 40 * MIB})
    assert summary["peak_bytes"] == max(point["heap_high_bytes"] for point in merged.timeline()) == 70 * MIB
    assert summary["peak_rss_bytes"] > 70 * MIB
    assert merged.owned(at=f"{summary['peak_time_s'] + 0.000001}s") == 70 * MIB
    assert sorted(process["peak_bytes"] for process in summary["processes"]) == [50 * MIB, 60 * MIB]


def test_a_peak_too_brief_for_a_tick_is_added_to_what_the_others_held(puppet, merge):
    a, b = puppet(), puppet()
    order(a, f"first malloc 0 {10 * MIB}")
    order(b, f"second churn 1 {100 * MIB}")
    order(a)
    order(a, "first free 0")
    merge(b.finish(), a.finish()).assert_owns({"first": 10 * MIB, "second": 100 * MIB})


def test_a_childs_brief_peak_counts_though_it_is_not_its_trees(launch, puppet, compiled, merge):
    program = compiled("puppet.c")
    script = f"echo first malloc 0 {50 * MIB} | {program}; {program}; true"
    tree, other = launch("sh", "-c", script, exact=True, interval="5ms"), puppet()
    order(tree)
    order(other)
    order(other, f"second malloc 0 {30 * MIB}")
    order(tree, f"third churn 1 {40 * MIB}")
    order(other)
    merge(tree.finish(), other.finish()).assert_owns({"first": 0, "second": 30 * MIB, "third": 40 * MIB})


def test_the_end_is_that_of_all_who_ended_together(puppet, merge):
    a, b = puppet(), puppet()
    order(a, f"first hold 0 {MIB}")
    order(b, f"second hold 0 {2 * MIB}")
    for running in a, b:
        running.tell("first exit 0")
    merged = merge(a.finish(), b.finish())
    merged.assert_owns({"first": MIB, "second": 2 * MIB}, view="end")
    assert merged.summary()["warnings"] == []


def test_the_end_is_never_far_more_than_was_held_at_once(puppet, merge):
    a, b = puppet(), puppet()
    order(b)
    order(a, f"first malloc 0 {4 * MIB}")
    first = a.finish()
    order(b)
    order(b, f"second malloc 0 {3 * MIB}")
    summary = merge(first, b.finish()).summary()
    assert (summary["peak_bytes"], summary["end_bytes"]) == (4 * MIB, 3 * MIB)


def test_runs_that_followed_one_another_are_never_added_up(replay, merge):
    early, late = replay(f"first hold 0 {5 * MIB}", exact=True), replay(f"second hold 0 {3 * MIB}", exact=True)
    merged = merge(late, early)
    summary = merged.summary()
    assert [summary[f"{key}_bytes"] for key in ("peak", "end", "allocated")] == [5 * MIB, 3 * MIB, 8 * MIB]
    assert summary["peak_rss_bytes"] == max(run.summary()["peak_rss_bytes"] for run in (early, late))
    assert "the end leaves out 1 of the 2" in summary["warnings"][0]
    assert merged.owned(view="end", pid=summary["processes"][0]["pid"]) == 5 * MIB
    assert merged.owned(at=f"{early.summary()['duration_s'] + 0.000001}s") == 0
    starts = [capture_file.read(run.path)["runs"][1]["start_unix_ns"] for run in (early, late, merged)]
    assert starts[2] == starts[0]
    assert summary["duration_s"] == pytest.approx((starts[1] - starts[0]) / 1e9 + late.summary()["duration_s"])
    assert stat.S_IMODE(merged.path.stat().st_mode) == 0o600


RANK = """
    import time

    def work():
        while time.process_time() < 0.15:
            str(list(range(100)))

    kept = bytearray(b"x" * (20 << 20))
    work()
"""


def test_each_process_keeps_all_its_figures_and_stacks_are_shared(launch, merge):
    runs = [running.finish() for running in [launch(code=RANK, cpu=True, seed=seed) for seed in (1, 2)]]
    merged = merge(*runs)
    for view in "allocated", "temporary", "cpu":
        assert by_frames(merged, view=view) == by_frames(*runs, view=view) != {}
    for run in runs:
        (process,) = run.summary()["processes"]
        assert process in merged.summary()["processes"]
        for view in "peak", "end", "allocated", "temporary", "resident", "cpu":
            ours, theirs = (capture.summary(pid=process["pid"], view=view) for capture in (merged, run))
            for summary in ours, theirs:
                for row in summary["top"]:
                    if row["next_peak"]:  # A merged capture counts time from the start of its first run.
                        del row["next_peak"]["time_s"]
            keys = [key for key in ("bytes", "count", "top", "sizes", "peak_rss_bytes") if key in theirs]
            assert [ours[key] for key in keys] == [theirs[key] for key in keys]
    nodes = capture_file.read(merged.path)["nodes"][1:]
    assert len({(node["parent"], node["frame"]) for node in nodes}) == len(nodes)
    assert len(nodes) < sum(run.summary()["stack_nodes"] for run in runs)


def test_every_command_reads_a_merged_capture(heaptide, replay, merge, tmp_path):
    merged = merge(*(replay(f"first hold 0 {MIB}", events=True) for _ in range(2)))
    exports = [("export", "--format", name) for name in ("collapsed", "csv", "massif", "speedscope", "timeline")]
    for command, *options in [("summary",), ("leaks",), ("diff", merged.path), ("report", "-o", "page.html"), *exports]:
        outcome = support.execute(heaptide, command, merged.path, *options, cwd=tmp_path)
        assert outcome.status == 0, outcome.stderr
        assert outcome.stdout or (tmp_path / "page.html").exists()


def test_hosts_with_the_same_pids_stay_apart(record, compiled, merge):
    isolated = support.need_namespaces("--uts", "--pid", "--fork", "--mount-proc")

    def on_host(name, size):
        under = [*isolated, "sh", "-c", f'echo {name} > /proc/sys/kernel/hostname && exec "$@"', "sh"]
        return record("sh", "-c", f"echo first hold 0 {size} | {compiled('puppet.c')}", under=under)

    runs = [on_host(f"node{number}", number * MIB) for number in (1, 2, 3)]
    merged = merge(merge(*runs[:2], name="two.heaptide"), runs[2])
    processes = merged.summary()["processes"]
    by_pid = {process["pid"]: process for process in processes}
    puppets = [process for process in processes if process["command"].endswith("puppet")]
    assert len(by_pid) == len(processes) == 3 * len(runs[0].summary()["processes"])
    assert [process["pid"] - puppets[0]["pid"] for process in puppets] == [0, 10_000_000, 20_000_000]
    for number, process in enumerate(puppets, 1):
        assert merged.owned("first", pid=process["pid"]) == number * MIB
        assert process["host"] == by_pid[process["parent"]]["host"] == f"node{number}"
    assert any("pids in common" in warning for warning in merged.summary()["warnings"])


@pytest.mark.parametrize(
    ("levels", "merged_level"),
    [(("exact", "count"), "count"), (("count", "sample"), "sample"), (("sample", "sample", "exact"), "sample")],
)
def test_levels_and_rates_may_differ(replay, merge, levels, merged_level):
    orders = "first churn 20000 500", *(f"second malloc {slot} 900" for slot in range(2000))
    runs = [replay(*orders, level=level, sample_bytes=4096 << i) for i, level in enumerate(levels)]
    summary, parts = merge(*runs).summary(), [run.summary() for run in runs]
    assert summary["level"] == merged_level
    assert summary["allocated_bytes"] == sum(part["allocated_bytes"] for part in parts)
    assert summary["peak_bytes"] == max(part["peak_bytes"] for part in parts)
    assert summary["allocated_bytes_error"] >= max(part["allocated_bytes_error"] for part in parts)
    assert any("differ in level" in warning for warning in summary["warnings"])


def test_the_job_goes_by_the_rank_that_failed(replay, merge):
    merged = merge(replay(), replay("first raise 9", status=-9), replay())
    assert "was killed by SIGKILL" in support.output_of(support.HEAPTIDE, "summary", merged.path)


def test_a_capture_that_is_still_growing_counts_as_far_as_it_goes(puppet, replay, merge, tmp_path):
    running = puppet()
    order(running, f"first malloc 0 {4 * MIB}")
    shutil.copy(running.path, tmp_path / "cut.heaptide")
    (tmp_path / "stub.heaptide").write_bytes(running.path.read_bytes()[:20])
    merged = merge("cut.heaptide", "stub.heaptide", replay(f"second malloc 0 {MIB}", exact=True))
    summary = merged.summary()
    assert (summary["complete"], summary["peak_bytes"], summary["end_bytes"]) == (False, 4 * MIB, MIB)
    assert merged.owned(view="end", pid=summary["processes"][0]["pid"]) == 4 * MIB
    assert any("cut.heaptide is incomplete" in warning for warning in summary["warnings"])
    assert "left out stub.heaptide" in merged.stderr
    empty = merge("stub.heaptide", name="empty.heaptide")
    assert "holds nothing" in support.execute(support.HEAPTIDE, "summary", empty.path).stderr
    assert merge("cut.heaptide", running.finish(), name="whole.heaptide").summary()["complete"]


@pytest.mark.parametrize("path", OLD_CAPTURES, ids=lambda path: path.stem)
def test_a_capture_merged_alone_or_with_itself_is_unchanged(merge, path):
    merged, alone = merge(path, path), support.Capture(path)
    assert "holds the same recording" in merged.stderr
    for view in "peak", "end", "allocated":
        of_the_file = {"warnings": None, "next": None}
        assert merged.summary(view=view) | of_the_file == alone.summary(view=view) | of_the_file
    assert merged.timeline() == alone.timeline()


def test_older_captures_merge_with_new_ones(replay, merge):
    runs = [*map(support.Capture, OLD_CAPTURES), replay("first churn 10 1000", exact=True)]
    merged = merge(*runs)
    assert merged.summary()["allocated_bytes"] == sum(run.summary()["allocated_bytes"] for run in runs)
    assert merged.owned(view="temporary", pid=runs[-1].summary()["processes"][0]["pid"]) == 10_000
    assert any("recorded temporary blocks" in warning for warning in merged.summary()["warnings"])


def test_nothing_is_counted_twice(replay, merge):
    a, b, c = (replay(f"first malloc 0 {MIB}") for _ in range(3))
    ab, bc = merge(a, b, name="ab.heaptide"), merge(b, c, name="bc.heaptide")
    assert merge(a, ab, c, b).summary()["allocated_bytes"] == 3 * MIB
    refused = merge(ab, bc, name="twice.heaptide", status=2)
    assert "hold some of the same processes" in refused.stderr
    assert not refused.path.exists()


def test_event_logs_are_joined(replay, merge):
    def events(capture):
        return [json.loads(line) for line in capture.export("events").splitlines()]

    def timeless(log):
        return [{key: value for key, value in event.items() if not key.startswith(("time", "stack"))} for event in log]

    a, b = replay("first churn 34000 10", events=True), replay("worker malloc 0 20", "second free 0", events=True)
    merged = merge(b, a)
    log = events(merged)
    assert timeless(log) == timeless(events(a) + events(b))
    assert log[-1]["time_s"] > a.summary()["duration_s"]
    partly = merge(b, replay(), name="partly.heaptide")
    assert timeless(events(partly)) == [*timeless(events(b)), {"event": "truncated"}]
    assert any("only 1 of the 2 merged captures recorded events" in text for text in partly.summary()["warnings"])


def test_bad_input_is_refused_and_nothing_is_overwritten(heaptide, replay, merge, tmp_path):
    run = replay()
    before = run.path.read_bytes()
    (tmp_path / "notes.txt").write_text("some notes")
    assert "notes.txt: it is not a heaptide capture" in merge(run, "notes.txt", status=2).stderr
    assert "missing.heaptide" in merge(run, "missing.heaptide", status=2).stderr
    assert "needs captures" in merge(status=2).stderr
    assert "-o OUT" in support.execute(heaptide, "merge", run.path).stderr
    assert "-f overwrites it" in merge(run, name="notes.txt", status=2).stderr
    assert "both the output and" in merge(run, name=run.path.name, options=["-f"], status=2).stderr
    assert "No space left" in merge(run, name="/dev/full", status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", run.path.name]
    assert run.path.read_bytes() == before
    assert merge(run, name="notes.txt", options=["-f"]).summary()["complete"]


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("{host}-{pid}-r{rank}.heaptide", f"{socket.gethostname()}-PID-r12.heaptide"),
        ("{{pid}}{other}{pid%p{.heaptide", "{pid}{other}{pid%p{.heaptide"),
    ],
)
@pytest.mark.parametrize("is_launched", [True, False])
def test_an_output_name_holds_the_host_the_pid_and_the_rank(heaptide, compiled, tmp_path, pattern, name, is_launched):
    launcher = [heaptide, "run", "-o", pattern] if is_launched else []
    env = {"PMI_RANK": 12, "SLURM_PROCID": 3}
    env |= {} if is_launched else {"LD_PRELOAD": support.AGENT, "HEAPTIDE_OUTPUT": pattern}
    pid = support.output_of(*launcher, compiled("puppet.c"), input="first tell_pid\n", env=env, cwd=tmp_path).strip()
    assert support.Capture(tmp_path / name.replace("PID", pid)).summary()["processes"][0]["pid"] == int(pid)


def test_a_path_that_a_program_gives_is_taken_as_it_is(tmp_path):
    code = "import heaptide; heaptide.start('{pid}.heaptide'); heaptide.stop()"
    support.output_of(sys.executable, "-c", code, env={"PYTHONPATH": support.ROOT / "python"}, cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["{pid}.heaptide"]


def test_a_rank_that_is_not_known_is_an_error(heaptide, tmp_path):
    outcome = support.execute(heaptide, "run", "-o", "{rank}", "echo", "ran", env={"PMI_RANK": "../x"}, cwd=tmp_path)
    assert (outcome.status, outcome.stdout) == (125, "")
    assert "mpirun" in outcome.stderr
