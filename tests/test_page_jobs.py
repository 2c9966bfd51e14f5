"""The jobs that users come to the page with, here in Chromium. libraries/test_firefox.py does them again."""

import json
import re
import signal
import sys

import pytest

import browser
import support
from attaching import record_order, target_of
from support import HEAPTIDE, MIB, about, output_of

tab, page = browser.tab, browser.page

LEAKS_IN_MAIN = """
    import time

    def make():
        return bytearray(100_000)

    def audit(log):
        log.append(make())

    def main():
        cache, log, end = [make() for _ in range(300)], [], time.monotonic() + 2.5
        while time.monotonic() < end:
            audit(log)
            time.sleep(0.01)
        print(len(log))

    main()
"""


def all_boxes(page):
    return [text for row in page.boxes() for text in row]


def mebibytes(text):
    return float(re.match(r"([\d.]+) MiB", text)[1])


def test_a_leak_leads_to_its_own_stack_wherever_it_was_and_back_undoes_that(page, record, tmp_path):
    (tmp_path / "app.py").write_text(re.sub("^    ", "", LEAKS_IN_MAIN, flags=re.MULTILINE))
    run = record("sh", "-c", f"{sys.executable} app.py; sleep 0.2", level="exact")
    page.open(browser.write_page(run))
    page.click("#leaks .leak")
    assert "audit" in all_boxes(page)
    assert mebibytes(page.boxes()[0][1]) == pytest.approx(int(run.stdout) * 100_000 / MIB, rel=0.1)
    page.go_back()
    page.wait_for_selector("#focus", state="detached")
    assert page.state == {}


def test_a_click_on_a_row_lights_that_row_and_no_namesake(page, record, tmp_path):
    for path, size in ("db.py", 3), ("mongodb.py", 20), ("a/utils.py", 5), ("b/utils.py", 7):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(f"kept = bytearray({size} << 20)\n")
    code = """
        import db, mongodb, a.utils, b.utils, re
        def worker(): return bytearray(9 << 20)
        def open_worker(): return bytearray(30 << 20)
        kept = worker(), open_worker()
    """
    page.open(browser.write_page(record(code=code, level="exact")))
    for by, title, size in (
        ("function", "worker", 9),
        ("line", "db.py:1", 3),
        ("line", "a/utils.py:1", 5),
        ("package", "re", 0),
    ):
        page.go(tab="table", by=by)
        page.click(f"#table button:has(b:text-is('{title}'))")
        assert page.text("#focus").startswith(title)
        assert page.text("#matched") == f"{size}.00 MiB" if size else "KiB" in page.text("#matched")
    page.go(search="db.py:1")
    assert page.text("#matched").startswith("3.00 MiB matches")


def test_it_leads_as_the_summary_does_and_has_its_words(page, record):
    code = """
        import time
        zeros = bytes(200 << 20)
        used = b"x" * (30 << 20)
        time.sleep(1.7)
    """
    run = record(code=code)
    page.open(browser.write_page(run))
    summary = run.summary()
    assert (page.text("#top-lines .where b >> nth=0"), summary["lead"]["line"]) == ("app.py:3", 3)
    assert page.locator("#remarks span").all_text_contents() == summary["notes"] != []
    assert page.text("#leaks h2 span") in output_of(HEAPTIDE, "leaks", run.path)


def test_growth_that_is_spread_over_many_lines_is_said(page, record):
    lines = "".join(f"    if step % 100 == {number}: kept.append(bytearray(200_000))\n" for number in range(100))
    run = record(code=f"import time\nkept = []\nfor step in range(200):\n{lines}    time.sleep(0.012)\n", level="exact")
    page.open(browser.write_page(run))
    assert re.search(r"grows by [\d.]+ .iB/min.* spread over many lines", page.text("#leaks"))


