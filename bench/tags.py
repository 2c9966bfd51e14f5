"""What tags and suspended tasks cost. Each figure is taken by the workload itself, under `heaptide run`."""

import statistics
import sys
from pathlib import Path

import targets
from measure import execute
from profilers import BENCH, HEAPTIDE
from suite import SOURCES
from table import judge

MOST_ROUNDS = 3


def compare(folder: Path, rounds: int) -> list[list[str]]:
    def figure(piece: str, *options: str) -> float:
        run = ["env", f"PYTHONPATH={BENCH.parent / 'python'}", HEAPTIDE, "run", "-qfo", str(folder / "run.heaptide")]
        command = [*run, *options, sys.executable, str(SOURCES / "tagged_work.py"), piece]
        return statistics.median(float(execute(command).output) for _ in range(min(rounds, MOST_ROUNDS)))

    return [
        ["**Tags and tasks**", ""],
        ["Entering and leaving a tag in Python, ns", judge(figure("tag"), targets.TAG_NS, 0)],
        [
            "A small FastAPI request's CPU time, with `heaptide.asgi` over without",
            judge(figure("middleware"), targets.MIDDLEWARE_CPU_RATIO, 3),
        ],
        [
            "The recorder's share of a core, with `--wall` and 10,000 suspended tasks",
            judge(figure("suspended", "--wall"), targets.SUSPENDED_TASKS_CORE_SHARE, 3),
        ],
    ]
