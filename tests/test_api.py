"""The C API, in programs that link the library, preload it or open it.

Most promises are scenarios of programs/api_*.c that check themselves. Those that need a look from outside are here.
"""

import contextlib
import json
import re
import shutil
import signal
import subprocess
from typing import NamedTuple

import pytest

import support
from support import AGENT, MIB, Capture, execute, output_of

WAYS = ["linked", "preloaded", "opened"]
LEVELS = {"sample": 1, "exact": 2, "count": 3}
BINDINGS = {
    "lazy": ["-Wl,-z,lazy"],
    "now": ["-Wl,-z,now,-z,relro"],
    "no-plt": ["-fno-plt", "-Wl,-z,now,-z,relro"],
}


def promises(*sources):
    """Run a test for each scenario whose name is a sentence. The shorter ones are parts of the tests here."""
    cases = [
        pytest.param(source, name, id=name)
        for source in sources
        for name in re.findall(r"SCENARIO\((\w+)\)", (support.PROGRAMS / source).read_text())
        if name.count("_") >= 3
    ]
    return pytest.mark.parametrize(("source", "scenario"), cases)


def only(*ways):
    return pytest.mark.parametrize("way", ways)


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


class Program(NamedTuple):
    command: list
    options: dict

    def output(self):
        return output_of(*self.command, **self.options)


@pytest.fixture
def build(heaptide, compiled, way):
    def build(source):
        linking = ["-Wl,--no-as-needed", AGENT] if way == "linked" else []
        return compiled(source, f"-I{support.ROOT}/include", f"-Wl,-rpath,{AGENT.parent}", "-Wl,--build-id", *linking)

    return build


@pytest.fixture
def program(build, way, tmp_path):
    """A scenario that has the library in the test's way, and runs in the test's folder."""

    def program(source, *arguments, preload="", **env):
        preload = f"{AGENT} {preload}".strip() if way == "preloaded" else preload
        env |= {"LD_PRELOAD": preload} if preload else {}
        return Program([build(source), *arguments], {"cwd": tmp_path, "env": env})

    return program


@pytest.fixture
def capture(tmp_path):
    """Where api_output.c records."""
    return Capture(tmp_path / "out.heaptide")


@pytest.fixture
def paused(program):
    """Start a scenario of api_output.c, and return its process once it waits for its input to end."""
    with contextlib.ExitStack() as cleanup:

        def paused(*arguments):
            command, options = program("api_output.c", *arguments)
            process = cleanup.enter_context(support.started(*command, stdin=subprocess.PIPE, **options))
            assert process.stdout.readline() == "paused\n", process.stderr.read()
            return process

        yield paused


def assert_holds(program):
    __tracebackhide__ = True
    outcome = execute(*program.command, **program.options)
    assert (outcome.status, outcome.stderr) == (0, ""), outcome.stderr


@promises("api_control.c", "api_figures.c", "api_stacks.c", "api_pools.c", "api_measures.c", "api_output.c")
def test_promise(program, source, scenario):
    assert_holds(program(source, scenario))


@promises("api_races.c", "api_samples.c", "api_tags.c", "api_time.c")
@only("preloaded", "opened")
def test_promise_over_many_rounds(program, source, scenario):
    assert_holds(program(source, scenario))


@only("linked", "opened")
def test_time_is_sampled_on_and_off_at_will(program, tmp_path):
    lines = program("api_time.c", "again_and_again").output().splitlines()
    both, memory, time = (Capture(tmp_path / name) for name in ("both", "memory", "time"))
    for capture, line in zip((both, time), lines, strict=True):
        crew, main = (int(ms) * 1e6 for ms in line.split())
        expected = {"member_burns": pytest.approx(crew, rel=0.1), "main_burns": pytest.approx(main, rel=0.25)}
        capture.assert_owns(expected, view="cpu")
        assert capture.owned(view="cpu") == pytest.approx(crew + main, rel=0.1)
    assert [capture.summary()["allocated_bytes"] >= 8 * MIB for capture in (both, memory, time)] == [True, True, False]
    assert execute(support.HEAPTIDE, "summary", memory.path, "--view", "cpu").status == 2


