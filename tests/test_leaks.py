"""heaptide leaks, on real programs. unit/test_leaks.c has the shapes of histories."""

import json
import re
import sys
from pathlib import Path

import pytest

from support import HEAPTIDE, KIB, MIB, PROGRAMS, ROOT, as_options, execute, measured, output_of, wait_until


def leaks(path, **options):
    return json.loads(output_of(HEAPTIDE, "leaks", path, "--json", *as_options(options)))


def growing(report):
    return [site for site in report["sites"] if site["verdict"] == "growing"]


def never_freed(report):
    return {row["function"]: row["bytes"] for row in report["never_freed"]}


def recorded(folders, *command, **options):
    path = folders.mktemp("leaks") / "run.heaptide"
    output_of(HEAPTIDE, "run", "-o", path, "--seed", 1, *as_options(options), "--", *command)
    return path


@pytest.fixture(scope="module")
def service(heaptide, tmp_path_factory):
    return recorded(tmp_path_factory, sys.executable, PROGRAMS / "service_leak.py")


@pytest.fixture(scope="module")
def workers(heaptide, tmp_path_factory):
    return recorded(tmp_path_factory, sys.executable, PROGRAMS / "leaky_workers.py", sample_bytes="16KiB")


@pytest.fixture(scope="module")
def forgetful(heaptide, tmp_path_factory, compiled):
    return recorded(tmp_path_factory, compiled("forgetful.cpp"), exact=True)


def test_a_small_leak_comes_before_a_cache_and_start_up_data(service):
    report = leaks(service)
    leak, table, cache = report["sites"][:3]
    assert growing(report) == [leak]
    assert (leak["function"], Path(leak["file"]).name, leak["line"]) == ("audit", "service_leak.py", 29)
    assert [frame["function"] for frame in leak["stack"]] == ["<module>", "audit"]
    assert leak["bytes"] == measured(12 * MIB, "sample")
    assert MIB < leak["bytes_per_second"] < 3 * MIB
    assert (table["function"].split(".")[0], table["verdict"]) == ("load_table", "steady")
    assert table["bytes"] == measured(32 * MIB, "sample")
    assert (cache["function"], cache["verdict"], cache["bytes_per_second"]) == ("remember", "plateau", 0)
    assert cache["bytes"] == measured(16 * MIB, "sample")
    assert never_freed(report)["audit"] == measured(12 * MIB, "sample")


def test_the_text_shows_a_rate_a_sparkline_and_a_stack_and_then_what_was_never_freed(service):
    text = output_of(HEAPTIDE, "leaks", service, env={"LC_ALL": "C.UTF-8", "COLUMNS": 80})
    parts = ["1 site is leaking", "growing", "▁", "█", "service_leak.py:29 audit", "audit(key)", "steady"]
    parts += ["load_table", "plateau", "remember", "never freed", "note: in only"]
    positions = [text.index(part) for part in parts]
    assert positions == sorted(positions) and "MiB/min" in text
    assert max(map(len, text.splitlines())) <= 80
    assert output_of(HEAPTIDE, "leaks", service, env={"LC_ALL": "C"}).isascii()


@pytest.mark.parametrize(
    ("limit", "status"),
    [("1MiB/min", 1), ("100 KiB / s", 1), ("1G/hour", 1), ("1MB/10s", 1), ("10MiB/s", 0), ("8MiB", 1), ("1GiB", 0)],
)
def test_a_limit_is_a_rate_or_a_size(service, limit, status):
    outcome = execute(HEAPTIDE, "leaks", service, "--json", "--fail-above", limit)
    assert outcome.status == status and json.loads(outcome.stdout)["sites"]
    assert ("service_leak.py:29 audit" in outcome.stderr) == (status == 1 and "/" in limit)


@pytest.mark.parametrize("limit", ["10%", "fast", "1MiB/", "1MiB/0s", "/min", "-1", "1MiB/fortnight", ""])
def test_a_bad_limit_is_refused_with_an_example(forgetful, limit):
    outcome = execute(HEAPTIDE, "leaks", forgetful, f"--fail-above={limit}")
    assert (outcome.status, outcome.stdout) == (2, "") and "--fail-above" in outcome.stderr


def test_select_options_narrow_and_group(service):
    assert [site["file"] for site in growing(leaks(service, by="file"))] == [str(PROGRAMS / "service_leak.py")]
    assert [site["thread"] for site in growing(leaks(service, by="thread"))] == ["MainThread"]
    for options in [{"by": by} for by in ("function", "package", "process", "allocator")] + [
        {"frames": "mine"},
        {"thread": "MainThread"},
        {"view": "peak"},
        {"view": "resident"},
        {"not_mine": "service_leak.py"},
    ]:
        assert [site["function"] for site in growing(leaks(service, **options))] == ["audit"], options
    assert len(growing(leaks(service, frames="all"))[0]["stack"]) > 2
    window = leaks(service, to="5s", **{"from": "2s"})
    assert (window["from_s"], window["to_s"]) == (2, 5)
    assert never_freed(window)["audit"] < never_freed(leaks(service))["audit"]
    assert leaks(service, at="4s")["to_s"] == 4
    assert not leaks(service, to="1s")["judged"]
    outcome = execute(HEAPTIDE, "leaks", service, "--view", "allocated")
    assert outcome.status == 2 and "end, peak or resident" in outcome.stderr


