"""Whatever is selected on the page, its figures are those of `heaptide summary --json`."""

import collections
import json
import os
import random
import sys

import pytest

import browser
import capture_file
import support
from support import MIB

VIEWS = ["peak", "end", "allocated", "temporary", "resident", "cpu", "wall"]

tab, page = browser.tab, browser.page


@pytest.fixture(scope="module", params=["sample", "count"])
def job(request, tmp_path_factory):
    return browser.record_job(tmp_path_factory, "--level", request.param)


def title_of(row, by):
    kind = by.partition(":")[0]
    if kind in ("package", "thread", "allocator", "tag"):
        return row[kind] or f"[no {kind}]"
    return str(row["pid"]) if by == "process" else None


def assert_agrees(page, capture, *, by="line", tag=None, **select):
    """The table's first rows, which are in falling order on both sides."""
    __tracebackhide__ = True
    page.go(tab="table", by=by, tags=tag or "", **select)
    view = select.get("view", "peak")
    summary = capture.summary(by=by, tag=tag, top=200, **{"view": view} | select)
    expected = sorted((row for row in summary["top"] if row["bytes"]), key=lambda row: -row["bytes"])
    shown = [row for row in page.rows() if row[view]]
    asked = by, tag, select
    assert [row[view] for row in shown] == [row["bytes"] for row in expected[:30]], asked
    for mine, theirs in zip(shown, expected, strict=False):
        if sum(row["bytes"] == theirs["bytes"] for row in expected) == 1:
            assert mine["count"] == theirs["count"], asked
            assert title_of(theirs, by) in (None, mine["title"]), asked
            if by == "line" and theirs["line"]:
                assert mine["title"].endswith(f"{os.path.basename(theirs['file'])}:{theirs['line']}"), asked
    return summary


def test_every_view_grouping_and_choice_of_frames(page, job):
    page.open(browser.write_page(job))
    for view in VIEWS:
        assert_agrees(page, job, view=view)
    for by in "function", "file", "package", "thread", "process", "allocator":
        assert_agrees(page, job, by=by, view="allocated")
    for frames in "mine", "all":
        assert_agrees(page, job, frames=frames)
        assert_agrees(page, job, frames=frames, by="package")


def test_a_process_has_its_own_peak_and_end_and_a_thread_its_own_share(page, job):
    page.open(browser.write_page(job))
    parent, child = (process["pid"] for process in job.summary()["processes"])
    for view in "peak", "end", "allocated", "resident":
        assert_agrees(page, job, view=view, pid=child)
        assert_agrees(page, job, view=view, thread="filler")
    assert_agrees(page, job, pid=parent, thread="filler")


@pytest.fixture(scope="module", params=support.LEVELS)
def shops(request, tmp_path_factory):
    """Two runs of a program with workers, threads, tasks and tags, in which sizes differ and lines have moved."""
    captures = []
    for seed in 1, 2:
        folder = tmp_path_factory.mktemp("shop")
        source = (support.PROGRAMS / "random_shop.py").read_text()
        (folder / "shop.py").write_text(source.replace("\ndef ", "\n" * seed + "def "))
        options = "--wall", f"--level={request.param}", f"--seed={seed}", "-o", "shop.heaptide"
        package = {"PYTHONPATH": support.ROOT / "python"}
        support.output_of(support.HEAPTIDE, "run", *options, sys.executable, "shop.py", seed, cwd=folder, env=package)
        captures.append(support.Capture(folder / "shop.heaptide"))
    return captures


GROUPINGS = ["line", "function", "file", "package", "thread", "process", "task", "tag:route"]
FRAMES = ["useful", "mine", "all"]


def random_selection(chance, capture):
    """Its times lie within the life of its process, and fall anywhere between the ticks."""
    tables, view = capture_file.read(capture.path), chance.choice(VIEWS)
    select = {"view": view, "by": chance.choice(GROUPINGS), "frames": chance.choice(FRAMES)}
    start_ns, end_ns = 0, tables["runs"][1]["duration_ns"]
    if chance.random() < 0.3:
        process = chance.choice(tables["processes"][1:])
        select["pid"], start_ns, end_ns = process["pid"], process["start_ns"], process["end_ns"]
    elif chance.random() < 0.3:
        select["thread"] = chance.choice(["MainThread", "filler"])
    if chance.random() < 0.25:
        select["tag"] = chance.choice(["route=/orders", "route=/users"])
    first, second = (f"{ns / 1e9:.6f}" for ns in sorted(chance.uniform(start_ns, end_ns) for _ in range(2)))
    moment = {"at": second} if view in ("peak", "end", "resident") else {"to": second}
    return select | chance.choice([{}, moment, moment, {"from": first, "to": second}, {"from": first}])


def test_random_selections_have_the_summarys_figures(page, shops):
    for seed, capture in enumerate(shops):
        chance = random.Random(seed)
        page.open(browser.write_page(capture, view="peak"))
        for _ in range(25):
            select = random_selection(chance, capture)
            summary = assert_agrees(page, capture, **select)
            for view in [] if "at" in select else ["peak", "end", "allocated"]:
                total, error = summary[f"{view}_bytes"], summary[f"{view}_bytes_error"]
                figure = page.locator(f"#figure-{view}")
                assert int(figure.get_attribute("data-value")) == total, select
                assert float(figure.get_attribute("data-error")) == pytest.approx(error, rel=0.05, abs=1), select