@promises("api_measures.c")
@pytest.mark.parametrize("level", LEVELS)
@only("opened")
def test_promise_under_run(record, build, source, scenario, level):
    assert record(build(source), scenario, level=level, quiet=True).stderr == ""


@promises("api_loading.c")
@pytest.mark.parametrize("binding", BINDINGS)
@only("opened")
def test_promise_to_plugins(program, compiled, tmp_path, source, scenario, binding):
    flags = ["-shared", "-fPIC", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/private", *BINDINGS[binding]]
    (tmp_path / "private").mkdir()
    for name in "early.so", "late.so", "private/nested.so":
        shutil.copy(compiled("api_plugin.c", *flags), tmp_path / name)
    assert_holds(program(source, scenario))


def test_a_second_copy_of_the_library_defers_to_the_first(program, tmp_path):
    shutil.copy(AGENT, tmp_path)
    assert_holds(program("api_loading.c", "second_copy"))


@only("opened")
def test_a_second_copy_counts_nothing_twice_under_run(record, build, tmp_path):
    shutil.copy(AGENT, tmp_path)
    run = record(build("api_loading.c"), "second_copy")
    assert len(run.endings()) == 1
    assert run.owned("second_copy", view="allocated") == support.measured(3 * MIB, "exact", 256 * support.KIB)


@only("opened")
def test_without_the_reader_library_frames_stay_unnamed(program, tmp_path):
    assert_holds(program("api_stacks.c", "without_reader", preload=shutil.copy(AGENT, tmp_path)))


@pytest.mark.parametrize("allocator", ["glibc", *support.ALLOCATORS])
def test_the_allocator_gives_its_name_and_figures(program, allocator):
    library = "" if allocator == "glibc" else support.need_allocator(allocator)
    lines = program("api_figures.c", "allocator_figures", preload=library).output().splitlines()
    names, *figures = zip(*map(str.split, lines), strict=True)
    used, capacity, live = ([int(figure) for figure in column] for column in figures)
    assert names == 4 * (allocator,)
    assert live == [0, 0, 20_000_000, 0]
    # Allocators round sizes up, and keep some blocks in caches.
    assert [used[2] - used[1], used[2] - used[3]] == 2 * [pytest.approx(20_000_000, rel=0.1)]
    assert all(in_use <= whole < 4 * support.GIB for in_use, whole in zip(used, capacity, strict=True))


@pytest.mark.parametrize("scenario", ["to_a_path", "to_a_descriptor"])
def test_the_capture_is_whole_when_stop_returns(paused, capture, scenario):
    process = paused(scenario)
    assert (capture.summary()["complete"], capture.summary()["level"]) == (True, "sample")
    capture.assert_owns({"before": 0, "during": 2 * MIB, "after": 0}, view="end")
    assert (process.communicate()[1], process.returncode) == ("", 0)


@only("linked")
@pytest.mark.parametrize("level", ["count", "exact"])
def test_a_capture_has_the_chosen_level_and_none_of_heaptides_own_blocks(paused, capture, level):
    paused("to_a_path", LEVELS[level])
    summary = capture.summary()
    assert (summary["level"], summary["allocated_bytes"], summary["allocation_count"]) == (level, 2 * MIB, 1)


@only("linked")
@pytest.mark.parametrize(("scenario", "has_source"), [("to_a_path", True), ("without_source", False)])
def test_source_lines_can_be_left_out(paused, capture, scenario, has_source):
    paused(scenario)
    assert ("malloc(size)" in capture.text()) == has_source


def test_events_imply_the_exact_level(paused, capture):
    paused("with_events")
    events = map(json.loads, capture.export("events").splitlines())
    assert capture.summary()["level"] == "exact"
    assert [event["size"] for event in events if "size" in event] == [2 * MIB]


@only("linked")
def test_the_descriptor_may_be_a_pipe(build, capture, tmp_path):
    output_of("sh", "-c", '"$0" to_a_pipe | cat >out.heaptide', build("api_output.c"), cwd=tmp_path)
    assert (capture.summary()["complete"], capture.owned("during")) == (True, 2 * MIB)


def test_each_recording_has_a_capture_of_its_own(program, capture, tmp_path):
    assert_holds(program("api_output.c", "twice"))
    Capture(tmp_path / "first.heaptide").assert_owns({"before": MIB, "during": 0}, view="allocated")
    capture.assert_owns({"before": 0, "during": 2 * MIB}, view="allocated")


def test_flush_brings_the_capture_up_to_date_and_exiting_stops(paused, capture):
    process = paused("flushed")
    assert (capture.summary()["complete"], capture.owned("during", view="end")) == (False, 2 * MIB)
    process.communicate()
    assert (capture.summary()["complete"], capture.owned("after", view="end")) == (True, 3 * MIB)


def test_the_recorder_finishes_the_capture_of_a_killed_program(program, capture):
    command, options = program("api_output.c", "killed")
    assert execute(*command, **options).status == -signal.SIGKILL
    capture.wait_for(lambda summary: summary["complete"])
    assert capture.owned("during", view="end") == 2 * MIB


@pytest.mark.parametrize(("switch", "children"), [(0, 1), (1, 2), (2, 0)], ids=["default", "on", "off"])
def test_forked_children_are_recorded_by_default_and_programs_if_asked(program, capture, switch, children):
    assert_holds(program("api_output.c", "with_children", switch))
    assert len(capture.endings()) == 1 + children
    capture.assert_owns({"child_work": children * 4 * MIB, "after": 0, "during": 2 * MIB}, view="allocated")


@only("linked", "preloaded")
def test_with_heaptide_output_a_program_and_its_children_record_themselves(program, capture):
    env = {"HEAPTIDE_OUTPUT": capture.path.name, "HEAPTIDE_LEVEL": "count"}
    assert program("api_output.c", "already_recording", **env).output() == f"{LEVELS['count']}\n"
    assert (capture.summary()["complete"], len(capture.endings())) == (True, 2)
    capture.assert_owns({"during": 2 * MIB, "child_work": 4 * MIB}, view="allocated")


@only("linked")
def test_a_program_goes_on_with_a_warning_if_heaptide_output_cannot_be_written(program):
    command, options = program("api_output.c", "child_work", HEAPTIDE_OUTPUT="missing/out.heaptide")
    outcome = execute(*command, **options)
    assert outcome.status == 0
    assert "missing/out.heaptide" in outcome.stderr


@only("linked", "opened")
@pytest.mark.parametrize("level", LEVELS)
def test_under_run_the_api_reads_the_runs_recording(record, build, level):
    run = record(build("api_output.c"), "already_recording", level=level)
    assert (run.stdout, run.owned("during")) == (f"{LEVELS[level]}\n", 2 * MIB)


@only("linked")
def test_under_run_a_program_may_switch_stacks_and_note_pools_but_not_stop(record, build):
    run = record(build("api_output.c"), "under_run")
    run.assert_owns({"before": 0, "[stacks off]": MIB, "during": 2 * MIB, "under_run": 7 * MIB}, view="end")


@only("linked")
@pytest.mark.parametrize("level", LEVELS)
def test_neither_a_measure_nor_a_reset_alters_a_capture(record, build, level):
    plain, measured = (record(build("api_measures.c"), "work", amount, level=level) for amount in (0, 1))
    for view in "peak", "end", "allocated":
        assert measured.stacks(view=view) == plain.stacks(view=view)
    assert plain.owned("many_small_blocks") == support.measured(20_000_000, "sample")
