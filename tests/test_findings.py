"""What every report leads with, and says of each row."""

import json
import re
import shlex
import sys

import pytest

import browser
import terminal as terminals
from support import HEAPTIDE, MIB, about, output_of

tab, page = browser.tab, browser.page

# A stage lasts until the capture has a tick, and an RSS scan if it is a new high, that shows all of it.
STAGES = """
    import mmap, sys

    def hold():
        print(flush=True)
        sys.stdin.readline()

    def first():
        zeros = mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE)
        data = b"x" * (60 << 20)
        hold()

    def chunk():
        return b"x" * (10 << 20)

    def second():
        chunks = [chunk() for _ in range(6)]
        chunks += [chunk() for _ in range(3)]
        hold()

    first()
    second()
"""


@pytest.fixture
def staged(launch):
    running = launch(code=STAGES)
    for size in 60 * MIB, 90 * MIB:
        running.hear()
        running.wait_for(lambda summary: summary["resident_at_peak"] and summary["bytes"] >= size, view="resident")  # noqa: B023
        running.wait_for_ticks(2)
        running.tell("")
    running.finish()
    return running


def test_every_report_leads_with_what_was_resident_and_says_what_a_fix_would_save(staged, page, tmp_path):
    summary = staged.summary()
    assert (summary["view"], summary["top"][0]["function"]) == ("peak", "first")
    assert summary["peak_bytes"] == about(160 * MIB, 4 * MIB)
    lead = summary["lead"]
    assert (lead["view"], lead["function"], lead["bytes"]) == ("resident", "chunk", about(90 * MIB, MIB))
    assert lead["blocks"] == "9 \N{MULTIPLICATION SIGN} 10 MiB"
    assert [(caller["line"] - lead["line"], caller["bytes"]) for caller in lead["callers"]] == [
        (3, about(60 * MIB, MIB)),
        (4, about(30 * MIB, MIB)),
    ]
    assert lead["saves_bytes"] == about(30 * MIB, 2 * MIB)
    assert lead["next_peak"]["owner"]["source"].strip().startswith("data = ")
    assert [stage["owner"]["function"] for stage in summary["stages"]] == ["first", "chunk"]
    assert lead["id"] == staged.summary(view="resident")["top"][0]["id"] != summary["top"][0]["id"]
    assert any("never touched" in note for note in summary["notes"])
    assert any(re.search(r"chunk would save only [23]\d.\d MiB.* first$", note) for note in summary["notes"])

    text = staged.text(env={"COLUMNS": "200"})
    assert re.search(r"stages: first 6\d.\d MiB at .* chunk 9\d.\d MiB at ", text)
    assert re.search(r"\n  resident .*\n +90.0 MiB .* chunk .*\n +from .* second \(67%\), .* second \(33%\)\n", text)
    assert re.findall(r"note: (.*)", text) == summary["notes"]
    assert "at the peak" in staged.text(view="peak")
    following = output_of(HEAPTIDE, *shlex.split(text.partition("next: heaptide")[2]), "--json", cwd=staged.path.parent)
    assert json.loads(following)["top"][0]["function"] == "first"

    page.open(browser.write_page(staged))
    assert re.match(r"90.0 MiB .* chunk", page.text("#top-lines .owner >> nth=0"))
    assert page.locator("#remarks span").all_text_contents() == summary["notes"]
    assert sorted(label.split()[0] for label in page.locator("text.stage").all_text_contents()) == ["chunk", "first"]

    with terminals.opened(tmp_path, columns=120) as terminal:
        terminal.run(HEAPTIDE, "top", staged.path)
        terminal.wait_for(r"90.0 MiB.* chunk", r"[▾v]first")
        terminal.type("!")
        terminal.wait_for("would save only")


def test_a_row_that_lasts_through_every_stage_saves_all_its_bytes(record):
    code = """
        base = b"x" * (40 << 20)
        for _ in range(50):
            passing = len(b"x" * (20 << 20))
    """
    summary = record(code=code).summary()
    assert [row["saves_bytes"] for row in summary["top"][:2]] == [about(40 * MIB, MIB), about(20 * MIB, MIB)]
    assert (summary["lead"]["view"], summary["lead"]["next_peak"], summary["stages"]) == ("peak", None, [])