def test_an_attached_run_says_so(page, tmp_path):
    code = """if True:
        kept = b"x" * (40 << 20)
        print("ready", flush=True)
        order, more = input(), bytearray(9 << 20)
        print(order, flush=True)
        input()
    """
    with target_of(sys.executable, "-c", code) as target:
        run = record_order(target, tmp_path, "grow")
    page.open(browser.write_page(run))
    assert re.search(r"attached, when it held 4\d.\d MiB already", page.text("#ending"))


def test_killed_workers_are_on_the_first_screen_and_each_has_its_own_peak(page, record):
    code = """
        import os, time
        for number in range(36):
            if not os.fork():
                kept = bytearray((2 + number) << 20)
                os.kill(os.getpid(), 9) if number in (3, 7) else os._exit(0)
            os.wait()
    """
    run = record(code=code)
    page.open(browser.write_page(run))
    assert page.text("#killings") == "2 child processes were killed by SIGKILL"
    page.click("#killings")
    killed = {str(p["pid"]): p["peak_bytes"] for p in run.summary()["processes"] if p["signal"] == signal.SIGKILL}
    assert {row["title"]: row["own-peak"] for row in page.rows()[:2]} == killed
    assert page.texts("#table td[data-column=ending]")[:3] == ["SIGKILL", "SIGKILL", "exit 0"]


def test_a_templates_line_counts_once_and_its_instances_differ(page, record, compiled):
    page.open(
        browser.write_page(record(compiled("instances.cpp", "-O2", compiler="clang++"), level="exact", native=True)),
        tab="source",
    )
    line = max(page.rows(".listing"), key=lambda row: row["peak"])
    assert (line["peak"], line["total"]) == (60 * MIB, 60 * MIB)
    page.click("#tab-table")
    assert len({row["name"] for row in page.rows()[:3]}) == 3


def test_a_new_line_that_reads_like_its_neighbours_is_the_one_that_grew(page, record):
    code = "kept, sizes = [], iter({})\ndef load():\n" + "{}" + "load()\n"
    line = "    kept.append(bytearray(next(sizes) << 20))\n"
    old = record(
        code=code.format([10, 20], line * 2).replace("load()\n", "load(); gone = 0\nlost = bytearray(2 << 20)\n"),
        level="exact",
    )
    new = record(code=code.format([10, 5, 20], line * 3), level="exact")
    page.open(browser.write_page(new, "--base", old.path))
    assert [text.split(" MiB")[0] for text in page.texts("#top-lines .owner")[:2]] == ["+5.00", "\N{MINUS SIGN}2.00"]
    (loads,) = (row for row in page.boxes() if "load" in row)
    assert [text for text in loads if re.fullmatch(r"\W.* MiB", text)] == ["+5.00 MiB"]
    page.go(search="lost", widths="base")
    assert page.text("#matched").startswith("2.00 MiB matches")
    page.go(tab="source")
    assert page.text(".listing .gone code") == "lost = bytearray(2 << 20)"


def test_a_function_that_moves_between_packages_is_as_in_diff(page, record, tmp_path):
    runs = []
    for package in "first", "second":
        folder = tmp_path / "site-packages" / package
        folder.mkdir(parents=True)
        (folder / "tools.py").write_text("def load():\n    return bytearray(8 << 20)\n")
        code = f"from {package}.tools import load\nkept = load()"
        runs.append(record(code=code, level="exact", env={"PYTHONPATH": folder.parent}))
    page.open(browser.write_page(runs[1], "--base", runs[0].path), tab="table", by="package")
    changes = {row["title"]: row["change"] for row in page.rows()[:2]}
    assert changes == {"first": about(-8 * MIB), "second": about(8 * MIB)}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return browser.record_job(tmp_path_factory, "--exact")


@pytest.mark.parametrize("width", [1024, 760, 400])
def test_names_can_be_read_and_figures_reached_at_any_width(page, job, tmp_path, width):
    (tmp_path / "base.heaptide").write_bytes(job.path.read_bytes())
    page.set_viewport_size({"width": width, "height": 900})
    page.open(browser.write_page(job, "--base", tmp_path / "base.heaptide"), tab="table", sort="peak")
    name = page.locator("#table .name b").first
    last = page.locator("#table td[data-column=cpu]").first
    last.scroll_into_view_if_needed()
    for cell in name, last:
        box = cell.bounding_box()
        assert (
            page.evaluate(
                "([x, y]) => document.elementFromPoint(x, y).textContent", [box["x"] + box["width"] - 4, box["y"] + 8]
            )
            == cell.text_content()
        )
    page.click("#tab-source")
    assert page.locator(".listing td.code").first.bounding_box()["width"] > 250


