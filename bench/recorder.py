"""What the recorder costs where the profilers' section cannot show it: in a long run, an idle one and a brief one."""

import operator
import sys
from pathlib import Path

import duet
import targets
from measure import execute, in_turn, median_of_pairs
from probes import under
from profilers import DEFAULT
from suite import SOURCES, Kind, Workload
from table import judge

LONG_RUN_S = 15
START_ROUNDS = 51


def long_run_share() -> float:
    script = [sys.executable, str(SOURCES / "json_roundtrip.py")]
    scale = 2 * LONG_RUN_S / execute([*script, "2"]).cost
    return duet.recorder_share(Workload("long", Kind.PYTHON, [*script, str(scale)]), DEFAULT)


def added_start_ms(capture: Path) -> float:
    command = [sys.executable, "-c", "pass"]
    trials = [lambda: execute(under(DEFAULT, capture, *command)).cost, lambda: execute(command).cost]
    return 1000 * median_of_pairs(operator.sub, *in_turn(trials, START_ROUNDS))


def compare(folder: Path, _rounds: int) -> list[list[str]]:
    capture = folder / "capture"
    idle_share = float(execute(under(DEFAULT, capture, sys.executable, str(SOURCES / "idle.py"))).output)
    return [
        ["**The recorder**", ""],
        [
            f"Its CPU time over the program's, in about {LONG_RUN_S} s of json_roundtrip",
            judge(long_run_share(), targets.LONG_RUN_RECORDER_SHARE, 3),
        ],
        ["Its share of a core beside an idle process of 1 GiB", judge(idle_share, targets.IDLE_RECORDER_CORE_SHARE, 4)],
        ["Wall time added to `python -c pass`, ms", judge(added_start_ms(capture), targets.PYTHON_START_MS, 1)],
    ]