def test_workers_that_have_gone_leaked_together_through_a_helper_and_a_buffer(workers):
    report = leaks(workers)
    helper, buffer, *lesser = growing(report)
    # The list that holds the leaked blocks grows too, which its few samples may or may not show.
    assert [site["function"] for site in lesser] in ([], ["audit"])
    assert (helper["function"], helper["caller"]["function"], helper["process_count"]) == ("make", "audit", 3)
    assert 6 * MIB < helper["bytes_per_second"] < 18 * MIB
    assert buffer["function"] == "append_to"
    [cache] = [site for site in report["sites"] if site["function"] == "make" and site is not helper]
    assert (cache["verdict"], cache["caller"]["function"]) == ("plateau", "remember")
    assert "from remember (" in output_of(HEAPTIDE, "leaks", workers)


def test_the_summary_points_to_leaks_although_the_worker_that_leaked_has_gone(record):
    code = """
        import os, time
        if not os.fork():
            kept = []
            for _ in range(260):
                kept.append(bytes(300_000))
                time.sleep(0.02)
            os._exit(0)
        os.wait()
        time.sleep(0.3)
    """
    assert "next: heaptide leaks" in record(code=code).text()


def test_one_worker_is_judged_over_its_own_life(workers):
    parent, worker, *_ = json.loads(output_of(HEAPTIDE, "summary", workers, "--json"))["processes"]
    assert growing(leaks(workers, pid=worker["pid"]))[0]["process_count"] == 1
    assert not growing(leaks(workers, pid=parent["pid"]))


def test_a_leak_shows_while_the_program_runs(launch):
    running = launch(
        code="""
        import select, sys
        kept = []
        while not select.select([sys.stdin], [], [], 0.01)[0]:
            kept.append(bytes(100_000))
        """
    )

    def report_if_growing():
        outcome = execute(HEAPTIDE, "leaks", running.path, "--json")
        return outcome.status == 0 and growing(report := json.loads(outcome.stdout)) and report

    report = wait_until(report_if_growing)
    assert not report["complete"] and growing(report)[0]["line"] == 4
    assert "not freed by" in output_of(HEAPTIDE, "leaks", running.path)


def test_a_slow_import_is_no_leak(record, tmp_path):
    library = tmp_path / "site-packages"
    library.mkdir()
    code = "import time\ndata = []\nfor _ in range(100):\n    data.append(bytes(1 << 20))\n    time.sleep(0.017)\n"
    (library / "heavy.py").write_text(code)
    report = leaks(record(code="import heavy", env={"PYTHONPATH": library}).path)
    assert report["judged"] and (report["sites"][0]["source"], report["sites"][0]["verdict"]) == (
        "import heavy",
        "plateau",
    )


def test_a_short_program_gets_what_it_never_freed_without_the_runtimes_own(forgetful):
    report = leaks(forgetful)
    assert (report["judged"], report["sites"]) == (False, [])
    assert never_freed(report) == {"db::Table::load": 3000, "parse_options": 300}
    assert (report["never_freed_bytes"], report["never_freed_count"]) == (3300, 4)
    assert report["runtime_bytes"] > KIB
    assert execute(HEAPTIDE, "leaks", forgetful, "--fail-above", "3300").status == 0
    outcome = execute(HEAPTIDE, "leaks", forgetful, "--fail-above", "3299")
    assert outcome.status == 1 and "forgetful.cpp:14 db::Table::load" in outcome.stderr


def test_what_a_helper_never_freed_is_divided_among_its_callers(record, compiled):
    path = record(compiled("wrapped_leaks.c"), exact=True).path
    (row,) = leaks(path)["never_freed"]
    callers = [(caller["function"], caller["bytes"], caller["count"]) for caller in row["callers"]]
    assert (row["function"], row["bytes"]) == ("allocate_or_die", 5610)
    assert callers == [("read_config", 5000, 1), ("open_session", 600, 2), ("main", 10, 1)]
    assert re.search(r"600 B +2 +from wrapped_leaks.c:18 open_session", output_of(HEAPTIDE, "leaks", path))
    assert re.search(r"610 B +3 +from 2 more lines", output_of(HEAPTIDE, "leaks", path, "--top", 1))