def test_what_a_selection_lacks_has_no_figure(page, job):
    page.open(browser.write_page(job), tab="table", by="allocator")
    assert "cpu" not in page.rows()[0]
    page.click("#view-cpu")
    assert not page.is_visible("#by-allocator")
    assert page.text("#table th >> nth=0") == "Line"
    page.go(at="500")
    assert "after the end of the capture" in page.text("#empty")
    assert not page.is_visible("#figures")
    page.go(at="0.001", pid=job.summary()["processes"][1]["pid"])
    assert "ran only from" in page.text("#empty")
    page.click("#whole-run")
    assert page.text("#figure-peak b") == "12.0 MiB"


def test_a_thread_that_had_no_part_in_the_peak_shows_what_it_held(page, record):
    code = """
        import threading, time
        len(bytearray(90 << 20))
        threading.Thread(target=lambda: (bytearray(58 << 20), time.sleep(0.3)), name="late").start()
    """
    page.open(browser.write_page(record(code=code)), thread="late")
    assert page.texts("#figures dt")[:2] == ["Its part of the peak", "The most that it held"]
    assert page.text("#figure-height b") in ("58.0 MiB", "58.1 MiB")


def test_a_static_program_is_not_said_to_have_allocated_nothing(page, record, compiled):
    page.open(browser.write_page(record(compiled("shows_environment.c", "-static"), status=3)))
    assert "static" in page.text("#remarks")
    assert "allocated nothing" not in page.text("#empty")


def test_search_finds_paths_and_packages_and_says_what_is_wrong(page, job):
    page.open(browser.write_page(job))
    for search in "tests/programs/staged_job.py:13", "MIB) ":
        page.fill("#search", search)
        assert "MiB matches" in page.text("#matched")
    page.fill("#search", "/(/")
    assert page.text("#matched").startswith("Not a regular expression: unterminated")
    page.go(tab="table", by="function", frames="all", search="encodings")
    assert page.rows()


def test_narrow_boxes_open_together_and_the_keyboard_keeps_its_place(page, record):
    lines = "".join(f"def f{number}(): kept.append(bytearray(20_000))\nf{number}()\n" for number in range(500))
    page.open(browser.write_page(record(code=f"kept = [bytearray(30 << 20)]\n{lines}", level="exact")), frames="mine")
    lot = {"x": page.locator("#flame").bounding_box()["width"] * 0.85, "y": 33}
    page.hover("#flame", position=lot)
    count = re.fullmatch(r"([\d,]+) narrow boxes", page.text("#tooltip h3"))[1]
    assert int(count.replace(",", "")) >= 500
    plain = page.colour_at(lot)
    page.fill("#search", "f499")
    assert page.colour_at(lot) != plain
    page.click("#flame", position=lot)
    assert page.boxes()[1][0] == f"{count} narrow boxes"

    page.go(frames="mine")
    page.focus("#flame")
    for key in "ArrowDown", "Enter":
        page.keyboard.press(key)
    assert page.is_visible("#flame-cursor")
    assert "30.0 MiB" in page.text("#tooltip")
    page.go(tab="table")
    page.focus("#more-rows")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.closest('tr').sectionRowIndex") == 30


def test_zooming_in_a_deep_stack_keeps_the_box_in_sight(page, record):
    page.set_viewport_size({"width": 1300, "height": 600})
    page.open(
        browser.write_page(
            record(code="def down(n): return down(n - 1) if n else bytearray(50 << 20)\nkept = down(400)")
        )
    )
    page.click("#flame", position={"x": 50, "y": 80 * browser.ROW_HEIGHT})
    assert 0 < page.locator("#flame").bounding_box()["y"] < 400


