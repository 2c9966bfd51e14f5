"""The profilers that are compared, and how each is started."""

import sys
from dataclasses import dataclass
from pathlib import Path

from suite import Kind, Workload

BENCH = Path(__file__).resolve().parent
HEAPTIDE = str(BENCH.parent / "build" / "bin" / "heaptide")

ANY_PROGRAM = frozenset(Kind)
PYTHON_ONLY = frozenset({Kind.PYTHON})
NATIVE_ONLY = ANY_PROGRAM - PYTHON_ONLY


@dataclass(frozen=True)
class Profiler:
    name: str
    label: str
    kinds: frozenset[Kind]
    launcher: list[str]  # the capture's path comes next
    options: tuple[str, ...] = ()
    runs_under_valgrind: bool = True

    @property
    def is_heaptide(self) -> bool:
        return self.launcher[0] == HEAPTIDE

    def wrap(self, workload: Workload, capture: Path) -> list[str]:
        # A launcher that is itself a Python program takes a script, not an interpreter.
        program = workload.command[1:] if self.launcher[0] == sys.executable else workload.command
        return [*self.launcher, str(capture), *self.options, *program]


_HEAPTIDE = [HEAPTIDE, "run", "-q", "-f", "-o"]
_MEMRAY = [sys.executable, "-m", "memray", "run", "-q", "-f", "-o"]

DEFAULT = Profiler("heaptide", "heaptide", ANY_PROGRAM, _HEAPTIDE, ("--",))
EXACT = Profiler("exact", "heaptide `--exact`", ANY_PROGRAM, _HEAPTIDE, ("--exact", "--"))
EXACT_NATIVE = Profiler(
    "exact-native", "heaptide `--exact --native`", PYTHON_ONLY, _HEAPTIDE, ("--exact", "--native", "--")
)
PROFILERS = [
    DEFAULT,
    EXACT,
    EXACT_NATIVE,
    Profiler("ddtrace", "ddtrace heap sampler", PYTHON_ONLY, [sys.executable, str(BENCH / "ddtrace_heap.py")]),
    Profiler("memray", "memray", PYTHON_ONLY, _MEMRAY),
    Profiler("memray-all", "memray `--trace-python-allocators`", PYTHON_ONLY, _MEMRAY, ("--trace-python-allocators",)),
    # Under valgrind heaptrack's hooks do not reach the program, which would make it look free.
    Profiler("heaptrack", "heaptrack `--raw`", NATIVE_ONLY, ["heaptrack", "--raw", "-o"], runs_under_valgrind=False),
]
