"""What a snapshot of 8 million objects costs, beside guppy3's census of them."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import targets
from measure import ENVIRONMENT, RunFailed, execute
from profilers import HEAPTIDE
from suite import SOURCES
from table import judge
from targets import MIB

ROWS = 2_000_000
MOST_ROUNDS = 3


class Snapshot(NamedTuple):
    pause_ms: float
    seconds: float
    added_bytes: float
    heap_bytes: float
    objects: float


def workload(rows: int, then: str) -> list[str]:
    return [sys.executable, str(SOURCES / "many_objects.py"), str(rows), then]


def machine_bytes() -> int:
    """The clone, its page tables, its graph and the recorder all show here. The machine must be otherwise idle."""
    fields = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    return 1024 * sum(int(fields[name]) for name in ("AnonPages:", "Shmem:", "PageTables:"))


def snapshot_of(program: "subprocess.Popen[str]", folder: Path) -> Snapshot:
    report = folder / "objects.json"
    most = before = machine_bytes()
    start = time.perf_counter()
    with (
        report.open("w") as out,
        subprocess.Popen([HEAPTIDE, "objects", str(program.pid), "--json"], stdout=out) as look,
    ):
        while look.poll() is None:
            most = max(most, machine_bytes())
            time.sleep(0.005)
    seconds = time.perf_counter() - start
    longest_gap_s = program.communicate()[0]
    if look.returncode:
        raise RunFailed(f"heaptide objects ended with status {look.returncode}")
    found = json.loads(report.read_text())
    return Snapshot(float(longest_gap_s) * 1000, seconds, most - before, found["bytes"], found["count"])


def median_snapshot(rows: int, folder: Path, rounds: int) -> Snapshot:
    snapshots = []
    for _ in range(rounds):
        pipe = subprocess.PIPE
        with subprocess.Popen(workload(rows, "spin"), stdin=pipe, stdout=pipe, text=True, env=ENVIRONMENT) as program:
            if not program.stdout or program.stdout.readline() != "ready\n":
                raise RunFailed("many_objects.py did not start")
            snapshots.append(snapshot_of(program, folder))
    return Snapshot(*map(statistics.median, zip(*snapshots, strict=True)))


def recording(folder: Path, option: str) -> tuple[float, int]:
    """The seconds and the capture's bytes."""
    capture = folder / "run.heaptide"
    return execute([HEAPTIDE, "run", "-qfo", str(capture), option, *workload(ROWS, "end")]).cost, capture.stat().st_size


def compare(folder: Path, rounds: int) -> list[list[str]]:
    large, small = (median_snapshot(rows, folder, min(rounds, MOST_ROUNDS)) for rows in (ROWS, ROWS // 10))
    (counted_s, counted_bytes), (whole_s, whole_bytes) = (
        recording(folder, how) for how in ("--level=count", "--objects")
    )
    return [
        [f"**{large.objects / 1e6:.1f} million objects in {large.heap_bytes / MIB:.0f} MiB**", ""],
        ["`objects PID`: the program's longest pause, ms", judge(large.pause_ms, targets.SNAPSHOT_PAUSE_MS, 1)],
        ["Time to the answer, s", judge(large.seconds, targets.SNAPSHOT_SECONDS, 2)],
        [
            "guppy3's census, with the program stopped, s",
            judge(float(execute(workload(ROWS, "guppy")).output), None, 2),
        ],
        ["Memory, over the heap", judge(large.added_bytes / large.heap_bytes, targets.SNAPSHOT_OVER_HEAP, 2)],
        [
            "Time, over that for a tenth of the objects",
            judge(large.seconds / small.seconds, targets.SNAPSHOT_TENFOLD, 1),
        ],
        [
            "`run --objects`: added to the capture, KiB",
            judge((whole_bytes - counted_bytes) / 1024, targets.SNAPSHOTS_KIB, 0),
        ],
        ["Time while it builds the heap and ends, over `--level count`", judge(whole_s / counted_s, None, 2)],
    ]