HOLDERS = """
    class Session:
        def __init__(self):
            self.body = render(3 << 20)
            self.draft = render(1 << 20)

    def render(size):
        return bytearray(size)

    SESSIONS = [Session() for _ in range(10)]
    TABLE = render(12 << 20)
"""


def test_holders_open_and_are_linked_both_ways_with_the_flame_graph(page, record):
    run = record(code=HOLDERS, objects=True)
    page.open(browser.write_page(run))
    assert "held by SESSIONS[*]" in page.text("#top-lines .owner >> nth=0")
    page.click("#tab-holders")
    expected = json.loads(output_of(HEAPTIDE, "objects", run.path, "--json"))["holders"][:2]
    for index, holder in enumerate(expected):
        assert page.text(f"#holder-{index} code") == holder["path"]
        assert int(page.get_attribute(f"#holder-{index}", "data-value")) == holder["bytes"]
    assert page.texts("#holders li li .holder code") == ["SESSIONS[*].body", "SESSIONS[*].draft"]
    assert "bytearray" in page.text(".types")
    assert "app.py:7 render" in page.text(".lines")
    page.click("[id='holder-0.1']")
    page.click("[id='stacks-0.1']")
    assert page.boxes()[0] == ["All", "10.0 MiB"]
    assert "app.py:4" in all_boxes(page)
    page.go()
    page.click("#flame", position=page.place_of("app.py:10"))
    page.click("#held-by .link")
    assert page.evaluate("document.activeElement.textContent").startswith("12.0 MiB")
    assert page.get_attribute("#holder-1", "aria-expanded") == "true"


def test_tags_and_tasks_are_groupings_and_filters(page, record):
    code = """
        import asyncio, heaptide

        async def load(route, size):
            with heaptide.tag(route=route):
                kept.append(bytearray(size << 20))

        async def orders():
            await load("/orders", 20)

        async def users():
            await load("/users", 9)
            await load("/orders", 3)

        async def main():
            await asyncio.gather(orders(), users())

        kept = []
        asyncio.run(main())
    """
    page.open(
        browser.write_page(record(code=code, level="exact", env={"PYTHONPATH": support.ROOT / "python"})), tab="table"
    )
    page.click("[id='by-tag:route']")
    page.click("#table button:has-text('route=/orders')")
    assert page.rows()[0]["peak"] == about(23 * MIB)
    page.click("#by-task")
    page.click("#table button:has-text('users')")
    assert page.rows()[0]["peak"] == about(3 * MIB)
    page.select_option("#tag-route", "")
    assert page.rows()[0]["peak"] == about(12 * MIB)


def test_stages_savings_and_copies_are_shown(page, record):
    code = """
        import time

        def read():
            block = b"x" * (90 << 20)
            time.sleep(0.4)

        def final():
            block = b"x" * (70 << 20)
            time.sleep(0.4)

        read()
        final()
    """
    page.open(browser.write_page(record(code=code)))
    assert re.search(r"removing it would save only (19|20).\d MiB", page.text("#top-lines .owner >> nth=0"))
    assert [text.split()[0] for text in page.locator("#timeline text.stage").all_text_contents()] == ["read", "final"]
    code = """
        import mmap, os, time
        table, file = bytearray(40 << 20), os.memfd_create("shared")
        os.ftruncate(file, 30 << 20)
        shared = mmap.mmap(file, 30 << 20)
        shared.write(b"x" * (30 << 20))
        if not os.fork():
            for start in range(0, len(table), 4096):
                table[start] = 1
            time.sleep(1.5)
            os._exit(0)
        os.wait()
    """
    page.open(browser.write_page(record(code=code)), view="resident")
    assert "copied by 1 worker" in page.text("#top-lines")
    assert re.search(r"30.0 MiB \d+% app.py:4", page.text("#top-lines"))
    assert re.search(r"pages copied on write (39|40).\d MiB.* shared memory (29|30).\d MiB", page.text("#resident"))
