"""`heaptide objects`, the other reports on snapshots, and what becomes of snapshots in a capture."""

import json
import re
import sys

import pytest

import capture_file
from snapshots import held_by, objects
from support import HEAPTIDE, KIB, MIB, ROOT, UTF8, about, execute, output_of

SHOP = """
import sys

PAGES, secret = {}, "hunter2" * 1000

class Order:
    def __init__(self):
        self.body = render()

def render():
    return bytes(1 << 20)

def fill(count):
    for number in range(count):
        PAGES[f"hunter2-{number}"] = render()

def stage():
    scratch = [render() for _ in range(64)]
    for _ in range(1000):
        len(scratch)

class App:
    def __init__(self):
        self.orders = [Order() for _ in range(8)]
        self.log = bytearray(6 << 20)

fill(int(sys.argv[1]))
app = App()
first = second = [bytes(4 << 20)]
stage()
"""


@pytest.fixture(scope="module")
def shops(made_once):
    """Captures of the shop with 16 and with 24 pages."""

    def make(folder):
        (folder / "shop.py").write_text(SHOP)
        for pages in (16, 24):
            command = ["run", "--objects", "-o", f"{pages}.heaptide", sys.executable, "shop.py", pages]
            output_of(HEAPTIDE, *command, cwd=folder)

    folder = made_once("shops", make)
    return folder / "16.heaptide", folder / "24.heaptide"


def text_of(*arguments, **variables):
    return output_of(HEAPTIDE, *arguments, env=UTF8 | variables, encoding="utf-8")


def refusal(*arguments):
    outcome = execute(HEAPTIDE, *arguments)
    assert (outcome.status, outcome.stdout) == (2, "")
    return outcome.stderr


def test_rows_are_what_one_would_act_on_and_add_up(shops):
    end = objects(shops[0], view="end")
    rows = {row["path"]: row for row in end["holders"]}
    expected = {"PAGES[*]": 16, "app.orders[*].body": 8, "app.log": 6, "first[*] and second": 4}
    assert {path: rows[path]["bytes"] for path in expected} == {p: about(n * MIB, 8 * KIB) for p, n in expected.items()}
    assert rows["first[*] and second"]["sharers"] == ["first", "second"]
    sizes = [row["bytes"] for row in end["holders"]]
    assert sizes == sorted(sizes, reverse=True)
    assert sum(sizes) + end["garbage_bytes"] + end["lost_bytes"] == end["bytes"]
    (line, *_), (kind, *_) = rows["PAGES[*]"]["lines"], rows["PAGES[*]"]["types"]
    assert (line["function"], line["line"], line["bytes"]) == ("render", 11, about(16 * MIB))
    assert (kind["type"], kind["count"]) == ("bytes", 16)
    assert [row["count"] for row in end["types"] if row["type"] == "__main__.Order"] == [8]


def test_a_snapshot_is_chosen_by_view_or_time(shops):
    peak, end = objects(shops[0]), objects(shops[0], view="end")
    assert held_by(peak, "of stage") > 48 * MIB
    assert held_by(end, "of stage") == 0
    assert objects(shops[0], at=f"{peak['time_s']:.9f}s")["bytes"] == peak["bytes"]
    assert len(objects(shops[0], top=2)["holders"]) == 2


def test_holding_lists_the_holders_of_one_line_and_of_what_it_calls(shops):
    def holding(place):
        rows = objects(shops[0], view="end", holding=place)["holders"]
        return {row["path"]: round(row["holding_bytes"] / MIB) for row in rows}

    assert holding("shop.py:11") == {"PAGES[*]": 16, "app.orders[*].body": 8}
    assert holding("shop.py:8") == {"app.orders[*].body": 8}
    assert holding("hop.py:8") == {}
    assert "FILE:LINE" in refusal("objects", shops[0], "--holding", "shop.py:eight")


@pytest.mark.parametrize("columns", [60, 200])
def test_the_text_never_cuts_a_path(shops, columns):
    text = text_of("objects", shops[0], "--view", "end", COLUMNS=columns)
    assert re.search(r"16.0 MiB +\d+% +PAGES\[\*\]\s+16 bytes of 1.00 MiB,?\s+(from\s+)?shop.py:11\s+render", text)
    assert "app.orders[*].body" in text
    assert max(map(len, text.splitlines())) <= columns
    assert re.search(r"\d MiB +\d+% +[\d,]+ +bytes\n", text_of("objects", shops[0], "--by", "type"))


def test_a_report_goes_to_a_file_but_never_over_one(shops, tmp_path):
    out = tmp_path / "out.json"
    assert text_of("objects", shops[0], "--json", "-o", out) == ""
    assert json.loads(out.read_text())["holders"]
    assert "exists" in refusal("objects", shops[0], "-o", out)
    assert "capture" in refusal("objects", shops[0], "-o", shops[0], "--force")


