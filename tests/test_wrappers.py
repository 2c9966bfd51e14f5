"""Under a wrapper that outlives its program, the end is the program's."""

import shlex
import sys

import pytest

from support import HEAPTIDE, MIB, Capture, about, execute, need, output_of

APP = """
import sys
def leak():
    return bytearray(int(sys.argv[1]) << 20)
def scratch():
    return len(bytearray(int(sys.argv[2]) << 20))
scratch()
kept = leak()
if sys.argv[3:] == ["writes"]:
    print("ready", flush=True)
elif sys.argv[3:] == ["reads"]:
    sys.stdin.read()
"""
RUN = f"{shlex.quote(sys.executable)} app.py"


@pytest.fixture(autouse=True)
def _app(tmp_path):
    (tmp_path / "app.py").write_text(APP)


@pytest.mark.parametrize(
    ("script", "size"),
    [
        ("{run} 16 0; echo done", 16),
        ("(timeout 100 {run} 16 0; ls) | cat; true", 16),
        ("{run} 0 64; {run} 16 0; {run} 8 0; true", 16),
        ("{run} 16 0 writes | {run} 8 0 reads; true", 24),
    ],
    ids=["alone", "nested", "in turn", "side by side"],
)
def test_under_a_shell(record, script, size):
    run = record("sh", "-c", script.format(run=RUN))
    summary = run.summary()
    assert run.owned("leak", view="end") == about(size * MIB)
    assert summary["end_bytes"] >= size * MIB
    assert summary["resident_at_end"]["rss_bytes"] >= 16 * MIB
    assert summary["peak_bytes"] == about(run.owned(view="peak"), 0)
    assert ("--pid" in run.text(view="end").partition("note:")[2].partition("next:")[0]) == ("0 64" in script)


def test_under_make_the_gate_of_diff_sees_the_program(record, tmp_path):
    (tmp_path / "Makefile").write_text(f"all:\n\t{RUN} $(SIZE) 32\n\tls\n")
    old, new = (record(need("make"), f"SIZE={size}").path for size in (1, 16))
    assert execute(HEAPTIDE, "diff", old, new, "--view", "end", "--fail-above", "8MiB").status == 1


def test_under_a_native_launcher_of_any_name(record, tmp_path):
    (tmp_path / "launcher").symlink_to(need("timeout"))
    assert record("./launcher", "100", sys.executable, "app.py", 16, 0).owned("leak", view="end") == about(16 * MIB)


def test_a_child_that_a_program_has_run_is_no_part_of_the_end(record, tmp_path):
    (tmp_path / "main.py").write_text("import subprocess, sys\nsubprocess.run([sys.executable, 'app.py', '16', '0'])")
    run = record("sh", "-c", f"{shlex.quote(sys.executable)} main.py; true")
    assert run.owned("leak") == about(16 * MIB)
    assert run.owned("leak", view="end") == 0


def test_the_end_outlasts_a_cap_that_folds_the_program(record):
    run = record("sh", "-c", f"{RUN} 16 0; for n in 1 2 3 4 5 6 7 8 9 10 11 12; do ls; done", max_size="4KiB")
    assert 16 * MIB <= run.summary()["end_bytes"] < 24 * MIB


def test_the_end_of_a_merged_capture_has_the_program(record, tmp_path):
    run = record("sh", "-c", f"{RUN} 16 0; true")
    output_of(HEAPTIDE, "merge", run.path, "-o", tmp_path / "merged.heaptide")
    assert Capture(tmp_path / "merged.heaptide").owned("leak", view="end") == about(16 * MIB)
