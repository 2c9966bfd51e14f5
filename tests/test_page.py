"""The report page, as someone with a mouse and a keyboard uses it."""

import re
import sys

import pytest

import browser
import support
from support import MIB

tab, page = browser.tab, browser.page


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return browser.record_job(tmp_path_factory, "--exact", "--native")


@pytest.fixture
def job_page(page, job):
    return page.open(browser.write_page(job))


def test_the_first_screen_is_the_answer(job_page):
    page = job_page
    page.set_viewport_size({"width": 1280, "height": 720})
    assert re.fullmatch(r"Finished in [\d.]+ m?s ?2 processes ?every block counted", page.text("#ending"))
    first = page.text("#top-lines .owner >> nth=0")
    assert re.fullmatch(r"24.0 MiB \d\d% staged_job.py:13 load return bytearray\(24 \* MIB\)", first)
    assert "in json loads" in page.text("#top-lines")
    assert "live heap" in page.text("#resident")
    for part in "#figures", "#top-lines", "#leaks", "#resident":
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] <= 720


def test_a_killed_run_says_so_with_its_warnings(page, record):
    code = "import os; kept = bytearray(30 << 20); os.kill(os.getpid(), 9)"
    run = record(code=code, status=-9, level="exact", max_ledger="1MiB")
    page.open(browser.write_page(run))
    assert page.text("#ending .failed").startswith("Was killed by SIGKILL after")
    summary = run.summary()
    assert summary["warnings"]
    assert page.locator("#remarks span").all_text_contents() == summary["warnings"] + summary["notes"]


def test_a_leak_is_named_and_leads_to_its_stacks(page, record):
    run = record(
        level="exact",
        code="""
            import time
            table, log = bytearray(20 << 20), []
            def audit():
                log.append(bytes(20_000))
            end = time.monotonic() + 3
            while time.monotonic() < end:
                audit()
                time.sleep(0.01)
        """,
    )
    page.open(browser.write_page(run))
    (leak,) = page.texts("#leaks .leak")
    assert re.fullmatch(r"app.py:4 audit log.append\(bytes\(20_000\)\) \+[\d.]+ MiB/min [\d.]+ .iB", leak)
    page.click("#leaks .leak")
    assert set(page.state) == {"at", "focus"}
    shown, unit = page.boxes()[0][1].split()
    owned = run.owned("audit", at=page.state["at"])
    assert float(shown) * {"KiB": support.KIB, "MiB": MIB}[unit] == pytest.approx(owned, 0.01)


def test_the_timeline_has_axes_layers_and_the_peak(job_page, job):
    page = job_page
    labels = page.locator("#timeline text").all_text_contents()
    assert {"0", "20 MiB", "40 MiB", "CPU"} <= set(labels)
    assert any(re.fullmatch(r"[\d.]+ m?s", label) for label in labels)
    assert {"staged_job.py:13 load", "staged_job.py:25 child", "resident"} <= set(page.texts("#timeline-legend li"))
    page.select_option("#stack", "process")
    pids = {str(process["pid"]) for process in job.summary()["processes"]}
    assert pids <= {text.split()[0] for text in page.texts("#timeline-legend li")}
    page.select_option("#stack", "line")
    page.click("#view-cpu")
    assert "staged_job.py:35 work" in page.texts("#timeline-legend li")


def test_everything_follows_a_click_or_a_drag_and_back_undoes_it(job_page, job):
    page = job_page
    peak = page.text("#figure-peak b")
    timeline = job.timeline()
    heaps = [point["heap_bytes"] for point in timeline]
    dropped = next(point for point in timeline[heaps.index(max(heaps)) :] if point["heap_bytes"] < 20 * MIB)
    late = dropped["time_s"] / job.summary()["duration_s"] + 0.01
    page.mouse.move(*page.on_timeline(late))
    heap = re.search(r"Heap ([\d.]+ .iB)", page.text("#tooltip"))[1]
    page.mouse.click(*page.on_timeline(late))
    assert set(page.state) == {"at"}
    assert f"{heap} live at" in page.text("#top-lines h2")
    assert "staged_job.py:13" not in page.text("#top-lines")
    assert page.boxes()[0] == ["All", heap]

    page.drag(1, late)
    assert set(page.state) == {"from", "to"}
    assert page.text("#figure-peak b") != peak
    page.click("#view-allocated")
    assert "load" not in page.text("#top-lines")
    before = page.locator("#timeline .x").all_text_contents()
    page.click("#magnify")
    assert "0" in before
    assert "0" not in page.locator("#timeline .x").all_text_contents()
    page.click("#time")
    assert page.state == {"view": "allocated"}
    page.go_back()
    page.wait_for_selector("#time")
    assert set(page.state) == {"view", "from", "to", "magnify"}


