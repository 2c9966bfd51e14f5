"""The CPU time that profilers add to libraries with built-in allocators and thread pools.

The method is that of duet.py, but each run reports the CPU time of its import and of its work itself.
"""

import os
import statistics
from pathlib import Path
from typing import NamedTuple

import duet
import table
import targets
from profilers import BUILD, HEAPTIDE
from suite import SOURCES

PYTHON = str(BUILD / "bench-libraries-venv" / "bin" / "python")
LIBRARIES = ("polars", "pyarrow", "duckdb")
PEER_ROUNDS = 3
# These allocators give pages back by the clock, which makes two plain runs differ by up to 8%.
STEADY = {
    "PYTHONHASHSEED": "0",
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:-1,muzzy_decay_ms:-1",
    "MIMALLOC_PURGE_DELAY": "-1",
}


class Seconds(NamedTuple):
    of_import: float
    of_work: float


def run_together(commands: list[list[str]]) -> list[Seconds]:
    outputs = duet.run_together(commands, os.environ | STEADY)
    return [Seconds(*map(float, output.split())) for output in outputs]


def added_cost(launcher: list[str], library: str, rounds: int) -> tuple[float, float]:
    """The median ratio of the work's CPU time, and the median milliseconds that the import gains."""
    script = [str(SOURCES / "data_libraries.py"), library]
    pairs = []
    for number in range(rounds):
        order = -1 if number % 2 else 1
        pairs.append(run_together([[PYTHON, *script], [*launcher, *script]][::order])[::order])
    return (
        statistics.median(profiled.of_work / plain.of_work for plain, profiled in pairs),
        statistics.median(1000 * (profiled.of_import - plain.of_import) for plain, profiled in pairs),
    )


def compare(folder: Path, rounds: int) -> list[list[str]]:
    output = ["-q", "-f", "-o", str(folder / "capture")]
    launchers = {
        "heaptide": [HEAPTIDE, "run", *output, PYTHON],
        "heaptide `--exact`": [HEAPTIDE, "run", *output, "--exact", PYTHON],
        "memray": [PYTHON, "-m", "memray", "run", *output],
    }
    rows = [["CPU time over the plain run", *LIBRARIES, *(f"ms added to `import {name}`" for name in LIBRARIES)]]
    for name, launcher in launchers.items():
        is_default = name == "heaptide"
        costs = [added_cost(launcher, each, rounds if is_default else min(rounds, PEER_ROUNDS)) for each in LIBRARIES]
        ratios = (table.judge(ratio, targets.LIBRARY_CPU_RATIO if is_default else None, 3) for ratio, _ in costs)
        imports = (table.judge(added, targets.LIBRARY_IMPORT_MS if is_default else None, 0) for _, added in costs)
        rows.append([name, *ratios, *imports])
    return rows
