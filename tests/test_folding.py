"""Ended processes are folded together, and every reader tells the truth about them."""

import csv
import io
import json
import os
import signal

import pytest

import capture_file
from back_ends import Collector, closed_port
from support import HEAPTIDE, KIB, MIB, Capture, execute, output_of, status_sizes

WORKERS, STACKS, BLOCK_BYTES, HOARD_BYTES = 300, 1000, 300_000, 64 * MIB
ALLOCATED = WORKERS * STACKS * BLOCK_BYTES + HOARD_BYTES
# A worker takes 1.6 KiB, so this holds the 120 or so that can be apart at the end, and would not hold all.
MAX_BYTES = 352 * KIB


@pytest.fixture(scope="module")
def server(made_once, compiled):
    def make(folder):
        command = [compiled("recycled_workers.c", "-O0"), WORKERS, STACKS]
        said = output_of(HEAPTIDE, "run", "-o", folder / "run.heaptide", "--max-size", MAX_BYTES, *command)
        (folder / "said").write_text(said)

    folder = made_once("recycled-workers", make)
    server = Capture(folder / "run.heaptide")
    server.said = (folder / "said").read_text()
    server.large_pid, server.killed_pid = map(int, server.said.split()[:2])
    return server


def test_folded_workers_keep_their_totals_and_their_count(server):
    summary = server.summary()
    assert server.path.stat().st_size <= MAX_BYTES
    assert server.owned("walk", view="allocated") + server.owned("hoard", view="allocated") == ALLOCATED
    assert sum(size["count"] for size in summary["sizes"] if size["up_to_bytes"] > 256 * KIB) == WORKERS * STACKS + 1
    assert sum(process["count"] for process in summary["processes"]) == WORKERS + 1
    assert len(summary["processes"]) < WORKERS / 2
    assert f"({WORKERS + 1} processes)" in server.text()
    assert summary["warnings"] == []


def test_the_largest_and_the_killed_worker_stay_apart(server):
    by_pid = {process["pid"]: process for process in server.summary()["processes"]}
    assert by_pid[server.killed_pid]["signal"] == signal.SIGKILL
    assert server.owned("hoard", pid=server.large_pid) == server.owned("hoard") == HOARD_BYTES
    assert (by_pid[None]["exit_status"], by_pid[None]["peak_bytes"]) == (0, BLOCK_BYTES)


def test_every_reader_names_the_fold_and_gives_it_no_pid(server, tmp_path):
    (count,) = (process["count"] for process in server.summary()["processes"] if process["pid"] is None)
    name, options = f"[{count} folded] recycled_workers {WORKERS} {STACKS}", {"view": "allocated", "by": "process"}
    row = server.summary(**options)["top"][0]
    assert (row["pid"], row["folded"], row["bytes"]) == (None, name, count * STACKS * BLOCK_BYTES)
    assert f"[{count} folded]" in server.text(**options)
    row = next(csv.DictReader(io.StringIO(server.export("csv", **options))))
    assert (row["pid"], row["folded"]) == ("", name)
    assert "has been folded" in execute(HEAPTIDE, "summary", server.path, "--pid", os.getpid()).stderr
    sites = json.loads(output_of(HEAPTIDE, "leaks", server.path, "--json"))["sites"]
    assert [site for site in sites if site["verdict"] == "growing"] == []
    assert "unchanged" in output_of(HEAPTIDE, "diff", server.path, server.path, "--by", "process")


def test_a_merge_keeps_folds(server, record, tmp_path):
    output_of(HEAPTIDE, "merge", server.path, record("true").path, "-o", tmp_path / "both.heaptide")
    merged, alone = Capture(tmp_path / "both.heaptide").summary(), server.summary()
    assert sum(process["count"] for process in merged["processes"]) == WORKERS + 2
    assert (merged["peak_bytes"], merged["allocated_bytes"]) == (alone["peak_bytes"], alone["allocated_bytes"])


def test_a_recorder_that_was_held_up_catches_up_in_little_memory(launch, compiled):
    script = f'echo; read go; "$0" {WORKERS} {STACKS} | head -1; read go; cat /proc/$PPID/status'
    running = launch("sh", "-c", script, compiled("recycled_workers.c", "-O0"), quiet=True)
    running.hear()
    running.process.send_signal(signal.SIGSTOP)
    running.tell("go")
    killed_pid = int(running.hear().split()[1])
    running.process.send_signal(signal.SIGCONT)
    running.wait_for(lambda summary: summary["allocated_bytes"] >= ALLOCATED)
    run = running.finish()
    assert status_sizes(run.stdout, "VmHWM")[0] < 100 * MIB
    assert run.owned("walk", view="allocated") == ALLOCATED - HOARD_BYTES
    assert [process["pid"] for process in run.summary()["processes"] if process["signal"] == signal.SIGKILL] == [
        killed_pid
    ]


def test_a_process_that_calls_exec_without_end_stays_within_max_size(record, tmp_path):
    (tmp_path / "again").write_text('#!/bin/sh\n[ "$1" = 0 ] || exec ./again $(($1 - 1))\n')
    (tmp_path / "again").chmod(0o755)
    few, many, tight = (
        record("./again", count, level="exact", max_size=cap) for count, cap in [(0, None), (300, None), (300, 4 * KIB)]
    )
    assert len(capture_file.read(many.path)["images"]) < 200
    assert tight.path.stat().st_size <= 4 * KIB
    for key in "allocated_bytes", "allocation_count":
        assert tight.summary()[key] == pytest.approx(many.summary()[key], rel=0.001)
    assert many.summary()["end_bytes"] == pytest.approx(few.summary()["end_bytes"], abs=KIB)
    assert len(many.summary()["processes"]) == 1


def test_push_sends_nothing_twice_and_loses_nothing_across_a_fold(record, compiled, tmp_path):
    with closed_port() as port, Collector(tmp_path, port).running() as collector:
        run = record(compiled("recycled_workers.c", "-O0"), 1200, 10, push=collector.url, push_every="300ms")
        pushed = sum(export.profiles["alloc_space"].total() for export in collector.exports())
    assert any(process["count"] > 1 for process in run.summary()["processes"])
    assert pushed == run.summary()["allocated_bytes"]


def test_a_pipe_gets_a_folded_capture_too(compiled, tmp_path):
    command = [compiled("recycled_workers.c", "-O0"), 150, STACKS]
    script = 'out=$1; shift; "$0" run -q -o /dev/fd/3 "$@" 3>&1 >/dev/null | cat >"$out"'
    output_of("sh", "-c", script, HEAPTIDE, tmp_path / "piped", *command)
    piped = Capture(tmp_path / "piped")
    assert piped.owned("walk", view="allocated") == 150 * STACKS * BLOCK_BYTES
    assert any(process["count"] > 1 for process in piped.summary()["processes"])


def test_a_workers_growth_over_its_life_outlasts_folding(record, compiled):
    code = """
        import os, subprocess, sys, time

        kept = []
        for generation in range(3):
            if not os.fork():
                for _ in range(40):
                    kept.append(bytearray(300_000))
                    time.sleep(0.01)
                os._exit(0)
            os.wait()
        subprocess.run(sys.argv[1:])
    """
    tables = capture_file.read(record(compiled("recycled_workers.c", "-O0"), 170, STACKS, code=code).path)
    leaks = [curve for curve in tables["life_curves"][1:] if curve["row"] and curve["at_8"] > 8 * MIB]
    assert sum(curve["rising_count"] for curve in leaks) == 3