def test_boxes_have_sizes_source_and_colours_and_zoom(job_page):
    page = job_page
    assert any(
        row[:4] == ["load", "24.0 MiB", "staged_job.py:13", "return bytearray(24 * MIB)"] for row in page.boxes()
    )
    page.hover("#flame", position=page.place_of("load"))
    assert re.search(r"staged_job.py:13 return bytearray.* Total 24.0 MiB · \d+% Blocks \d", page.text("#tooltip"))

    page.go(view="cpu")
    page.click("#flame", position=page.place_of("work"))
    assert "zoom" in page.state
    page.click("#unzoom")
    assert page.state == {"view": "cpu"}

    page.go(thread="filler")
    page.click("#flame", position=page.place_of("buffer_in_thread"))
    zoomed = page.boxes()
    page.reload()
    page.drawn()
    assert page.boxes() == zoomed


def test_own_code_libraries_and_native_code_differ_in_colour(page, record):
    code = "import gzip\ndef pack(): return gzip.GzipFile('/dev/null', 'w')\nkept = [pack() for _ in range(200)]"
    page.open(browser.write_page(record(code=code)))
    legend = page.texts("#flame-tools li")
    assert legend[:3] == ["your code", "libraries", "native code"]
    own, library, native = (page.colour_of(name) for name in ("pack", "GzipFile.__init__", "deflateInit2_"))
    assert [colour.index(max(colour)) for colour in (own, native, library)] == [0, 1, 2]


def test_search_inversion_and_frames(job_page, job):
    page = job_page
    page.fill("#search", "BUFFER_IN")
    assert page.text("#matched").startswith(f"{job.owned('buffer_in_thread') / MIB:.2f} MiB matches")
    page.fill("#search", "/^(load|child)$/")
    assert page.text("#matched").startswith("36.0 MiB matches")
    page.fill("#search", "staged_job.py:1")
    assert page.text("#matched") == "Nothing matches"
    page.fill("#search", "")

    page.click("#invert")
    assert [row[0] for row in page.boxes()[:3]] == ["All", "load", "main"]
    depths = {}
    for frames in "mine", "all", "useful":
        page.click(f"#frames-{frames}")
        depths[frames] = page.locator("#flame").bounding_box()["height"]
    assert depths["mine"] < depths["useful"] < depths["all"]


def test_a_process_and_a_thread_can_be_chosen(job_page, job):
    page, child = job_page, str(job.summary()["processes"][1]["pid"])
    page.select_option("#thread", "filler")
    assert page.texts("#top-lines .where")[0].startswith("staged_job.py:21 buffer_in_thread")
    page.select_option("#process", child)
    assert page.state == {"pid": child}
    assert page.text("#figure-peak b") == "12.0 MiB"
    page.go(tab="table", by="process")
    page.click(f"#table button:has-text('{child}')")
    assert page.state["pid"] == child


def test_the_table_sorts_and_filters(job_page):
    page = job_page
    page.click("#tab-table")
    assert page.rows()[0]["title"] == "staged_job.py:13"
    page.click("#sort-allocated")
    falling = [row["allocated"] for row in page.rows()]
    assert page.rows()[0]["title"] == "staged_job.py:35"
    assert falling == sorted(falling, reverse=True)
    page.click("#sort-allocated")
    rising = [row["allocated"] for row in page.rows()]
    assert rising == sorted(rising)
    page.click("#more-rows")
    assert len(page.rows()) > len(rising)
    page.click("#by-function")
    page.fill("#search", "staged_job")
    page.click("#sort-name")
    rows = {row["title"]: row for row in page.rows()}
    assert list(rows) == sorted(rows)
    assert rows["main"]["peak"] < MIB
    assert rows["main"]["total"] > 36 * MIB