def test_a_capture_without_snapshots_says_how_to_get_them(record, shops):
    plain = record(code="pass").path
    assert "heaptide run --objects" in refusal("objects", plain)
    assert re.search(f"{plain.name}: .*heaptide run --objects", refusal("diff", plain, shops[0], "--by", "holder"))
    assert "peak and end" in refusal("objects", shops[0], "--view", "allocated")


def test_diff_shows_what_grew_by_holder_and_by_type(shops):
    by_holder = json.loads(text_of("diff", *shops, "--view", "end", "--by", "holder", "--json"))
    grown, *others = by_holder["rows"]
    assert (grown["path"], grown["change_bytes"]) == ("PAGES[*]", about(8 * MIB))
    assert (grown["old_bytes"], grown["new_bytes"]) == (about(16 * MIB), about(24 * MIB))
    assert all(abs(row["change_bytes"]) < 64 * KIB for row in others)
    assert sum(row["change_bytes"] for row in by_holder["rows"]) == by_holder["change_bytes"]
    by_type = json.loads(text_of("diff", *shops, "--view", "end", "--by", "type", "--json"))["rows"][0]
    assert (by_type["type"], by_type["change_count"]) == ("bytes", 8)
    assert re.search(r"-8.00 MiB +PAGES\[\*\]\s+-8 bytes", text_of("diff", *shops[::-1], "--view=end", "--by=holder"))
    assert "| `PAGES[*]` |" in text_of("diff", *shops, "--view=end", "--by=holder", "--markdown")


def test_diff_of_snapshots_is_a_gate(shops):
    def status(limit):
        return execute(HEAPTIDE, "diff", *shops, "--view=end", "--by=holder", "--fail-above", limit).status

    assert [status(limit) for limit in ("7MiB", "9MiB", "10%", "50%", "plenty")] == [1, 0, 1, 0, 2]


def test_the_gate_on_snapshots_does_not_pass_work_that_was_not_recorded(shops, record):
    work = "import time; kept = b'x' * 100_000_000; time.sleep(0.5)"
    run = record("sh", "-c", 'HEAPTIDE_RECORDER= "$0" -c "$1"; true', sys.executable, work, objects=True)
    gate = [HEAPTIDE, "diff", shops[0], run.path, "--view=end", "--by=holder"]
    outcome = execute(*gate, "--fail-above", "1MiB", "--json")
    assert (outcome.status, "was not recorded" in outcome.stderr) == (2, True)
    assert [json.loads(outcome.stdout)[key] for key in ("failed", "judged")] == [True, False]
    assert "could not be judged" in execute(*gate, "--fail-above", "1MiB", "--markdown").stdout
    assert execute(*gate).status == 0


def test_diff_compares_two_moments_of_one_capture(shops):
    peak_s, end_s = (f"{objects(shops[0], view=view)['time_s']:.9f}s" for view in ("peak", "end"))
    fallen = json.loads(text_of("diff", shops[0], "--from", peak_s, "--by", "holder", "--json"))["rows"][0]
    assert "stage" in fallen["path"]
    assert fallen["change_bytes"] < -48 * MIB
    assert "nothing to compare" in refusal("diff", shops[0], "--from", end_s, "--by", "holder")


def test_a_merge_keeps_each_processs_snapshots(shops, tmp_path):
    merged = tmp_path / "merged.heaptide"
    output_of(HEAPTIDE, "merge", *shops, "-o", merged)
    largest = objects(merged, view="end")
    assert largest["holders"] == objects(shops[1], view="end")["holders"]
    (other,) = re.findall(r"--pid \((\d+)\)", " ".join(largest["notes"]))
    assert held_by(objects(merged, view="end", pid=other), "PAGES") == about(16 * MIB)


def test_the_format_is_as_documented_and_has_none_of_the_programs_data(shops):
    tables = capture_file.read(shops[0])
    strings = [b"", *(record["bytes"] for record in tables["strings"][1:])]
    for number, snapshot in enumerate(tables["snapshots"][1:], 1):
        holders = [holder for holder in tables["holders"][1:] if holder["snapshot"] == number]
        assert sum(holder["bytes"] for holder in holders) == snapshot["bytes"]
    assert max(snapshot["bytes"] for snapshot in tables["snapshots"][1:]) == objects(shops[0])["bytes"]
    names = {strings[holder[field]] for holder in tables["holders"][1:] for field in ("name", "type")}
    assert b"PAGES" in names
    assert not any(b"hunter2" in name for name in names)


@pytest.mark.parametrize("kibibytes", [8, 24])
def test_snapshots_give_way_to_the_size_cap(record, kibibytes):
    run = record(16, code=SHOP, objects=True, max_size=f"{kibibytes}KiB")
    assert run.path.stat().st_size <= kibibytes * KIB
    end = objects(run.path, view="end")
    assert held_by(end, "PAGES") == about(16 * MIB)
    assert sum(row["bytes"] for row in end["holders"]) + end["garbage_bytes"] + end["lost_bytes"] == end["bytes"]