def test_a_counted_child_keeps_its_exact_total_when_merged_with_a_sampled_run(record, compiled, tmp_path):
    program = compiled("wrapped_leaks.c")
    counted = record("sh", "-c", '"$0"; sleep 0.1', program, level="count", sample_bytes=1024).path
    output_of(HEAPTIDE, "merge", counted, record("true").path, "-o", tmp_path / "both.heaptide")
    helper = never_freed(leaks(counted))["allocate_or_die"]
    assert never_freed(leaks(tmp_path / "both.heaptide"))["allocate_or_die"] == helper == 5610


def test_a_long_command_loses_its_folders_before_its_names(record, compiled):
    path = record(compiled("wrapped_leaks.c"), PROGRAMS / "forgetful.cpp").path
    assert "heaptide: wrapped_leaks forgetful.cpp " in output_of(HEAPTIDE, "leaks", path, env={"COLUMNS": 60})


def test_a_limit_that_could_not_be_checked_fails_and_says_so(service):
    outcome = execute(HEAPTIDE, "leaks", service, "--to", "1s", "--fail-above", "1MiB/min")
    assert outcome.status == 2 and "too short to judge" in outcome.stdout and "cannot judge" in outcome.stderr


def test_a_sampled_small_heap_points_to_the_exact_level(record, compiled):
    assert "--exact" in output_of(HEAPTIDE, "leaks", record(compiled("forgetful.cpp")).path)


def test_what_a_child_never_freed_counts_after_it_has_gone(record, compiled):
    run = record("sh", "-c", '"$0"; "$0"; sleep 0.1', compiled("forgetful.cpp"), exact=True)
    assert never_freed(leaks(run.path))["db::Table::load"] == 6000


@pytest.mark.parametrize(
    ("rules", "left"),
    [
        ("leak:Table", {"parse_options"}),
        ("leak:^Table", {"parse_options", "db::Table::load"}),
        ("leak:^db::*::load$", {"parse_options"}),
        ("leak:parse$", {"parse_options", "db::Table::load"}),
        ("leak:*s$", {"db::Table::load"}),
        ("leak:db::Table::load(unsigned long)", {"parse_options"}),
        ("leak:^main$", set()),
        ("leak:programs/forgetful.cpp", set()),
        ("leak:libstdc++.so", {"parse_options"}),
        ("\ufeff# known\r\n\r\n  leak: parse_options \r\nleak:absent", {"db::Table::load"}),
        ("", {"parse_options", "db::Table::load"}),
    ],
)
def test_suppressions_match_any_frame_by_function_file_or_library(forgetful, tmp_path, rules, left):
    (tmp_path / "known.supp").write_bytes(rules.encode())
    report = leaks(forgetful, suppress=tmp_path / "known.supp")
    assert set(never_freed(report)) == left
    assert report["never_freed_bytes"] == sum(never_freed(report).values())


def test_suppressed_leaks_pass_the_limit_and_are_accounted_for(service, tmp_path):
    (tmp_path / "a").write_text("leak:^audit$\n")
    (tmp_path / "b").write_text("leak:nothing_at_all\n")
    options = ["--suppress", tmp_path / "a", "--suppress", tmp_path / "b", "--fail-above", "1MiB/min"]
    text = output_of(HEAPTIDE, "leaks", service, *options)
    assert "no leak shows" in text and "by leak:^audit$" in text and "1 suppression matched none" in text
    used, unused = json.loads(output_of(HEAPTIDE, "leaks", service, "--json", *options))["suppressions"]
    assert (used["pattern"], used["bytes"], unused["bytes"]) == ("^audit$", measured(12 * MIB, "sample"), 0)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"leak:a\nrace:b\n", "line 2: 'race:b'"),
        (b"\n\nleak:\n", "line 3"),
        (b"{\n  valgrind\n}\n", "leak:my_function"),
        ("leak:a".encode("utf-16"), "UTF-16"),
        (None, "No such file"),
    ],
)
def test_bad_suppressions_name_the_file_and_the_cause(forgetful, tmp_path, content, complaint):
    if content:
        (tmp_path / "bad.supp").write_bytes(content)
    outcome = execute(HEAPTIDE, "leaks", forgetful, "--suppress", tmp_path / "bad.supp")
    assert outcome.status == 2 and "bad.supp" in outcome.stderr and complaint in outcome.stderr


@pytest.mark.parametrize("path", sorted((ROOT / "tests" / "captures").glob("*.heaptide")), ids=lambda path: path.stem)
def test_every_released_capture_opens(heaptide, path):
    summary = json.loads(output_of(heaptide, "summary", path, "--json"))
    report = leaks(path)
    assert report["never_freed_bytes"] + report["runtime_bytes"] >= summary["end_bytes"] > 0
    assert "freed" in output_of(heaptide, "leaks", path)
    assert "unchanged" in output_of(heaptide, "diff", path, path)


def test_a_capture_that_has_only_begun_is_not_judged(forgetful, tmp_path):
    (tmp_path / "begun.heaptide").write_bytes(forgetful.read_bytes()[:40])
    outcome = execute(HEAPTIDE, "leaks", cwd=tmp_path)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert "only begun" in outcome.stderr
