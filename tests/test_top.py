"""heaptide top, in a real terminal."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys

import pytest

import support
import terminal as terminals
from support import HEAPTIDE, ROOT, execute
from terminal import script

SHOP = """
import subprocess, sys, threading

def allocate(size):
    return bytearray(size << 20)

def load():
    return allocate(30)

def index():
    return allocate(10)

def churn():
    for _ in range(100):
        bytearray(1 << 20)

def in_thread():
    kept.append(bytearray(20 << 20))

def main():
    churn()
    kept.extend([load(), index()])
    thread = threading.Thread(target=in_thread, name="packer")
    thread.start()
    thread.join()
    subprocess.run([sys.executable, "-c", "import time; x = bytearray(7 << 20); time.sleep(0.3)"])

kept = sys.stdin.readlines()
main()
"""

GROWING = script("""
def first():
    return bytearray(10 << 20)

def second():
    return bytearray(20 << 20)

one = first()
reach("second")
two = second()
reach("end")
""")

LEAKING = script("""
def leak():
    kept.append(bytearray(512 << 10))

def spin():
    for _ in range(100_000):
        pass

kept, model, start = [], bytearray(40 << 20), time.monotonic()
while not os.path.exists("end"):
    # By the clock, so that the rate is 5 MiB a second on a busy machine too.
    while len(kept) < 10 * (time.monotonic() - start):
        leak()
    spin()
