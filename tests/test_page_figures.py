"""Whatever is selected on the page, its figures are those of `heaptide summary --json`."""

import itertools
import os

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
    if by in ("package", "thread", "allocator"):
        return row[by]
    return str(row["pid"]) if by == "process" else None


def assert_agrees(page, capture, *, by="line", slack=0, **select):
    """The table's first rows, which are in falling order on both sides."""
    __tracebackhide__ = True
    page.go(tab="table", by=by, **select)
    summary = capture.summary(by=by, top=100_000, **select)
    view = select.get("view", "peak")
    expected = [row for row in summary["top"] if row["bytes"]]
    expected.sort(key=lambda row: -row["bytes"])
    shown = [row for row in page.rows() if row[view]]
    assert len(shown) == min(len(expected), 30), select
    expected = expected[: len(shown)]
    assert [row[view] for row in shown] == [pytest.approx(row["bytes"], abs=slack) for row in expected], select
    for mine, theirs in zip(shown, expected, strict=True):
        is_tied = sum(abs(row["bytes"] - theirs["bytes"]) <= 2 * slack for row in summary["top"]) > 1
        if not is_tied:
            assert mine["count"] == pytest.approx(theirs["count"], abs=bool(slack)), select
            assert title_of(theirs, by) in (None, mine["title"]), select
            if by == "line" and theirs["line"]:
                assert mine["title"].endswith(f"{os.path.basename(theirs['file'])}:{theirs['line']}"), select


def slack_of(capture):
    """Samples of the count level are scaled to whole bytes, by rows in C and by sums of rows on the page."""
    return 200 if capture.summary()["level"] == "count" else 0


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


def between_ticks(capture, near_s):
    """Not in the gap in which the child ended: the summary drops it at its end, and the page at the next tick."""
    tables = capture_file.read(capture.path)
    end_ns = tables["images"][-1]["end_ns"]
    gaps = itertools.pairwise(tick["time_ns"] for tick in tables["ticks"][1:])
    middles = [(start + stop) / 2e9 for start, stop in gaps if not start <= end_ns < stop]
    return f"{min(middles, key=lambda middle: abs(middle - near_s)):.6f}"


def test_moments_and_windows(page, job):
    page.open(browser.write_page(job))
    summary, slack = job.summary(), slack_of(job)
    times = [between_ticks(job, summary["duration_s"] * fraction) for fraction in (0.2, 0.45, 0.7, 0.9)]
    for at in times:
        assert_agrees(page, job, at=at, slack=slack)
    # The summary takes each process as of its own scan, and the page all as of the tree's last. The parent frees
    # a few blocks just after the fork, which the count level shows, so there the parent is compared alone.
    resident = {"view": "resident"} | ({"pid": summary["processes"][0]["pid"]} if slack else {})
    assert_agrees(page, job, at=times[1], slack=slack, **resident)
    assert_agrees(page, job, at=times[2], thread="filler", slack=slack)
    window = {"from": times[0], "to": times[3]}
    for view in VIEWS:
        assert_agrees(page, job, slack=slack, **window, **resident if view == "resident" else {"view": view})
    assert_agrees(page, job, pid=summary["processes"][1]["pid"], slack=slack, **window)
    assert_agrees(page, job, to=times[1], view="allocated", slack=slack)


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