def test_a_peak_between_scans_leads_without_what_stayed_untouched(launch):
    code = """
        import mmap, sys
        reserved = mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE)
        kept = b"x" * (20 << 20)
        sys.stdin.readline()
        brief = len(b"x" * (60 << 20))
    """
    running = launch(code=code)
    running.wait_for(lambda summary: (summary["resident_at_peak"] or {}).get("untouched_bytes", 0) >= 100 * MIB)
    running.tell("")
    running.finish()
    lead = running.summary()["lead"]
    assert (lead["view"], lead["source"].split()[0], lead["bytes"]) == ("resident", "brief", about(60 * MIB, 6 * MIB))


def test_blocks_of_several_sizes_are_not_passed_off_as_alike(record):
    code = """
        alike = [b"x" * (4 << 20) for _ in range(5)]
        unlike = [b"x" * size for size in (1 << 20, 3 << 20, (5 << 20) + 1)]
    """
    sizes = [row["blocks"].split(maxsplit=2)[::2] for row in record(code=code).summary()["top"][:2]]
    assert sizes == [["5", "4 MiB"], ["3", "~3 MiB"]]


def test_allocated_in_names_the_call_that_the_line_made(record, tmp_path):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "unrelated.py").write_text('table = b"x" * (8 << 20)')
    (library / "other.py").write_text('table = b"x" * (4 << 20)')
    (library / "shop.py").write_text(
        "import other\n"
        "def checked(function):\n"
        "    def wrapper(): return function()\n"
        "    return wrapper\n"
        "def helper(): return b'x' * (16 << 20)\n"
        "@checked\n"
        "def load(): return helper()\n"
        "def plot(): import unrelated\n"
    )
    run = record(code="import shop\nkept = shop.load()\nshop.plot()", env={"PYTHONPATH": library})
    assert [row["allocated_in"].split(":")[0] for row in run.summary()["top"][:3]] == [
        "load (shop.py",
        "plot (shop.py",
        "<module> (shop.py",
    ]


@pytest.mark.parametrize("columns", [40, 60, 80])
def test_a_long_path_gives_way_before_its_line_and_function(record, tmp_path, columns):
    script = tmp_path / f"nightly_{'very_' * 20}long_job.py"
    script.write_text("def load():\n    return b'x' * (30 << 20)\nload()")
    text = record(sys.executable, script).text(env={"COLUMNS": str(columns)})
    assert re.search(r"30.0 MiB +\d+% +nigh\w*…\w*\.py:2 load\b", text)


def test_a_comparison_says_which_run_has_a_process_that_was_not_recorded(record, compiled):
    old, new = record(code="pass"), record(compiled("puppet.c", "-static"))
    assert "in the new run, process" in output_of(HEAPTIDE, "diff", old.path, new.path)
    notes = json.loads(output_of(HEAPTIDE, "diff", new.path, old.path, "--json"))["notes"]
    assert [note for note in notes if "was not recorded" in note] == [f"in the old run, {new.summary()['warnings'][0]}"]
    assert "> Note: `in the new run, process" in output_of(HEAPTIDE, "diff", old.path, new.path, "--markdown")


def test_a_peak_that_is_freed_before_the_next_tick_is_not_called_untouched(record):
    code = """
        import time
        def main():
            table = b"x" * (120 << 20)
            time.sleep(0.45)
            len(bytes(1 << 20))
        main()
        time.sleep(0.3)
    """
    assert not [note for note in record(code=code, interval="100ms").summary()["notes"] if "never touched" in note]


def test_a_block_that_is_filled_just_before_a_kill_is_not_called_untouched(launch):
    code = """
        import mmap, os, sys
        table = mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE)
        print(flush=True), sys.stdin.readline()
        table[::4096] = bytes(16 << 10)
        os.kill(os.getpid(), 9)
    """
    running = launch(code=code, interval="300ms")
    running.hear()
    running.wait_for(lambda summary: any("never touched" in note for note in summary["notes"]))
    running.wait_for_ticks(2)
    running.tell("")
    assert not [note for note in running.finish(-9).summary()["notes"] if "never touched" in note]