def test_random_comparisons_have_the_figures_of_diff(page, shops):
    (old, new), chance = shops, random.Random(1)
    page.open(browser.write_page(new, "--base", old.path))
    for _ in range(15):
        by = chance.choice([by for by in GROUPINGS if by != "process"])
        select = {"view": chance.choice(VIEWS), "by": by, "frames": chance.choice(FRAMES)}
        page.go(tab="table", **select)
        options = support.as_options(select | {"top": 10_000})
        diff = json.loads(support.output_of(support.HEAPTIDE, "diff", old.path, new.path, "--json", *options))
        expected = sorted((row["change_bytes"] for row in diff["rows"] if row["change_bytes"]), key=abs, reverse=True)
        shown = [row["change"] for row in page.rows() if row["change"]]
        assert list(map(abs, shown)) == list(map(abs, expected[:30])), select
        assert collections.Counter(shown) <= collections.Counter(expected), select


def test_the_time_that_a_click_shows_gives_the_summary_the_same_figures(page, job):
    page.open(browser.write_page(job), tab="table")
    for step in range(21):
        page.mouse.click(*page.on_timeline(step / 20))
        shown = page.text("#time span >> nth=0").removeprefix("At ")
        assert sum(row["peak"] for row in page.rows()[:3]) == sum(r["bytes"] for r in job.summary(at=shown)["top"][:3])
    for start, end in (0, 0.4), (0.3, 0.7), (0.5, 1):
        page.drag(start, end)
        shown = dict(zip(("from", "to"), page.text("#time span >> nth=0").split(" to "), strict=True))
        for view in "peak", "end", "allocated":
            assert int(page.get_attribute(f"#figure-{view}", "data-value")) == job.summary(**shown)[f"{view}_bytes"]


def test_the_headline_is_written_as_the_summary_writes_it(page, job):
    page.open(browser.write_page(job))
    text = " ".join(job.text().split())
    peak, when = page.texts("#figure-peak dd")
    assert f"peak heap {peak.replace('±', ' ±')} {when}" in text
    assert f"resident {page.text('#figure-resident b')}" in text
    assert f"at the end {page.text('#figure-end b')}" in text
    assert f"allocated {page.text('#figure-allocated b')}" in text
    assert page.text("#figure-allocated .remark") in text
    assert page.text("#ending strong").lower() in text
    assert page.text_content("#timeline text.peak") == f"Peak {peak.split('±')[0]} {when}"


def test_resident_memory_and_sizes(page, job):
    page.open(browser.write_page(job), tab="sizes")
    summary = job.summary()
    shown = [(row["count"], row["bytes"]) for row in page.rows("#sizes") if row["count"] or row["bytes"]]
    assert shown == [(row["count"], row["bytes"]) for row in summary["sizes"]]
    heap = summary["resident_at_peak"]["parts"]["live_heap"]
    assert f"live heap {heap / MIB:.1f} MiB" in page.text("#resident")


@pytest.mark.parametrize("path", sorted((support.ROOT / "tests" / "captures").glob("*.heaptide")), ids=lambda p: p.stem)
def test_released_captures_open(page, path, tmp_path):
    capture = support.Capture(tmp_path / path.name)
    capture.path.write_bytes(path.read_bytes())
    page.open(browser.write_page(capture))
    assert_agrees(page, capture)
    for panel in "flame", "source", "sizes":
        page.click(f"#tab-{panel}")
        assert page.is_visible(f"#{panel}-panel")
    lacks_details = not capture_file.read(path)["runs"][1]["has_details"]
    assert ("older versions" in page.get_attribute("#view-temporary", "title")) == lacks_details


def test_what_is_folded_is_shown_as_folded_and_the_rest_keeps_its_figures(page, record):
    """Far more lines and stacks than a page keeps."""
    run = record(
        level="exact",
        code="""
            kept = []
            for file in range(60):
                lines = [f"def f{n}(): return bytes({100 + n})\\nkept.append(f{n}())" for n in range(250)]
                exec(compile("\\n".join(lines), f"/made/file{file}.py", "exec"))
            large = bytearray(1 << 20)
        """,
    )
    page.open(browser.write_page(run, view="end"))
    assert "[folded]" in page.text("#flame-remarks")
    page.click("#invert")
    assert "[folded]" in page.boxes()[1]
    for by in "file", "package":
        assert_agrees(page, run, view="end", by=by)
    page.go(tab="table")
    rows, summary = page.rows(), run.summary(view="end")
    assert "[folded" in "".join(row["name"] for row in rows)
    assert next(row["end"] for row in rows if row["title"] == "app.py:5") == next(
        row["bytes"] for row in summary["top"] if row["file"].endswith("app.py") and row["line"] == 5
    )
    assert page.text("#table-total") == f"{summary['bytes'] / MIB:.2f} MiB at the end"


def test_a_long_timeline_is_thinned_and_its_moments_stay_exact(page, record):
    run = record(
        level="exact",
        interval="1ms",
        code="""
            import time
            kept = [None] * 50
            for step in range(1500):
                kept[step % 50] = bytes(1000 + step * 37 % 5000)
                time.sleep(0.001)
        """,
    )
    page.open(browser.write_page(run), tab="table")
    page.mouse.click(*page.on_timeline(0.6))
    assert_agrees(page, run, at=page.state["at"])
    page.drag(0.3, 0.8)
    assert_agrees(page, run, view="allocated", **{end: page.state[end] for end in ("from", "to")})
