"""Measure heaptide and its peers side by side, and print each section's Markdown table as soon as it is done.

A figure is the median over the rounds of the profiled run against the plain one; duet.py has the method for CPU time.
The status is 1 if a run failed, but not for a missed target. --tools applies to the sections "profilers",
"pyperformance" and "server", and --workloads to the first two.
"""

import argparse
import platform
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duet
import libraries
import measure
import objects
import probes
import pyperformance_suite
import recorder
import rust_allocators
import server
import table
import tags
from measure import Result
from profilers import CHEAPEST, PROFILERS, Profiler
from suite import PYTHON_WORKLOADS, all_workloads


def rounds(options: argparse.Namespace, profiler: Profiler) -> int:
    if profiler in CHEAPEST:
        return int(options.cheap_rounds or options.rounds)
    return int(options.rounds if profiler.is_heaptide else options.peer_rounds)


def chosen_profilers(options: argparse.Namespace) -> list[Profiler]:
    return [profiler for profiler in PROFILERS if profiler.name in options.tools]


def print_rounds(results: list[Result]) -> None:
    names_by_count: dict[int, dict[str, None]] = {}
    for result in results:
        if not result.failed:
            names_by_count.setdefault(len(result.pairs), {})[result.profiler.name] = None
    counts = (f"{count} for {', '.join(names)}" for count, names in sorted(names_by_count.items(), reverse=True))
    print(f"\nCPython {platform.python_version()}. Rounds: {'; '.join(counts)}.")


def profilers_section(options: argparse.Namespace, folder: Path) -> list[Result]:
    results = [
        result
        for workload in all_workloads(folder, options.scale)
        if workload.name in options.workloads
        for result in duet.compare(workload, chosen_profilers(options), partial(rounds, options))
    ]
    if results:
        print(*(table.render(figure, results, PYTHON_WORKLOADS) for figure in table.FIGURES), sep="\n\n")
        print_rounds(results)
        print(f"Scale {options.scale:g}. ✓ meets its target; ✗ misses the target that follows it.")
        print("A peer's time is that of its whole command, and its memory that of its largest process.")
    return results


def pyperformance_section(options: argparse.Namespace, _folder: Path) -> list[Result]:
    results = pyperformance_suite.compare(options.workloads, chosen_profilers(options), partial(rounds, options))
    if results:
        print(table.render(table.PROGRAM_TIME, results, pyperformance_suite.BENCHMARKS))
        print_rounds(results)
    return results


def server_section(options: argparse.Namespace, folder: Path) -> list[Result]:
    results = server.compare(folder, options.seconds, chosen_profilers(options), partial(rounds, options))
    if results:
        print(table.markdown(server.rows(results)))
        print_rounds(results)
        print(f"{server.WORKERS} workers, and wrk with {server.CONNECTIONS} connections for {options.seconds} s.")
    return results


COMPARING_SECTIONS = {"profilers": profilers_section, "pyperformance": pyperformance_section, "server": server_section}
TIMED_SECTIONS: dict[str, Callable[[Path, int], list[list[str]]]] = {
    "dormant": probes.dormant,
    "libraries": libraries.compare,
    "objects": objects.compare,
    "recorder": recorder.compare,
    "rust": rust_allocators.compare,
    "scale": probes.scale,
    "tags": tags.compare,
}


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    workloads = [workload.name for workload in all_workloads(Path(), scale=1)]
    for option, names in (
        ("--sections", [*COMPARING_SECTIONS, *TIMED_SECTIONS]),
        ("--tools", [profiler.name for profiler in PROFILERS]),
        ("--workloads", [*workloads, *pyperformance_suite.BENCHMARKS]),
    ):
        parser.add_argument(option, nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    cheapest = ", ".join(profiler.name for profiler in CHEAPEST)
    parser.add_argument("--rounds", type=positive_integer, default=5, help="for heaptide (default: %(default)s)")
    parser.add_argument("--cheap-rounds", type=positive_integer, help=f"in place of --rounds for the tools {cheapest}")
    parser.add_argument("--peer-rounds", type=positive_integer, default=1, help="for the others (default: %(default)s)")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="size of our own Python and churn workloads (default: %(default)s)"
    )
    parser.add_argument(
        "--seconds", type=positive_integer, default=30, help="of load on the server, each run (default: %(default)s)"
    )
    return parser.parse_args()


def run_section(name: str, options: argparse.Namespace, folder: Path) -> bool:
    """Return whether every run succeeded."""
    if name in TIMED_SECTIONS:
        print(table.markdown(TIMED_SECTIONS[name](folder, options.rounds)))
        return True
    results = COMPARING_SECTIONS[name](options, folder)
    if not results:
        print(f"bench: none of these tools runs any of these workloads in {name}", file=sys.stderr)
    return not any(result.failed for result in results)


def main() -> int:
    options = parse_options()
    succeeded = True
    for name in options.sections:
        print(f"bench: section {name}", file=sys.stderr)
        start = time.perf_counter()
        try:
            with tempfile.TemporaryDirectory() as folder:
                succeeded &= run_section(name, options, Path(folder))
        except measure.RunFailed as error:
            print(f"bench: {error}", file=sys.stderr)
            succeeded = False
        print(flush=True)
        print(f"bench: section {name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return int(not succeeded)


if __name__ == "__main__":
    sys.exit(main())
