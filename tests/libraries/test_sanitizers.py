"""Builds everything again with clang's sanitizers, and runs the unit tests, fuzzers and real programs there."""

import platform
import shutil
import sys

import pytest

from capture_file import data_chunks
from support import BUILD, LEVELS, ROOT, UNIT_TESTS, Capture, execute, need, output_of

# Sanitizers of this age need the address space to be laid out as older kernels did.
FIXED_LAYOUT = ["setarch", platform.machine(), "--addr-no-randomize"]

# Whichever test comes first waits for the whole build.
BUILD_PATIENCE_S = 900
pytestmark = pytest.mark.timeout(BUILD_PATIENCE_S + 300)


@pytest.fixture(scope="session")
def sanitized(made_once):
    """Under build/, so that the next run compiles only what has changed."""
    folder, compiler = BUILD / "sanitized", f"-DCMAKE_C_COMPILER={need('clang')}"

    def build(_):
        flags = "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O1 -g"
        output_of("cmake", "-S", ROOT, "-B", folder, compiler, flags, "-DHEAPTIDE_SANITIZE=ON")
        output_of("cmake", "--build", folder, "--parallel", 2, env={"MAKEFLAGS": ""}, timeout=BUILD_PATIENCE_S)

    made_once("sanitized", build)
    return folder


def passes(*command, **options):
    outcome = execute(*FIXED_LAYOUT, *command, **options)
    assert outcome.status == 0, outcome.stderr[-5000:]
    assert "Sanitizer" not in outcome.stderr
    return outcome


@pytest.mark.parametrize("name", UNIT_TESTS)
def test_the_unit_tests_are_clean(sanitized, name, tmp_path):
    assert "[       OK ]" in passes(sanitized / "unit" / name, cwd=tmp_path).stdout


@pytest.mark.parametrize("options", [["--wall"], ["--exact", "--native", "--events"]], ids=["sample", "exact"])
def test_a_real_run_and_its_reports_are_clean(sanitized, options, tmp_path):
    heaptide, capture = sanitized / "bin" / "heaptide", tmp_path / "run.heaptide"
    program = ROOT / "tests" / "programs" / "spawn_children.py"
    assert "0 0 0 0" in passes(heaptide, "run", *options, "-o", capture, sys.executable, program).stdout
    assert "in_subprocess" in passes(heaptide, "summary", capture, "--json", "--view", "allocated").stdout
    formats = ["collapsed", "csv", "json", "massif", "pprof", "speedscope", "timeline"]
    for format in formats + ["vmprof"] * ("--wall" in options) + ["events"] * ("--events" in options):
        passes(heaptide, "export", capture, "--format", format, "-o", tmp_path / format)
    passes(heaptide, "leaks", capture)
    passes(heaptide, "report", capture, "-o", tmp_path / "page.html")
    other, merged = tmp_path / "other.heaptide", tmp_path / "merged.heaptide"
    passes(heaptide, "run", *options, "-o", other, sys.executable, "-c", "kept = bytes(1 << 20)")
    passes(heaptide, "diff", other, capture)
    passes(heaptide, "merge", capture, other, "-o", merged)
    passes(heaptide, "summary", merged)


def test_reading_threads_that_keep_waking_is_clean(sanitized, python, tmp_path):
    capture = Capture(tmp_path / "run.heaptide")
    program = ROOT / "tests" / "programs" / "light_sleepers.py"
    passes(sanitized / "bin" / "heaptide", "run", "--wall", "--cpu-rate=1000", "-o", capture.path, python, program)
    assert capture.owned(view="wall", thread="descend") > 0


@pytest.mark.parametrize(
    ("fuzzer", "runs"), [("fuzz_answers", 2000), ("fuzz_capture", 30000), ("fuzz_graph", 3000), ("fuzz_ledger", 3000)]
)
def test_a_short_fuzzing_finds_nothing(sanitized, fuzzer, runs, tmp_path):
    if fuzzer == "fuzz_capture":
        seed = shutil.copy(ROOT / "tests" / "captures" / "version-1.heaptide", tmp_path)
        (tmp_path / "sections").write_bytes(b"".join(data_chunks(seed)))
    if fuzzer == "fuzz_answers":
        shutil.copy(ROOT / "tests" / "captures" / "version-1.baseline", tmp_path)
    limits = ["-max_len=8192", "-timeout=20", "-rss_limit_mb=1024", "-malloc_limit_mb=64"]
    outcome = passes(sanitized / "bin" / fuzzer, "-seed=1", f"-runs={runs}", *limits, tmp_path, cwd=tmp_path)
    assert f"Done {runs} runs" in outcome.stderr


@pytest.mark.parametrize("level", LEVELS)
def test_the_counting_code_has_no_data_race(sanitized, heaptide, level, tmp_path):
    capture = Capture(tmp_path / "races.heaptide")
    command = [sanitized / "bin" / "counting_races"]
    outcome = passes(heaptide, "run", "--level", level, "--sample-bytes", 256, "-o", capture.path, *command)
    allocated, kept = map(int, outcome.stdout.split())
    tolerance = 0 if level == "exact" else 0.01
    assert capture.owned("work", view="allocated") == pytest.approx(allocated, abs=tolerance * allocated)
    if level == "exact":
        assert capture.owned("work", view="end") == kept
    if level != "sample":
        summary = capture.summary()
        assert (summary["allocated_bytes"], summary["end_bytes"]) == (allocated, kept)