def test_source_lines_have_memory_and_time_beside_them(job_page):
    page = job_page
    page.click("#tab-source")
    lines = {row["title"]: row for row in page.rows(".listing")}
    assert lines["return bytearray(24 * MIB)"]["peak"] == support.about(24 * MIB)
    assert lines['hashlib.sha256(block + b"salt").digest()']["cpu"] > 50e6
    assert lines["time.sleep(0.2)"]["wall"] > 100e6
    assert "waiting" in page.get_attribute("[data-line='26'] [data-column=wall]", "title")
    assert page.is_visible("[data-line='13'] .sparkline")
    numbers = [int(text) for text in page.texts(".listing:first-child td.number")]
    assert numbers == sorted(numbers)


def test_the_keyboard_is_enough(job_page):
    page, press = job_page, job_page.keyboard.press
    for key in "3tfd":
        press(key)
    assert page.state == {"view": "allocated", "tab": "table", "frames": "all", "theme": "dark"}
    press("/")
    page.keyboard.type("load 1")
    assert (page.state["search"], page.state["view"]) == ("load 1", "allocated")
    press("Escape")
    press("Escape")
    press("?")
    assert page.is_visible("#help")
    press("Escape")

    page.go()
    page.focus("#frames-all")
    press("Enter")
    assert page.evaluate("document.activeElement.id") == "frames-all"
    page.go()
    page.focus("#stack")
    press("Tab")
    press("Home")
    first = float(page.state["at"])
    press("ArrowRight")
    second = float(page.state["at"])
    press("Shift+End")
    assert first < second == float(page.state["from"]) < float(page.state["to"])
    press("Escape")
    assert page.state == {}

    page.focus("#flame")
    for key in "ArrowDown", "ArrowDown", "ArrowDown":
        press(key)
    assert page.text("#tooltip h3") == "load"
    press("Enter")
    assert page.state["zoom"].count(".") == 2
    press("Backspace")
    assert page.state["zoom"].count(".") == 1


