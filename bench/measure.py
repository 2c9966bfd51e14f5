"""Run commands, alone or in pairs of plain and profiled, and record what they cost."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from profilers import DEFAULT, HEAPTIDE, Profiler
from suite import Kind, Workload

STARTUP_ROUNDS = 51


class RunFailed(Exception):
    pass


@dataclass
class Run:
    cost: float  # seconds, or instructions
    output: str
    peak_rss_bytes: int = 0
    capture_bytes: int = 0
    # Only heaptide reports these.
    symbols_s: float = 0.0
    peak_heap_bytes: int = 0
    stack_nodes: int = 0


@dataclass(frozen=True)
class Pair:
    plain: Run
    profiled: Run


def cost_ratio(pair: Pair) -> float:
    return pair.profiled.cost / pair.plain.cost


def capture_kib(pair: Pair) -> float:
    return pair.profiled.capture_bytes / 1024


@dataclass
class Result:
    """One profiler on one workload."""

    profiler: Profiler
    workload: Workload
    pairs: list[Pair] = field(default_factory=list)
    failed: bool = False
    # Every profiler's result on this workload, for a target that is set by a peer.
    beside: list["Result"] = field(default_factory=list, repr=False, compare=False)

    def median(self, figure: Callable[[Pair], float]) -> float:
        return statistics.median(map(figure, self.pairs))


# Takes the whole command, the workload within it, and a folder for temporary files.
Meter = Callable[[list[str], Workload, Path], Run]


def execute(command: list[str]) -> Run:
    # A fixed hash seed gives both runs of a pair the same work.
    environment = {**os.environ, "PYTHONHASHSEED": "0"}
    start = time.perf_counter()
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=environment)
    except OSError as error:
        raise RunFailed(error) from error
    seconds = time.perf_counter() - start
    if done.returncode:
        raise RunFailed(f"{command[0]} ended with status {done.returncode}: {done.stderr.strip()[-2000:]}")
    return Run(seconds, done.stdout)


def wall_time(command: list[str], workload: Workload, folder: Path) -> Run:
    # A child's high-water mark starts at its parent's size. GNU time is a far smaller parent than this interpreter.
    report = folder / "peak-rss-kib"
    run = execute(["time", "--format=%M", f"--output={report}", *command])
    run.peak_rss_bytes = int(report.read_text()) * 1024
    return run


def instructions(command: list[str], workload: Workload, folder: Path) -> Run:
    """Count the profiled program alone: a recorder works by the clock, which valgrind stretches."""
    cachegrind = ["valgrind", "-q", "--tool=cachegrind", "--cache-sim=no", "--trace-children=yes"]
    run = execute([*cachegrind, f"--cachegrind-out-file={folder}/cachegrind.%p", *command])
    run.cost = 0
    for report in folder.glob("cachegrind.*"):
        lines = report.read_text(errors="replace").splitlines()
        fields = {line.split()[0]: line.split()[1] for line in lines if line.startswith(("cmd:", "summary:"))}
        if Path(fields["cmd:"]).name == Path(workload.command[0]).name:
            run.cost += int(fields["summary:"])
    if not run.cost:
        raise RunFailed(f"cachegrind did not see {workload.command[0]}")
    return run


def run_plain(meter: Meter, workload: Workload) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        return meter(workload.command, workload, Path(folder))


def run_profiled(meter: Meter, workload: Workload, profiler: Profiler, expected_output: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "capture")
        run = meter(profiler.wrap(workload, capture), workload, Path(folder))
        # heaptrack adds its own lines to the output, and the peers add suffixes to the capture's name.
        if expected_output not in run.output:
            raise RunFailed(f"printed {run.output!r} in place of {expected_output!r}")
        run.capture_bytes = sum(file.stat().st_size for file in Path(folder).glob("capture*"))
        if not run.capture_bytes:
            raise RunFailed("wrote no capture")
        if profiler.is_heaptide:
            summary = json.loads(execute([HEAPTIDE, "summary", "--json", str(capture)]).output)
            run.peak_rss_bytes = summary["peak_rss_bytes"]  # the kernel's figure may be the recorder's
            run.symbols_s = summary["symbols_s"]
            run.peak_heap_bytes = summary["peak_bytes"]
            run.stack_nodes = summary["stack_nodes"]
        return run


def compare(meter: Meter, workload: Workload, results: list[Result], rounds: Callable[[Profiler], int]) -> None:
    """Fill in the results. The profilers of a round share one plain run."""
    if workload.build_command:
        execute(workload.build_command)
    expected_output = execute(workload.command).output  # also warms the page cache
    for each in results:
        each.beside = results

    for number in range(max(rounds(result.profiler) for result in results)):
        due = [result for result in results if number < rounds(result.profiler) and not result.failed]
        if not due:
            return
        # The plain run (None) stays beside the cheapest profiler, whose ratio drift would hide first.
        order = [due[0], None, *due[1:]]
        profiled: list[tuple[Result, Run]] = []
        for result in reversed(order) if number % 2 else order:
            if result is None:
                plain = run_plain(meter, workload)
                continue
            try:
                profiled.append((result, run_profiled(meter, workload, result.profiler, expected_output)))
            except RunFailed as error:
                print(f"bench: {result.profiler.name} on {workload.name}: {error}", file=sys.stderr)
                result.failed = True
        for result, run in profiled:
            result.pairs.append(Pair(plain, run))


def startup_seconds() -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = DEFAULT.wrap(Workload("true", Kind.NATIVE, ["true"]), Path(folder, "capture"))
        return statistics.median(execute(command).cost for _ in range(STARTUP_ROUNDS))


def in_turn(trials: Sequence[Callable[[], float]], rounds: int) -> list[list[float]]:
    """Each trial's figure in each round. Every other round reverses the order."""
    figures: list[list[float]] = [[] for _ in trials]
    for number in range(rounds):
        for index in sorted(range(len(trials)), reverse=bool(number % 2)):
            figures[index].append(trials[index]())
    return figures


def median_of_pairs(combine: Callable[[float, float], float], first: list[float], second: list[float]) -> float:
    return statistics.median(map(combine, first, second))


def printed_by(*command: str) -> Callable[[], float]:
    """A trial of a program that times itself."""
    return lambda: float(execute(list(command)).output)
