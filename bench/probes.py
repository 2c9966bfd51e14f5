"""Single costs, as rows of a table: that of the dormant library, and those that could grow with a program."""

import json
import operator
import statistics
from pathlib import Path

import targets
from measure import RunFailed, execute, in_turn, median_of_pairs, printed_by, run_plain, wall_time
from profilers import AGENT, COUNT, DEFAULT, EXACT, HEAPTIDE, Profiler
from suite import Kind, Workload, compile_command
from table import judge

PROCESSES = 2000
SMALL_HEAP_BLOCKS, LARGE_HEAP_BLOCKS = 10_000, 10_000_000
TREE_LEAVES = 333_334  # each makes three stack nodes


def build_probe(folder: Path) -> str:
    execute(compile_command("probe.c", probe := str(folder / "probe")))
    return probe


def under(profiler: Profiler, capture: Path, *command: str) -> list[str]:
    return profiler.wrap(Workload("probe", Kind.NATIVE, list(command)), capture)


def dormant(folder: Path, rounds: int) -> list[list[str]]:
    calls = [build_probe(folder), "calls", "0"]
    preloaded, plain = in_turn([printed_by("env", f"LD_PRELOAD={AGENT}", *calls), printed_by(*calls)], rounds)
    added_ns = median_of_pairs(operator.sub, preloaded, plain)
    return [
        ["**The dormant library**", "ns"],
        ["A call to malloc or free without it", f"{statistics.median(plain):.1f}"],
        ["Added to each", judge(added_ns, targets.DORMANT_CALL_NS, 1)],
    ]


def short_processes(probe: str, capture: Path, rounds: int) -> list[str]:
    command = [probe, "processes", str(PROCESSES)]
    trials = [lambda: execute(under(DEFAULT, capture, *command)).cost, lambda: execute(command).cost]
    added_ms = median_of_pairs(operator.sub, *in_turn(trials, rounds)) * 1000 / PROCESSES
    return [f"Added to each of {PROCESSES:,} short processes, ms", judge(added_ms, targets.SHORT_PROCESS_MS, 2)]


def large_heap(probe: str, capture: Path, rounds: int, profiler: Profiler) -> list[str]:
    heaps = (LARGE_HEAP_BLOCKS, SMALL_HEAP_BLOCKS)
    trials = [printed_by(*under(profiler, capture, probe, "calls", str(blocks))) for blocks in heaps]
    ratio = median_of_pairs(operator.truediv, *in_turn(trials, rounds))
    return [
        f"A call beside {heaps[0]:,} live blocks over one beside {heaps[1]:,}, {profiler.label}",
        judge(ratio, targets.LARGE_OVER_SMALL_HEAP, 1),
    ]


def many_stacks(probe: str, capture: Path, rounds: int) -> list[list[str]]:
    execute(under(EXACT, capture, probe, "stacks", str(TREE_LEAVES)))
    summary = Workload("summary", Kind.NATIVE, [HEAPTIDE, "summary", str(capture)])
    nodes = json.loads(execute([*summary.command, "--json"]).output)["stack_nodes"]
    if nodes < 1_000_000:
        raise RunFailed(f"the probe made only {nodes:,} stack nodes")
    runs = [run_plain(wall_time, summary) for _ in range(rounds)]
    seconds = statistics.median(run.cost for run in runs)
    mib = max(run.peak_rss_bytes for run in runs) / targets.MIB
    return [
        [f"`summary` of {nodes:,} stack nodes, s", judge(seconds, targets.MILLION_NODES_SECONDS, 2)],
        ["Its peak resident memory, MiB", judge(mib, targets.MILLION_NODES_MIB, 0)],
    ]


def scale(folder: Path, rounds: int) -> list[list[str]]:
    setting = (build_probe(folder), folder / "capture", rounds)
    return [
        ["**Scale**", ""],
        short_processes(*setting),
        *(large_heap(*setting, profiler) for profiler in (DEFAULT, COUNT, EXACT)),
        *many_stacks(*setting),
    ]
