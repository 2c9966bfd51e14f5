"""The exports for speedscope, massif and spreadsheets, as their own readers see them."""

import csv
import io
import json
import re

import fastjsonschema
import pytest

from exporting import APP, pprof
from support import MIB, ROOT, Capture, about, execute, lacking, need

SCHEMA = ROOT / "build" / "venv" / "share" / "speedscope-schema.json"
HOSTILE = ['=1+1,"a";b\r\n\x1b[2J#c', "+1", "-1", "@x", " =1", "\t=1"]


def speedscope(run, **select):
    if not SCHEMA.exists():
        lacking("speedscope's schema (tools/install-speedscope-schema)")
    data = json.loads(run.export("speedscope", **select))
    fastjsonschema.validate(json.loads(SCHEMA.read_text()), data)
    (profile,) = data["profiles"]
    assert sum(profile["weights"]) == profile["endValue"]
    frames = data["shared"]["frames"]
    pairs = zip(profile["weights"], profile["samples"], strict=True)
    return profile, sorted(((weight, [frames[i] for i in stack]) for weight, stack in pairs), key=lambda pair: -pair[0])


def ms_print(run, folder, **select):
    """Its text, and the total of each snapshot by number."""
    (folder / "massif.out").write_text(run.export("massif", **select), encoding="utf-8")
    outcome = execute(need("ms_print"), folder / "massif.out")
    assert (outcome.status, outcome.stderr) == (0, "")
    rows = re.findall(r"^ *(\d+) +[\d,]+ +([\d,]+) +[\d,]+ +0 +0$", outcome.stdout, re.MULTILINE)
    totals = [int(total.replace(",", "")) for _, total in rows]
    return outcome.stdout, totals, totals[int(re.search(r"(\d+) \(peak\)", outcome.stdout)[1])]


def table(run, format="csv", **select):
    return list(csv.DictReader(io.StringIO(run.export(format, **select)), strict=True))


def test_every_view_has_its_total_in_every_format(record, tmp_path):
    run = record(code=APP + "    import time; time.sleep(0.1)", wall=True, cpu_rate=500)
    for view in "peak", "allocated", "temporary", "resident", "cpu", "wall":
        total = run.summary(view=view)["bytes"]
        unit = "nanoseconds" if view in ("cpu", "wall") else "bytes"
        profile, _ = speedscope(run, view=view)
        assert (profile["unit"], profile["endValue"]) == (unit, total)
        assert sum(int(row[unit]) for row in table(run, view=view)) == run.owned(view=view) == total > 0
        assert sum(stack["bytes"] for stack in json.loads(run.export("json", view=view))["stacks"]) == total
        assert ms_print(run, tmp_path, view=view)[2] == total
        shown = pprof(run, "-top", "-nodefraction=0", f"-unit={unit}", view=view)
        assert int(re.search(r"accounting for (\d+)", shown)[1]) == total
    assert "samples/count cpu/nanoseconds" in pprof(run, "-raw", view="cpu")

    last, summary = table(run, "timeline")[-1], run.summary()
    assert (int(last["temporary_bytes"]), float(last["cpu_s"])) == (summary["temporary_bytes"], summary["cpu_s"])
    assert float(last["wall_s"]) == pytest.approx(summary["cpu_s"] + summary["wait_s"])


def test_speedscope_has_stacks_from_their_roots(record, tmp_path):
    weight, frames = speedscope(record(code=APP), frames="mine")[1][0]
    assert weight == about(8 * MIB)
    assert [frame["line"] for frame in frames] == [19, 12, 6]
    assert frames[1] == {"name": "main", "file": str(tmp_path / "app.py"), "line": 12}


