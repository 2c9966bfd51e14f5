"""The CPU time that a profiler adds to a program, to about half a percent on a noisy machine.

The plain and the profiled command run at the same time on one core, so that both meet the same noise, and each has its
own CPU time. Sharing a core stretches wall time, by which heaptide's recorder paces itself, so the recorder is measured
in runs of its own.
"""

import json
import os
import subprocess
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from measure import ENVIRONMENT, Pair, Result, Rounds, Run, RunFailed, begin_results, capture_bytes, execute
from profilers import BUILD, HEAPTIDE, Profiler
from suite import Workload, compile_command

MOST_RUNS_ALONE = 3


@cache
def timer() -> str:
    execute(compile_command("timer.c", program := str(BUILD / "bench-timer")))
    return program


def run_together(commands: list[list[str]], environment: dict[str, str] = ENVIRONMENT) -> list[str]:
    """What each command prints."""
    on_one_core = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
    with tempfile.TemporaryDirectory() as folder:
        children = []
        for number, command in enumerate(commands):
            with Path(folder, f"out{number}").open("w") as out, Path(folder, f"err{number}").open("w") as err:
                words = [*on_one_core, *command]
                children.append(
                    subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=environment)
                )
        for number, status in enumerate([child.wait() for child in children]):
            if status:
                cause = Path(folder, f"err{number}").read_text(errors="replace").strip()[-2000:]
                raise RunFailed(f"{' '.join(commands[number])} ended with status {status}: {cause}")
        return [Path(folder, f"out{number}").read_text() for number in range(len(commands))]


def timed(report: Path, command: list[str]) -> list[str]:
    return [timer(), str(report), *command]


def read_run(report: Path, workload: Workload, output: str) -> Run:
    seconds, kib = report.read_text().split()
    return Run(float(seconds), workload.result_in(output), int(kib) * 1024)


def profiled_command(workload: Workload, profiler: Profiler, folder: Path) -> list[str]:
    """The program's figures go to the file `program`. A peer's are those of its whole command."""
    if profiler.is_heaptide:
        inside = replace(workload, command=timed(folder / "program", workload.command))
        return profiler.wrap(inside, folder / "capture")
    return timed(folder / "program", profiler.wrap(workload, folder / "capture"))


def run_pair(workload: Workload, profiler: Profiler, backwards: bool) -> Pair:
    order = -1 if backwards else 1
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        commands = [
            timed(folder / "plain", [*profiler.plain_launcher, *workload.command]),
            profiled_command(workload, profiler, folder),
        ]
        outputs = run_together(commands[::order])[::order]
        pair = Pair(
            read_run(folder / "plain", workload, outputs[0]), read_run(folder / "program", workload, outputs[1])
        )
        pair.profiled.capture_bytes = capture_bytes(folder)
        if profiler.is_heaptide:
            summary = json.loads(execute([HEAPTIDE, "summary", "--json", str(folder / "capture")]).output)
            pair.profiled.peak_heap_bytes = summary["peak_bytes"]
    if pair.plain.output not in pair.profiled.output:  # heaptrack adds lines of its own
        raise RunFailed(f"printed {pair.profiled.output[:200]!r} in place of {pair.plain.output[:200]!r}")
    return pair


def recorder_share(workload: Workload, profiler: Profiler) -> float:
    """The CPU time that is used outside the program, over the program's."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        execute(timed(folder / "all", profiled_command(workload, profiler, folder)))
        return read_run(folder / "all", workload, "").cost / read_run(folder / "program", workload, "").cost - 1


def measure(result: Result, rounds: int) -> None:
    workload, profiler = result.workload, result.profiler
    try:
        result.pairs = [run_pair(workload, profiler, bool(number % 2)) for number in range(rounds)]
        if profiler.is_heaptide:
            runs = min(rounds // 2 or 1, MOST_RUNS_ALONE)
            result.recorder_shares = [recorder_share(workload, profiler) for _ in range(runs)]
    except RunFailed as error:
        result.fail(str(error))


def compare(workload: Workload, profilers: list[Profiler], rounds: Rounds) -> list[Result]:
    """The result of each of these profilers that can run the workload."""
    results = begin_results(workload, profilers)
    for result in results:
        measure(result, rounds(result.profiler))
    return results