def test_a_cut_capture_has_whole_snapshots_or_says_that_it_is_cut(shops, tmp_path):
    whole, cut, outcomes = shops[0].read_bytes(), tmp_path / "cut.heaptide", set()
    for length in [*range(len(whole) // 4, len(whole), len(whole) // 8), len(whole) - 20]:
        cut.write_bytes(whole[:length])
        outcome = execute(HEAPTIDE, "objects", cut, "--json")
        outcomes.add(outcome.status)
        if outcome.status:
            assert "cut short" in outcome.stderr
        else:
            assert json.loads(outcome.stdout)["holders"] == objects(shops[0])["holders"]
    assert outcomes == {0, 2}


def test_python_reads_takes_and_subtracts_snapshots(shops):
    code = f"""if True:
        import heaptide
        old, new = (heaptide.open(path).objects("end") for path in {[str(shop) for shop in shops]})
        grown = (new - old).holders[0]
        print(grown.path, grown.bytes >> 20, grown.types[0].count, grown.lines[0].function)
        assert sum(holder.bytes for holder in new.holders) + new.garbage_bytes + new.lost_bytes == new.bytes
        before = heaptide.objects()
        rows = [bytearray(1 << 20) for _ in range(12)]
        change = heaptide.objects() - before
        print(change.holders[0].path, change.types[0].type, change.types[0].count)
        assert "+12.0 MiB" in repr(change)
    """
    printed = output_of(sys.executable, "-c", code, env={"PYTHONPATH": ROOT / "python"})
    assert printed == "PAGES[*] 8 8 render\nrows[*] bytearray 12\n"


LEAKING = """
    import time

    TABLE, AUDIT = [], []

    def render():
        return bytes(256 << 10)

    def load():
        TABLE.extend(render() for _ in range(200))

    def serve():
        for _ in range(100):
            AUDIT.append(render())
            sum(range(200_000))
            time.sleep(0.02)

    load()
    serve()
"""


def test_a_growing_site_says_who_holds_its_own_part_of_a_helper(record):
    run = record(code=LEAKING, objects=True)
    (site,) = [row for row in json.loads(text_of("leaks", run.path, "--json"))["sites"] if row["verdict"] == "growing"]
    assert site["held_by"] == [{"path": "AUDIT[*]", "bytes": about(25 * MIB, 16 * KIB)}]
    assert "\n    held by AUDIT[*]\n" in text_of("leaks", run.path)


def test_leaks_without_snapshots_names_the_command_that_gets_them(record):
    run = record(code=LEAKING)
    assert "to see who holds it: heaptide run --objects " in text_of("leaks", run.path)
    outcome = execute(HEAPTIDE, "leaks", run.path, "--lost", "--fail-above", "1GiB")
    assert (outcome.status, "heaptide run --objects" in outcome.stderr) == (2, True)
    assert "goes with a size" in refusal("leaks", run.path, "--lost", "--fail-above", "1MiB/min")


def test_the_summary_names_the_largest_holders_or_the_command_that_gets_them(shops, record):
    text = text_of("summary", shops[0], "--view", "end")
    assert re.search(r"16.0 MiB held by PAGES\[\*\]\n +8.00 MiB held by app.orders", text)
    assert "next: heaptide objects " in text_of("summary", shops[0])
    assert "of stage" in json.loads(text_of("summary", shops[0], "--json"))["held_by"][0]["path"]
    assert "held by" not in text_of("summary", shops[0], "--view", "allocated")
    assert "to see who holds it: heaptide run --objects " in record(16, code=SHOP).stderr


def test_leaks_lists_the_lost_first_and_can_limit_its_gate_to_them(record, compiled, tmp_path):
    run = record(compiled("loses_blocks.c"), objects=True, level="exact")
    report = json.loads(text_of("leaks", run.path, "--json"))
    assert [(row["function"], row["bytes"]) for row in report["lost"]] == [("lose_twice", 2 * MIB), ("lose_once", MIB)]
    assert report["lost_bytes"] == 3 * MIB
    assert text_of("leaks", run.path).splitlines()[1] == "  lost: 3.00 MiB that nothing points to"

    def status(*options):
        return execute(HEAPTIDE, "leaks", run.path, *options).status

    (tmp_path / "known").write_text("leak:lose_twice\n")
    assert [status("--lost", "--fail-above", size) for size in ("2MiB", "3MiB")] == [1, 0]
    assert status("--fail-above", "3MiB") == 1
    assert status("--lost", "--fail-above", "1MiB", "--suppress", tmp_path / "known") == 0