def test_massif_has_callers_under_each_line_and_ends_at_the_end(record, tmp_path):
    run = record(code=APP, level="exact")
    text, totals, peak = ms_print(run, tmp_path)
    summary = run.summary()
    assert (max(totals), peak, totals[-1]) == (summary["peak_bytes"], summary["peak_bytes"], summary["end_bytes"])
    assert re.search(r"\n->.*\(8,388,\d+B\) .*load \(app.py:6\)\n\| ->.* main \(app.py:12\)\n\|   ->.*<module>", text)
    assert re.search(r"in \d+ places, all below massif's threshold", run.export("massif"))
    assert ms_print(run, tmp_path, thread="helper", view="allocated")[2] == about(2 * MIB, MIB // 2)


def test_csv_has_every_row_of_the_summary(record):
    def cell(value):
        return "" if value is None else re.sub("^(?=[-=+@])", "'", str(value))

    further_keys = {"id", "blocks", "remark", "saves_bytes", "next_peak", "callers"}
    run = record(code=APP, level="exact")
    for by in "line", "function", "file", "package", "thread", "process", "allocator":
        rows = run.summary(by=by, top=10**6)["top"]
        assert table(run, by=by) == [{key: cell(row[key]) for key in row.keys() - further_keys} for row in rows]


def test_the_timeline_follows_the_selection(record):
    run = record(code=APP.replace("bytes(2 << 20)", "table.more = bytes(2 << 20); __import__('time').sleep(0.2)"))
    rows, ticks = table(run, "timeline"), run.timeline()
    assert [{key: float(row[key]) for key in ticks[0]} for row in rows] == ticks
    assert int(rows[-1]["allocated_bytes"]) == run.summary()["allocated_bytes"]
    assert max(int(row["heap_bytes"]) for row in table(run, "timeline", thread="helper")) == about(2 * MIB, MIB // 2)
    middle = rows[len(rows) // 2]
    assert table(run, "timeline", at=middle["time_s"]) == [middle] == table(run, "timeline", to=middle["time_s"])[-1:]


def test_hostile_names_stay_text(record, tmp_path):
    code = f"""
        import threading
        kept = []
        def hold():
            kept.append(bytes(9 << 20))
        for name in {HOSTILE!r}:
            keys = [key for key in ("co_name", "co_qualname") if hasattr(hold.__code__, key)]
            hold.__code__ = hold.__code__.replace(**dict.fromkeys(keys, name))
            thread = threading.Thread(target=hold, name=name)
            thread.start()
            thread.join()
    """
    run = record("a\nsnapshot=1 #\x1b", code=code)
    harmless = {'\'=1+1,"a";b\\x0d\\n\\x1b[2J#c', "'+1", "'-1", "'@x", "' =1", r"\t=1"}
    assert {row["function"] for row in table(run)[: len(HOSTILE)]} == harmless
    assert not [cell for row in table(run, by="thread") for cell in row.values() if re.match(r"\s*[-=+@]", cell)]
    assert {frames[-1]["name"] for _, frames in speedscope(run, frames="mine")[1][: len(HOSTILE)]} == set(HOSTILE)
    assert r'=1+1,"a";b\x0d\n\x1b[2J\x23c (app.py:4)' in ms_print(run, tmp_path)[0]
    for format in "csv", "massif", "speedscope":
        assert run.export(format).replace("\n", "").isprintable()


def test_an_empty_capture_and_an_older_one_open_in_every_reader(record, compiled, tmp_path):
    empty, old = record(compiled("puppet.c", "-static")), Capture(ROOT / "tests" / "captures" / "version-1.heaptide")
    for run in empty, old:
        peak = run.summary()["peak_bytes"]
        assert speedscope(run)[0]["endValue"] == ms_print(run, tmp_path)[2] == peak
        assert sum(int(row["bytes"]) for row in table(run)) == peak
        assert run.export("timeline").startswith("time_s,heap_bytes,heap_high_bytes,rss_bytes,rss_high_bytes,")
    assert empty.export("csv") == "function,file,line,source,bytes,bytes_error,count,allocated_in\n"
