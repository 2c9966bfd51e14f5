"""Measure heaptide and its peers side by side, and print a Markdown table for each section.

Each round runs a workload plain and under each profiler, and every other round reverses the order. A figure is the
median over the rounds of the profiled run against the plain one. The status is 1 if a run failed, but not for a missed
target. --tools, --workloads, --peer-rounds and --scale apply to the section "profilers", which is also the only one
that --instructions runs.
"""

import argparse
import platform
import sys
import tempfile
from pathlib import Path

import measure
import probes
import rust_allocators
import table
import targets
from measure import Result
from profilers import DEFAULT, PROFILERS, Profiler
from suite import Workload, all_workloads

TIMED_SECTIONS = {"dormant": probes.dormant, "rust": rust_allocators.compare, "scale": probes.scale}


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, names in (
        ("--sections", ["profilers", *TIMED_SECTIONS]),
        ("--tools", [profiler.name for profiler in PROFILERS]),
        ("--workloads", [workload.name for workload in all_workloads(Path(), scale=1)]),
    ):
        parser.add_argument(option, nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--rounds", type=positive_integer, default=11, help="for heaptide (default: %(default)s)")
    parser.add_argument("--peer-rounds", type=positive_integer, default=1, help="for the others (default: %(default)s)")
    parser.add_argument(
        "--scale", type=float, default=0.5, help="size of the Python and churn workloads (default: %(default)s)"
    )
    parser.add_argument("--instructions", action="store_true", help="count with cachegrind, once, in place of timing")
    return parser.parse_args()


def collect(options: argparse.Namespace, workloads: list[Workload]) -> list[Result]:
    def rounds(profiler: Profiler) -> int:
        if options.instructions:
            return 1
        return int(options.rounds if profiler.is_heaptide else options.peer_rounds)

    meter = measure.instructions if options.instructions else measure.wall_time
    profilers = [profiler for profiler in PROFILERS if profiler.name in options.tools]
    if options.instructions:
        profilers = [profiler for profiler in profilers if profiler.runs_under_valgrind]
    collected = []
    for workload in workloads:
        if results := [Result(profiler, workload) for profiler in profilers if workload.kind in profiler.kinds]:
            print(f"bench: {workload.name}", file=sys.stderr)
            measure.compare(meter, workload, results, rounds)
            collected += results
    return collected


def report(options: argparse.Namespace, results: list[Result]) -> None:
    sections = table.INSTRUCTION_SECTIONS if options.instructions else table.TIME_SECTIONS
    columns = list(dict.fromkeys(result.workload.name for result in results))
    rows = [row for profiler in PROFILERS if (row := [result for result in results if result.profiler is profiler])]
    print(table.render(sections, columns, rows))
    print(f"\nCPython {platform.python_version()}, scale {options.scale:g}.")
    if options.instructions:
        return
    print(f"Rounds: {options.rounds} for heaptide, {options.peer_rounds} for the others.")
    print("✓ meets its target; ✗ misses the target that follows it.")
    print("Times include each tool's start-up. heaptrack's memory is that of its largest process.")
    if any(result.profiler is DEFAULT and not result.failed for result in results):
        startup = table.judge(measure.startup_seconds() * 1000, targets.STARTUP_SECONDS * 1000, decimals=1)
        print(f"`heaptide run true`, ms: {startup}")


def compare_profilers(options: argparse.Namespace, build_folder: Path) -> bool:
    """Return whether every run succeeded."""
    workloads = all_workloads(build_folder, options.scale)
    results = collect(options, [workload for workload in workloads if workload.name in options.workloads])
    if not results:
        sys.exit("bench: none of these tools runs any of these workloads")
    report(options, results)
    return not any(result.failed for result in results)


def main() -> int:
    options = parse_options()
    succeeded = True
    with tempfile.TemporaryDirectory() as folder:
        if "profilers" in options.sections:
            succeeded = compare_profilers(options, Path(folder))
        for name, measure_section in TIMED_SECTIONS.items():
            if name in options.sections and not options.instructions:
                print(f"bench: {name}", file=sys.stderr)
                print(f"\n{table.markdown(measure_section(Path(folder), options.rounds))}", flush=True)
    return int(not succeeded)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except measure.RunFailed as error:
        sys.exit(f"bench: {error}")
