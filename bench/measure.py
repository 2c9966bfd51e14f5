"""Run commands one after another, and record what they cost."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from profilers import Profiler
from suite import Kind, Workload

# A fixed hash seed gives both runs of a pair the same work.
ENVIRONMENT = {**os.environ, "PYTHONHASHSEED": "0"}


class RunFailed(Exception):
    pass


@dataclass
class Run:
    cost: float  # seconds, or a server's seconds for each request
    output: str
    peak_rss_bytes: int = 0
    capture_bytes: int = 0
    p99_latency_s: float = 0.0
    peak_heap_bytes: int = 0  # only heaptide reports it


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
    recorder_shares: list[float] = field(default_factory=list)  # of the profiled program's CPU time
    failed: bool = False
    # Every profiler's result on this workload, for a target that is set by a peer.
    beside: list["Result"] = field(default_factory=list, repr=False, compare=False)

    def median(self, figure: Callable[[Pair], float]) -> float:
        return statistics.median(map(figure, self.pairs))

    def fail(self, cause: str) -> None:
        print(f"bench: {self.profiler.name} on {self.workload.name}: {cause}", file=sys.stderr)
        self.failed = True


# Takes the whole command, the workload within it, and a folder for temporary files.
Meter = Callable[[list[str], Workload, Path], Run]
Rounds = Callable[[Profiler], int]


def execute(command: list[str]) -> Run:
    start = time.perf_counter()
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=ENVIRONMENT)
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


def run_plain(meter: Meter, workload: Workload, *launcher: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        return meter([*launcher, *workload.command], workload, Path(folder))


def capture_bytes(folder: Path) -> int:
    # The peers add suffixes to the capture's name.
    size = sum(file.stat().st_size for file in folder.glob("capture*"))
    if not size:
        raise RunFailed("wrote no capture")
    return size


def run_profiled(meter: Meter, workload: Workload, profiler: Profiler) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        run = meter(profiler.wrap(workload, Path(folder, "capture")), workload, Path(folder))
        run.capture_bytes = capture_bytes(Path(folder))
        return run


def run_round(meter: Meter, workload: Workload, due: list[Result], backwards: bool) -> None:
    """Add a pair to each result. Profilers share a plain run, unless they have a launcher of their own for it."""
    # A plain run stays beside the cheapest profiler that it serves, whose ratio drift would hide first.
    order: list[Result | tuple[str, ...]] = []
    for result in due:
        order.append(result)
        if result.profiler.plain_launcher not in order:
            order.append(result.profiler.plain_launcher)

    plain: dict[tuple[str, ...], Run] = {}
    profiled: list[tuple[Result, Run]] = []
    for step in reversed(order) if backwards else order:
        if isinstance(step, tuple):
            plain[step] = run_plain(meter, workload, *step)
            continue
        try:
            profiled.append((step, run_profiled(meter, workload, step.profiler)))
        except RunFailed as error:
            step.fail(str(error))
    for result, run in profiled:
        pair = Pair(plain[result.profiler.plain_launcher], run)
        if pair.plain.output == run.output:
            result.pairs.append(pair)
        else:
            result.fail(f"printed {run.output[:200]!r} in place of {pair.plain.output[:200]!r}")


def begin_results(workload: Workload, profilers: list[Profiler]) -> list[Result]:
    """An empty result for each of these profilers that can run the workload, which is made ready to run."""
    results = [Result(profiler, workload) for profiler in profilers if workload.kind in profiler.kinds]
    if not results:
        return []
    print(f"bench: {workload.name}", file=sys.stderr)
    if workload.build_command:
        execute(workload.build_command)
    if workload.kind is not Kind.SERVER:
        execute(workload.command)  # warms the page cache
    for each in results:
        each.beside = results
    return results


def compare(meter: Meter, workload: Workload, profilers: list[Profiler], rounds: Rounds) -> list[Result]:
    """Each round runs the workload plain and under each profiler, and every other round reverses the order."""
    results = begin_results(workload, profilers)
    for number in range(max((rounds(result.profiler) for result in results), default=0)):
        due = [result for result in results if number < rounds(result.profiler) and not result.failed]
        run_round(meter, workload, due, backwards=bool(number % 2))
    return results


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