def test_it_is_light_or_dark_as_the_system_is_and_fits_a_phone(job_page):
    page = job_page
    light = page.colour_of("load")
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("html[data-theme=dark]")
    dark = page.colour_of("load")
    page.click("#switch-theme")
    page.emulate_media(color_scheme="light")
    assert sum(dark) < sum(light)
    assert (page.state, page.colour_of("load")) == ({"theme": "light"}, light)

    page.set_viewport_size({"width": 360, "height": 700})
    support.wait_until(lambda: page.eval_on_selector("#flame", "canvas => canvas.width") < 360)
    for panel in "table", "source", "sizes", "flame":
        page.click(f"#tab-{panel}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_options_set_the_first_state_which_the_fragment_overrides(page, job):
    path = browser.write_page(job, view="allocated", thread="filler", frames="mine", by="function", to="10min")
    page.open(path)
    assert page.texts("#controls [aria-pressed=true]") == ["Allocated", "Mine"]
    assert page.rows()[0]["title"] == "buffer_in_thread"
    page.click("#time")
    page.select_option("#thread", "")
    assert page.state == {"from": "", "to": "", "thread": ""}
    page.open(path, **page.state)
    assert page.rows()[0]["title"] == "work"
    assert not page.is_visible("#time")


def test_nonsense_in_the_fragment_is_ignored(job_page):
    page = job_page
    usual = page.boxes()
    page.go(view="constructor", pid="x", thread="<b>", at="-1", to="NaN", zoom="9e9.x", tab="__proto__", sort="?")
    assert page.boxes() == usual
    for times in {"at": "1e30"}, {"at": "0"}, {"from": "9", "to": "1"}, {"from": "1e9", "magnify": 1}, {"to": "0"}:
        page.go(**times)
        assert "NaN" not in page.inner_html("#page")


def test_names_and_source_are_text(page, record, tmp_path):
    markup = "</script><img src=x onerror=console.log(1)>&amp;"
    name = f"<b>\u202e\x1b{markup.replace('/', '')}.py"
    (tmp_path / name).write_text(
        "import threading\n"
        f"def hold(): kept.append(bytearray(9 << 20))  # {markup}\n"
        f"hold.__code__ = hold.__code__.replace(co_name={markup!r})\n"
        "if hasattr(hold.__code__, 'co_qualname'):\n"
        f"    hold.__code__ = hold.__code__.replace(co_qualname={markup!r})\n"
        "kept = []\n"
        "threading.Thread(target=hold, name='<i>__proto__').start()\n"
    )
    page.open(browser.write_page(record(sys.executable, name, markup)))
    assert markup in page.text("#command")
    assert page.text("#top-lines .where >> nth=0").endswith(f".py:2 {markup}")
    assert page.text("#top-lines code >> nth=0").endswith(markup)
    page.hover("#flame", position=page.place_of(markup))
    assert "<b>\\u202e\\x1b" in page.text("#tooltip")
    page.select_option("#thread", "<i>__proto__")
    for panel in "table", "source":
        page.click(f"#tab-{panel}")
        assert markup in page.text(f"#{panel}-panel")
    assert page.locator("img, i").count() == 0
    assert not {"\u202e", "\x1b"} & set(page.text_content("#page"))


def test_a_base_colours_growth_and_shrinkage_across_moved_lines(page, record):
    code = """
        def grows(): return bytearray({} << 20)
        def shrinks(): return bytearray({} << 20)
        def same(): return [bytes(500) for _ in range(20_000)]
        def gone(): return bytearray({} << 20)
        kept = grows(), shrinks(), same(), gone()
    """
    old = record(code=code.format(4, 30, 12))
    new = record(code="\n        # A new first line." + code.format(24, 15, 0), seed=2)
    page.open(browser.write_page(new, "--base", old.path))
    changes = [text.split(" def ")[0] for text in page.texts("#top-lines .owner")]
    assert changes[:2] == [
        "+20.0 MiB 4.00 MiB → 24.0 MiB app.py:2 grows",
        "\N{MINUS SIGN}15.0 MiB 30.0 MiB → 15.0 MiB app.py:3 shrinks",
    ]
    assert re.fullmatch(r"\N{MINUS SIGN}1[12].\d MiB 12.0 MiB → .* app.py:\d gone", changes[2])
    assert "same" not in page.text("#top-lines")
    assert "within sampling noise" in page.text("#top-rest")
    (red, _, blue), (less_red, _, more_blue) = page.colour_of("grows"), page.colour_of("shrinks")
    assert red - blue > 50 < more_blue - less_red
    assert max(page.colour_of("same")) - min(page.colour_of("same")) < 15
    assert not any("gone" in row for row in page.boxes())
    page.click("#widths-base")
    assert any("gone" in row for row in page.boxes())
    page.click("#tab-table")
    assert [row["change"] for row in page.rows()[:2]] == [support.about(size * MIB, MIB / 4) for size in (20, -15)]
    page.mouse.click(*page.on_timeline(0.5))
    assert "Only whole runs are compared" in page.text("#controls")
    assert not page.is_visible("#sort-change")


def test_time_alone(page, record):
    run = record(code="import time\nwhile time.process_time() < 0.3: sum(range(500_000))", no_memory=True)
    page.open(browser.write_page(run))
    assert page.texts("#figures dt") == ["Peak resident", "CPU time"]
    assert page.texts("#top-lines .where")[0].startswith("app.py:2")
    page.keyboard.press("1")
    assert page.state == {}
    assert "--no-memory" in page.get_attribute("#view-peak", "title")


def test_an_empty_capture_and_one_that_was_cut_short(page, record, job, tmp_path):
    page.open(browser.write_page(record("true", sample_bytes="1GiB")))
    assert page.is_visible("#empty")
    for key in "/3tfi":
        page.keyboard.press(key)
    whole, cut = job.path.read_bytes(), support.Capture(tmp_path / "cut.heaptide")
    for length in len(whole) // 2, -1:
        cut.path.write_bytes(whole[:length])
        page.open(browser.write_page(cut))
        assert "the capture is incomplete" in page.text("#remarks")


def test_very_deep_stacks_are_reached_by_zooming(page, record):
    code = (
        "def down(n): return down(n - 1) if n else bottom()\ndef bottom(): return bytearray(50 << 20)\nkept = down(150)"
    )
    page.open(browser.write_page(record(code=code)))
    assert "go deeper" in page.text("#flame-remarks")
    page.click("#flame", position={"x": 50, "y": page.locator("#flame").bounding_box()["height"] - 10})
    assert page.boxes()[-1][0] == "bottom"
    assert "callers below the root" in page.text("#flame-remarks")
