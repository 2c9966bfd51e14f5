"""Benchmarks from the installed pyperformance, as a check that heaptide is not tuned to its own workloads."""

import sys
from importlib.metadata import distribution

import duet
from measure import Result, Rounds
from profilers import DEFAULT, EXACT, Profiler
from suite import Kind, Workload

# The loops that take about half a second. These benchmarks need only the standard library and pyperf.
BENCHMARKS = {
    "async_tree": 1,
    "chaos": 6,
    "comprehensions": 25_000,
    "coroutines": 20,
    "deepcopy": 1_300,
    "deltablue": 130,
    "float": 4,
    "generators": 10,
    "go": 3,
    "json_dumps": 35,
    "json_loads": 900,
    "logging": 5_000,
    "nbody": 4,
    "nqueens": 6,
    "pickle": 80,
    "pidigits": 3,
    "raytrace": 2,
    "regex_compile": 2,
    "richards": 10,
    "sqlite_synth": 200_000,
    "xml_etree": 5,
}
# For the scripts that hold several benchmarks. Without any, a script runs its first.
ARGUMENTS = {
    "async_tree": ["none"],
    "logging": ["format"],
    "pickle": ["--pure-python", "pickle"],
    "xml_etree": ["process"],
}


def workload(name: str) -> Workload:
    script = distribution("pyperformance").locate_file(
        f"pyperformance/data-files/benchmarks/bm_{name}/run_benchmark.py"
    )
    # As pyperf's worker, the script does the loops itself, and neither calibrates nor starts other processes.
    once = ["--worker", "--worker-task=0", "--values=1", "--warmups=0", f"--loops={BENCHMARKS[name]}"]
    return Workload(
        name, Kind.PYTHON, [sys.executable, str(script), *once, *ARGUMENTS.get(name, [])], prints_its_time=True
    )


def compare(names: list[str], profilers: list[Profiler], rounds: Rounds) -> list[Result]:
    levels = [profiler for profiler in profilers if profiler in (DEFAULT, EXACT)]
    workloads = (workload(name) for name in BENCHMARKS if name in names)
    return [result for each in workloads for result in duet.compare(each, levels, rounds)]