""")


@pytest.fixture
def terminal(heaptide, tmp_path):
    with terminals.opened(tmp_path) as opened:
        yield opened


@pytest.fixture(scope="module")
def shop(heaptide, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "shop.py").write_text(SHOP.lstrip("\n"))
    command = heaptide, "run", "-o", "shop.heaptide", "--seed", 1, sys.executable, "shop.py"
    with support.started(*command, cwd=folder, stdin=subprocess.PIPE) as process:
        running = support.Running(folder / "shop.heaptide", process)
        running.wait_for_ticks(1)  # So that there is a moment before all its work.
        return running.finish().path


@pytest.fixture
def top(terminal, shop):
    terminal.run("heaptide", "top", shop)
    terminal.wait_for("q quit")
    return terminal


def test_the_first_screen_has_the_peak_of_all_threads_and_processes(top, shop):
    screen = top.wait_for("finished in", "2 processes", "resident", "↓at peak +growth +alloc rate +line")
    assert re.search(
        r"^> +40.0 MiB .* shop.py:4 allocate\n +20.0 MiB .* shop.py:17 in_thread\n +7.\d+ MiB", screen, re.M
    )
    assert re.search(r"peak heap \S+ MiB", screen)[0] in support.output_of(HEAPTIDE, "summary", shop)
    assert "███" in screen
    assert "return bytearray(size << 20)" in screen
    top.press("q")
    assert top.wait_for_status() == 0


def test_it_sorts_filters_and_changes_the_view(top):
    top.press("s", "s")
    top.wait_for("↓alloc rate", "^>.* churn$")
    top.type("/IN_THR")
    top.wait_for("^> +20.0 MiB .* in_thread", "20.0 MiB .* 1 matching", without="churn")
    top.press("Escape")
    top.wait_for("churn")
    top.press("v")
    top.wait_for(" allocated ", "^> +100 MiB .* churn$")
    top.type("/no such thing\n")
    top.wait_for("Nothing matches")


def test_it_walks_to_callers_and_callees_and_back(top):
    top.press("Enter")
    top.wait_for(
        r"40.0 MiB .* allocate.*\n +called from\n +30.0 MiB .*:7 load.*\n +30.0 MiB .*:21 main", "10.0 MiB .* index"
    )
    top.press("Down", "Left")
    top.wait_for("^>.* ▸ shop.py:7 load", without="30.0 MiB .* main")
    top.press("Right", "Right", "Enter")
    top.wait_for(r"^> +40.0 MiB .*:21 main.*\n +called from\n.*<module>.*\n +calls\n +30.0 MiB .* load.*\n.* allocate")
    top.press("BSpace", "BSpace")
    top.wait_for("^> +40.0 MiB .* allocate", "in_thread", without="called from")
    top.press("t")
    top.wait_for(r"▾ shop.py:28 <module>.*\n.*shop.py:21 main")


def test_it_groups_and_narrows_to_a_thread_or_a_process(top):
    top.type("gggg")
    top.wait_for("rate +thread", "20.0 MiB .* packer")
    top.press("Down", "Enter")
    top.wait_for("thread packer", "^> +20.0 MiB .* in_thread", without="py:4 allocate")
    top.press("BSpace", "g", "Down", "Enter")
    top.wait_for(r"pid \d+", r"^> +7.\d+ MiB .*<string>", without="in_thread")
    top.press("a")
    top.wait_for("py:4 allocate", without=r"pid \d+")


def test_it_steps_back_in_time(top):
    top.type("{" * 12)
    top.wait_for(r"↓at [\d.]+ m?s", without="in_thread")
    top.press("BSpace")
    top.wait_for("↓at peak", "in_thread")


def test_it_takes_the_select_options(terminal, shop):
    terminal.run("heaptide", "top", shop, "--view", "allocated", "--by", "function", "--thread", "packer")
    terminal.wait_for("↓allocated .* function", "^> +20.0 MiB .* shop.py in_thread", without="churn")


def test_keys_that_the_terminal_s_description_lacks_are_no_commands(top):
    top.type("\x1b[1;9q\x1b[B")
    top.wait_for("^>.* in_thread", "↓at peak")


def test_help_comes_and_goes(top):
    top.press("?")
    top.wait_for("sort by", "quit; the program goes on", without="in_thread")
    top.press("End")
    top.wait_for("untouched")
    top.press("?")
    top.wait_for("in_thread")


def test_it_fits_every_size_whatever_is_pressed(top):
    choices = random.Random(1)
    keys = [*"sSrgGvVfwz[]{}atp?!oijkhl", "Enter", "BSpace", "Up", "Down", "PPage", "NPage", "Home", "End", "F5", "é"]
    for columns, rows in (200, 60), (1, 1), (40, 10), (12, 30), (300, 2), (61, 16), (5, 5):
        top.resize(columns, rows)
        top.press(*choices.choices(keys, k=60))
    top.resize(120, 40)
    top.press("!", "?")
    top.wait_for(r"^ ─ help ─{100,}$")
    top.resize(40, 10)
    top.press("?", "a")
    assert len(top.wait_for(r"\? help  q quit\n\Z", "finished in").splitlines()) == 10
    top.press("q")
    top.resize(80, 24)
    assert top.wait_for_status() == 0


@pytest.mark.parametrize("setting", ["LC_ALL=C", "LANG=en_US.ISO-8859-1", "TERM=vt100"])
def test_without_utf8_it_draws_in_ascii(terminal, shop, setting):
    terminal.run("env", setting, "heaptide", "top", shop)
    assert terminal.wait_for("^> +40.0 MiB", "###", "q quit").isascii()


@pytest.mark.parametrize(("setting", "has_colour"), [("NO_COLOR=1", False), ("TERM=screen", True), ("TERM=new", True)])
def test_colour_follows_the_terminal_and_no_color(terminal, shop, setting, has_colour):
    terminal.run("env", setting, "heaptide", "top", shop)
    terminal.wait_for("^> +40.0 MiB", "q quit")
    assert bool(re.search(r"\x1b\[(3[0-8]|4[0-8])", terminal.screen("-e"))) == has_colour


def test_names_are_shown_as_text(terminal, record):
    name = "漢字\x1b]0;title\x07\x1b[2J" + "長" * 60 + ".py"
    run = record(code=f"exec(compile('kept = bytearray(9 << 20)', {name!r}, 'exec'))")
    terminal.resize(100, 24)
    terminal.run("heaptide", "top", run.path)
    terminal.wait_for(r"^> +9.00 MiB .* 漢字\\x1b\]0;title\\x07.*…長+\.py:1 <module>", "q quit")
    assert terminal.variable("pane_title") != ["title"]
    terminal.type("/漢\n")
    terminal.wait_for("2 matching '漢'")
    terminal.press("q")
    terminal.wait_for_status()
    terminal.run("env", "LC_ALL=C", "heaptide", "top", run.path)
    assert terminal.wait_for(r"\\u6f22\\u5b57\\x1b").isascii()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGSEGV])
def test_a_signal_ends_it_with_the_terminal_restored(top, number):
    os.kill(*top.processes("heaptide"), number)
    assert top.wait_for_status() == 128 + number


def test_ctrl_z_gives_the_terminal_back_until_fg(top):
    top.press("C-z")
    assert top.wait_for_status() == 128 + signal.SIGTSTP
    top.run("fg")
    top.wait_for("in_thread")
    top.press("Down")
    top.wait_for("^>.* in_thread")
    top.press("q")
    assert top.wait_for_status() == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("heaptide top missing", "cannot read missing: No such file"),
        ("heaptide top command", "it is not a heaptide capture"),
        ("heaptide top - < /dev/null", "it is empty"),
        ("heaptide top -", "- reads a capture from a pipe"),
        ("heaptide top SHOP --thread nobody", "no thread named 'nobody'"),
        ("heaptide top SHOP --view cpu", "record with --cpu"),
        ("TERM=dumb heaptide top SHOP", "cannot show a full screen"),
        ("heaptide stream SHOP", "not for a terminal"),
    ],
)
def test_what_cannot_be_shown_is_refused_in_one_line(terminal, shop, line, message):
    terminal.run(line.replace("SHOP", str(shop)))
    assert terminal.wait_for_status() == 2
    assert message in terminal.history()


def test_without_a_terminal_it_says_so(shop):
    outcome = execute(HEAPTIDE, "top", shop)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert "top needs a terminal" in outcome.stderr


def test_empty_and_old_captures_open(terminal, record, tmp_path):
    (tmp_path / "header.heaptide").write_bytes(b"HEAPTIDE\1\0\0\0")
    os.utime(tmp_path / "header.heaptide", (0, 0))
    terminal.run("heaptide", "top", "header.heaptide")
    assert terminal.wait_for_status() == 2
    terminal.wait_for("holds nothing")
    cases = {record("true").path: "Nothing was recorded"}
    cases |= dict.fromkeys((ROOT / "tests/captures").glob("*.heaptide"), "100% .* total")
    # At this width the column of CPU use takes the room of the shares.
    cases[ROOT / "tests/captures/version-1-time.heaptide"] = r"73\.1 MiB .* 74%  total"
    cases[ROOT / "tests/captures/version-1-aarch64.heaptide"] = r"9\.07 MiB .* 47%  total"
    for path, words in cases.items():
        terminal.run("heaptide", "top", path)
        terminal.wait_for(words, "q quit")
        terminal.type("\nt[vvgsw/x\nq")
        assert terminal.wait_for_status() == 0


def test_a_file_whose_name_is_a_number_is_a_file(terminal, shop, tmp_path):
    with support.started("sleep", 100) as namesake:
        shutil.copy(shop, tmp_path / str(namesake.pid))
        terminal.run("heaptide", "top", namesake.pid)
        terminal.wait_for("shop.py:4 allocate")


@pytest.mark.parametrize("line", ["heaptide top {}", "heaptide stream {} | heaptide top -"])
def test_it_follows_a_growing_capture_through_replacements_to_its_end(terminal, launch, line):
    running = launch(code=GROWING, max_size="4KiB", interval="5ms")
    support.wait_until(running.path.exists)
    terminal.run(line.format(running.path))
    terminal.wait_for("● live", "↓live", "^> +10.[01] MiB .* first")
    with open(running.path) as followed:
        support.wait_until(lambda: not os.fstat(followed.fileno()).st_nlink)
    terminal.step("second")
    terminal.wait_for("^> +20.[01] MiB .* second", "10.[01] MiB .* first")
    terminal.step("end")
    terminal.wait_for("finished in", "↓at peak", "^> +20.[01] MiB .* second")
    terminal.press("q")
    assert terminal.wait_for_status() == 0


def test_a_pause_holds_the_screen_and_a_stopped_or_dead_recorder_is_noticed(terminal, launch):
    running = launch(code=GROWING)
    support.wait_until(running.path.exists)
    terminal.run("heaptide", "top", running.path)
    terminal.wait_for("10.[01] MiB .* first")
    terminal.press("p")
    paused = terminal.wait_for("paused at", "go on")
    terminal.step("second")
    running.wait_for(lambda summary: summary["end_bytes"] > 30 << 20)
    running.wait_for_ticks(20)
    assert terminal.screen() == paused
    terminal.press("p")
    terminal.wait_for("● live", "20.[01] MiB .* second")
    running.process.send_signal(signal.SIGSTOP)
    terminal.wait_for("no data since")
    running.process.kill()
    terminal.wait_for("incomplete: stops at", "20.[01] MiB .* second")


def test_a_leak_shows_its_rate_and_a_busy_line_its_cpu(terminal, launch):
    running = launch(code=LEAKING, cpu=True)
    support.wait_until(running.path.exists)
    terminal.run("heaptide", "top", running.path)
    terminal.wait_for("growth +alloc rate +cpu +line")
    terminal.press("s")
    terminal.wait_for(
        r"^>.* \+(4\.[5-9]|5\.[0-4])\d MiB/s +(4\.[5-9]|5\.[0-4])\d MiB/s .* leak$", r"40.0 MiB {30,}app.py"
    )
    terminal.press("s", "s")
    terminal.wait_for("↓cpu", r"^>.* \d+% +app.py:\d+ spin$")


def test_holders_open_and_lead_to_their_lines_and_back(terminal, record):
    code = """
        class Session:
            def __init__(self):
                self.body = bytearray(3 << 20)
                self.draft = bytearray(1 << 20)

        SESSIONS = [Session() for _ in range(10)]
        TABLE = bytearray(12 << 20)
    """
    terminal.run("heaptide", "top", record(code=code, objects=True).path)
    terminal.wait_for(r"held by SESSIONS\[\*\]", "H holders")
    terminal.press("Down")
    terminal.wait_for("held by TABLE")
    terminal.press("H")
    terminal.wait_for(r"^> +12.0 MiB +▾ TABLE\n.* 1 of bytearray\n.* from app.py:7")
    terminal.press("Home", "Right")
    terminal.wait_for(r"30.0 MiB +▸ SESSIONS\[\*\].body\n +10.0 MiB +▸ SESSIONS\[\*\].draft")
    terminal.press("Left", "Down", "Down", "Down", "Enter")
    terminal.wait_for("^> +12.0 MiB .* app.py:7", without="holders of")


def test_a_line_says_what_removing_it_would_save(terminal, record):
    code = """
        import time
        len((b"x" * (90 << 20), time.sleep(0.3)))
        len((b"x" * (70 << 20), time.sleep(0.3)))
    """
    terminal.run("heaptide", "top", record(code=code).path)
    terminal.wait_for(r"removing it would save only (19|20).\d MiB")
    terminal.press("H")
    terminal.wait_for("record with --objects")
