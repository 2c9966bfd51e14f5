"""The summary, as text and as JSON."""

import contextlib
import fcntl
import os
import pty
import re
import shlex
import struct
import termios
import unicodedata

import pytest

from support import HEAPTIDE, MIB, UTF8, about, execute, output_of

SHOP = """
    import json

    def load():
        return json.loads('"' + "x" * (30 << 20) + '"')

    def passing():
        return len(b"x" * (90 << 20))

    def main():
        global kept
        text = load()
        kept = b"x" * (10 << 20)
        passing()

    main()
"""

FAMILY = """
    import os, signal, threading

    def work():
        global held
        held = b"x" * (20 << 20)

    if not (child := os.fork()):
        big = b"x" * (50 << 20)
        os.kill(os.getpid(), signal.SIGKILL)
    os.wait()
    thread = threading.Thread(target=work, name="packer")
    thread.start()
    thread.join()
    print(child)
"""


def on_terminal(run, columns, **variables):
    """What `summary` writes to a terminal of this width."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    env = UTF8 | {"TERM": "xterm", "NO_COLOR": ""} | variables
    execute(HEAPTIDE, "summary", run.path.name, cwd=run.path.parent, stdout=theirs, env=env)
    os.close(theirs)
    written = b""
    # Reading fails once all has been read, since the other side is closed.
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while piece := terminal.read(4096):
            written += piece
    return written.decode()


def widest_line(text):
    """In columns, and without the hint, whose command must stay whole."""
    lines = (line for line in text.splitlines() if "next: " not in line)
    return max(sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in line) for line in lines)


def test_the_summary_leads_with_the_users_lines(record):
    run = record(code=SHOP, env=UTF8)
    text = run.text(env={"COLUMNS": 200})
    assert re.match(r"heaptide: \S+ app.py finished in [\d.]+ m?s\n  peak heap 13\d MiB ±0\.\d% at ", text)
    rows = text.split("\n\n")[1].splitlines()
    assert re.fullmatch(r"  at the peak +your line +blocks +allocated in", rows[0])
    assert re.fullmatch(r'  90.0 MiB 6\d%   app.py:7 passing +return len\(b"x" \* \(90 << 20\)\) +1 . 90 MiB', rows[1])
    assert re.fullmatch(r"  30.0 MiB 2\d%   app.py:4 load +return json.loads.* json loads", rows[2])
    assert "note:" not in text
    assert run.stdout == ""
    assert "app.py:7 passing" in run.stderr
    assert f"saved {run.path}" in run.stderr


def test_a_cpp_line_is_shown_with_the_call_that_it_made(record, compiled, tmp_path):
    (tmp_path / "grow.cpp").write_text(
        "#include <vector>\n"
        "std::vector<int> numbers;\n"
        "int main() { for (int i = 0; i < 1 << 22; i++) numbers.push_back(i); }\n"
    )
    text = record(compiled(tmp_path / "grow.cpp")).text(env={"COLUMNS": 200})
    assert re.search(r"% +grow.cpp:3 main +int main.* vector::push_back\n", text)


def test_each_hint_is_a_command_that_works(record, tmp_path):
    record(code=FAMILY).path.rename(tmp_path / "it's mine.heaptide")
    words, followed = ["summary"], []
    while words[0] == "summary":
        words = shlex.split(output_of(HEAPTIDE, *words, cwd=tmp_path).rpartition("next: heaptide ")[2])
        followed.append(words)
        assert len(followed) < 10
    assert "--pid" in followed[0]
    assert words == ["report", "it's mine.heaptide", "--open"]
    assert execute(HEAPTIDE, *words, cwd=tmp_path, env={"BROWSER": "true", "PATH": "/nonexistent"}).status == 0


def test_the_end_leads_to_leaks(record, tmp_path):
    run = record(code=SHOP)
    words = shlex.split(run.text(view="end").rpartition("next: heaptide ")[2])
    assert words == ["leaks", str(run.path)]
    assert "app.py:12" in output_of(HEAPTIDE, *words)


def test_json_has_the_figures_and_the_top_lines(record, tmp_path):
    run = record(code=SHOP, level="exact")
    summary = run.summary(top=100_000)
    assert summary["top"][0] == {
        "function": "passing",
        "file": str(tmp_path / "app.py"),
        "line": 7,
        "source": 'return len(b"x" * (90 << 20))',
        "bytes": about(90 * MIB),
        "bytes_error": 0,
        "count": 2,  # The bytes, and the int that len returns.
        "allocated_in": None,
        "id": summary["lead"]["id"],
        "blocks": "1 \N{MULTIPLICATION SIGN} 90 MiB",
        "saves_bytes": summary["lead"]["saves_bytes"],
        "next_peak": None,
        "remark": None,
        "callers": [],
    }
    assert "loads (__init__.py:" in summary["top"][1]["allocated_in"]
    assert sum(row["bytes"] for row in summary["top"]) == summary["bytes"] == summary["peak_bytes"]
    assert (summary["complete"], summary["level"], summary["view"]) == (True, "exact", "peak")
    assert summary["warnings"] == summary["notes"] == []
    assert summary["peak_bytes_error"] == summary["end_bytes_error"] == summary["allocated_bytes_error"] == 0
    assert summary["end_bytes"] < summary["peak_bytes"] < summary["allocated_bytes"]
    assert summary["peak_rss_bytes"] > 130 * MIB
    assert 0 < summary["peak_time_s"] < summary["duration_s"]


def test_each_view_ranks_its_own_lines(record):
    run = record(code=SHOP)
    for view, line, total in ("end", 12, "end_bytes"), ("allocated", 7, "allocated_bytes"):
        summary = run.summary(view=view)
        assert line in [row["line"] for row in summary["top"][:2]]
        assert (summary["bytes"], summary["bytes_error"]) == (summary[total], summary[total + "_error"])
        assert summary["bytes_error"] > 0
    assert re.search(r"at the end +your line.*\n +10.0 MiB +\d+% +app.py:12 main", run.text(view="end"))


def test_rows_are_grouped_as_asked(record):
    run = record(code=SHOP, level="exact")
    by_function, by_file = (run.summary(by=by)["top"][0] for by in ("function", "file"))
    assert (by_function["function"], by_function["line"]) == ("passing", None)
    assert (by_file["function"], by_file["bytes"]) == ("", about(130 * MIB, 2 * MIB))
    packages = [(row["package"], row["bytes"]) for row in run.summary(by="package")["top"][:2]]
    assert packages == [("app", about(100 * MIB, MIB)), ("json", about(30 * MIB, MIB))]
    assert re.search(r"% +json +app.py:4 load\n", run.text(by="package"))


def test_a_tree_lists_its_processes_and_each_can_be_selected(record):
    run = record(code=FAMILY)
    child = int(run.stdout)
    assert "(2 processes)" in run.stderr
    assert re.search(rf"\n +5\d\.\d MiB .* {child} +SIGKILL ", run.stderr)
    parent, killed = run.summary()["processes"]
    assert (parent["exit_status"], parent["signal"]) == (0, None)
    assert (killed["pid"], killed["parent"], killed["exit_status"], killed["signal"]) == (child, parent["pid"], None, 9)
    assert [run.summary(pid=each["pid"])["peak_bytes"] for each in (parent, killed)] == [
        parent["peak_bytes"],
        killed["peak_bytes"],
    ]
    assert re.search(rf"was killed by SIGKILL after .* \(pid {child}\)", run.text(pid=child))
    assert run.summary(by="process")["top"][0]["pid"] == child


def test_a_thread_can_be_selected(record):
    run = record(code=FAMILY)
    assert "packer" in run.summary()["threads"]
    assert run.summary(thread="packer")["end_bytes"] == about(20 * MIB, MIB)
    assert run.summary(view="end", by="thread")["top"][0]["thread"] == "packer"
    assert "only the thread packer" in run.text(thread="packer")


def test_a_window_and_a_moment_narrow_the_figures(launch, compiled):
    running = launch(compiled("puppet.c"), level="exact", interval="10ms")
    running.tell(f"first malloc 0 {8 * MIB}")
    middle = running.wait_for(lambda summary: summary["end_bytes"] >= 8 * MIB)["duration_s"]
    running.tell(f"second malloc 1 {32 * MIB}")
    run = running.finish()
    before, after = run.summary(to=middle), run.summary(**{"from": middle})
    assert before["peak_bytes"] == before["end_bytes"] == before["allocated_bytes"] == about(8 * MIB)
    assert (after["peak_bytes"], after["allocated_bytes"]) == (about(40 * MIB), about(32 * MIB))
    moment = run.summary(at=middle)
    assert (moment["view"], moment["bytes"], moment["peak_bytes"]) == ("moment", about(8 * MIB), about(40 * MIB))


def test_a_failure_is_told_with_its_status(record):
    assert re.match(r"heaptide: false exited with status 1 after ", record("false", status=1).stderr)


def test_heap_that_was_never_touched_is_noted(replay):
    assert "never touched" in replay(f"first malloc 0 {500 * MIB}").stderr


def test_a_capture_that_was_cut_short_says_so(record):
    run = record("true")
    run.path.write_bytes(run.path.read_bytes()[:-1])
    assert "note: the capture is incomplete" in run.text()
    assert run.summary()["complete"] is False


def test_no_source_leaves_the_lines_text_out(record):
    run = record(code=SHOP, no_source=True)
    assert "app.py:7 passing" in run.stderr
    assert "return" not in run.stderr


def test_the_summary_fits_the_width(record):
    code = f"""
        import os
        def {"長い" * 30}():
            return bytes(99 << 20)  # {"and so on " * 30}
        kept = {"長い" * 30}()
        os.system("true")
    """
    # A fine sample's error has a decimal, which makes the figures as wide as they get.
    run = record("an argument " * 20, code=code, sample_bytes=64)
    assert 90 < widest_line(run.text()) <= 100
    for columns in 40, 57, 80, 150:
        assert columns - 10 < widest_line(on_terminal(run, columns, NO_COLOR="1")) <= columns


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour_is_for_terminals_that_want_it(record, variables, coloured):
    run = record("true")
    assert ("\x1b[" in on_terminal(run, 80, **variables)) == coloured
    assert "\x1b" not in run.stderr + run.text()


def test_a_locale_without_utf8_gets_ascii(record):
    assert record(code=SHOP).text(env={"LC_ALL": "C", "COLUMNS": 60}).isascii()


def test_hostile_names_cannot_steer_the_terminal(record):
    code = r"""
        def hold():
            return bytes(9 << 20)
        hold.__code__ = hold.__code__.replace(co_filename="a\x1b[2J\n\u202e.py")
        kept = hold()
    """
    run = record("\x1b]0;title\x07", os.fsdecode(b"\xff"), code=code)
    assert r"a\x1b[2J\n\u202e.py" in run.text()
    for text in run.stderr, run.text(), run.text(json=True):
        assert text.replace("\n", "").isprintable()
    assert run.summary()["top"][0]["file"].endswith("a\x1b[2J\n\u202e.py")


def test_an_end_that_leaves_out_the_largest_process_points_to_it(record):
    run = record(code="import subprocess, sys; subprocess.run([sys.executable, '-c', 'kept = bytearray(32 << 20)'])")
    program = max(run.summary()["processes"], key=lambda process: process["peak_bytes"])
    assert f"add --pid {program['pid']} " in run.text(view="end")


def test_a_program_that_was_not_recorded_is_not_told_to_use_exact(record, compiled):
    run = record(compiled("puppet.c", "-static"))
    assert "was not recorded" in " ".join(run.stderr.split())
    assert "--exact" not in run.stderr


def test_a_built_in_allocators_pool_goes_to_its_callers_with_a_note(record, compiled):
    text = record(compiled("built_in_pool.c")).text(env={"COLUMNS": 200})
    assert re.search(r"32.0 MiB +100% +built_in_pool.c:\d+ load_table .* zmalloc\n", text)
    assert "note: 32.0 MiB is the pool of an allocator built into built_in_pool," in text
    assert "line numbers" not in text


def test_a_program_without_lines_is_told_how_to_get_them(record, compiled):
    text = record(compiled("built_in_pool.c", "-g0")).text(env={"COLUMNS": 200})
    assert "built_in_pool load_table" in text
    assert "note: 32.0 MiB is from code without line numbers, as in built_in_pool: build it with -g" in text


def test_a_javascript_engine_is_said_to_hide_its_scripts_and_is_not_told_to_be_rebuilt(record, compiled):
    text = record(compiled("built_in_pool.c", "-g0", "-Dload_table=Builtins_JSEntry")).text(env={"COLUMNS": 200})
    assert "note: 32.0 MiB is from a JavaScript engine, whose frames have no names: run node with --perf" in text
    assert "line numbers" not in text


def test_a_native_line_that_only_started_a_librarys_threads_gets_a_note(record, compiled):
    library = compiled("worker_pool.c", "-shared", "-fPIC", "-g0", name="libpool.so")
    text = record(compiled("worker_pool_user.c", library)).text(env={"COLUMNS": 200})
    assert re.search(r"note: 64.\d MiB is from a library's threads, .* such as worker_pool_user.c:6,", text)
