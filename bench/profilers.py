"""The profilers that are compared, and how each is started."""

import sys
from dataclasses import dataclass
from pathlib import Path

from suite import Kind, Workload

BENCH = Path(__file__).resolve().parent
BUILD = BENCH.parent / "build"
HEAPTIDE = str(BUILD / "bin" / "heaptide")
AGENT = str(BUILD / "lib" / "libheaptide.so")

PYTHON_ONLY = frozenset({Kind.PYTHON})
NATIVE_ONLY = frozenset({Kind.NATIVE, Kind.CHURN})
ANY_PROGRAM = PYTHON_ONLY | NATIVE_ONLY
SERVER = frozenset({Kind.SERVER})  # only for a tool that follows a fork


@dataclass(frozen=True)
class Profiler:
    name: str
    label: str
    kinds: frozenset[Kind]
    launcher: list[str]  # the capture's path comes next
    options: tuple[str, ...] = ()
    fork_options: tuple[str, ...] = ()  # what makes it follow a server's workers
    capture_prefix: str = ""  # joined to the capture's path
    plain_launcher: tuple[str, ...] = ()  # starts the run that it is compared with

    @property
    def is_heaptide(self) -> bool:
        return self.launcher[0] == HEAPTIDE

    def wrap(self, workload: Workload, capture: Path) -> list[str]:
        # A launcher that is itself a Python program takes a script, not an interpreter.
        program = workload.command[1:] if self.launcher[0] == sys.executable else workload.command
        fork_options = self.fork_options if workload.kind is Kind.SERVER else ()
        return [*self.launcher, f"{self.capture_prefix}{capture}", *fork_options, *self.options, *program]


_HEAPTIDE = [HEAPTIDE, "run", "-q", "-f", "-o"]
_MEMRAY = [sys.executable, "-m", "memray", "run", "-q", "-f", "-o"]
_DDTRACE = [sys.executable, str(BENCH / "ddtrace_heap.py")]
_TRACEMALLOC = [sys.executable, str(BENCH / "tracemalloc_snapshot.py")]
_SCALENE = [sys.executable, "-m", "scalene", "run", "-o"]  # "run" only writes a file: "view" is what opens a browser
_JEMALLOC = ("env", "LD_PRELOAD=libjemalloc.so.2")
_VMPROF = [sys.executable, "-m", "vmprof", "--period=0.01", "--lines", "-o"]
_PY_SPY = [str(Path(sys.executable).with_name("py-spy")), "record", "--rate=100", "--format=raw", "-o"]

DEFAULT = Profiler("heaptide", "heaptide", ANY_PROGRAM | SERVER, _HEAPTIDE, ("--",))
COUNT = Profiler("count", "heaptide `--level count`", ANY_PROGRAM, _HEAPTIDE, ("--level", "count", "--"))
EXACT = Profiler("exact", "heaptide `--exact`", ANY_PROGRAM | SERVER, _HEAPTIDE, ("--exact", "--"))
EXACT_NATIVE = Profiler(
    "exact-native", "heaptide `--exact --native`", PYTHON_ONLY, _HEAPTIDE, ("--exact", "--native", "--")
)
# The default cap would end the log early, and make it look cheap.
EVENTS = Profiler(
    "events", "heaptide `--exact --events`", PYTHON_ONLY, _HEAPTIDE, ("--exact", "--events", "--max-size=64GiB", "--")
)
MEMRAY_ALL = Profiler(
    "memray-all", "memray `--trace-python-allocators`", PYTHON_ONLY, _MEMRAY, ("--trace-python-allocators",)
)


def _of_time(name: str, label: str, kinds: frozenset[Kind], launcher: list[str], *options: str) -> Profiler:
    """All take 100 samples a second."""
    return Profiler(name, label, kinds, launcher, options)


CPU_ONLY = _of_time("cpu-only", "heaptide `--cpu --no-memory`", ANY_PROGRAM, _HEAPTIDE, "--cpu", "--no-memory", "--")
CPU = _of_time("cpu", "heaptide `--cpu`", ANY_PROGRAM | SERVER, _HEAPTIDE, "--cpu", "--")
WALL = _of_time("wall", "heaptide `--wall`", ANY_PROGRAM, _HEAPTIDE, "--wall", "--")
# The settings that are meant to be left on. They cost about as much as the noise, and so need the most rounds.
CHEAPEST = (DEFAULT, CPU_ONLY, CPU)
PROFILERS = [
    DEFAULT,
    CPU_ONLY,
    CPU,
    WALL,
    COUNT,
    EXACT,
    EXACT_NATIVE,
    EVENTS,
    Profiler("ddtrace", "ddtrace heap sampler", PYTHON_ONLY | SERVER, _DDTRACE),
    Profiler("memray", "memray", PYTHON_ONLY | SERVER, _MEMRAY, fork_options=("--follow-fork",)),
    MEMRAY_ALL,
    Profiler("scalene", "Scalene", PYTHON_ONLY | SERVER, _SCALENE, ("--memory",)),
    Profiler("tracemalloc", "tracemalloc, one frame", PYTHON_ONLY | SERVER, _TRACEMALLOC),
    # Both runs of a pair use jemalloc, so that its speed as an allocator does not count.
    Profiler(
        "jemalloc",
        "jemalloc's profiler, over jemalloc",
        ANY_PROGRAM | SERVER,
        list(_JEMALLOC),
        capture_prefix="MALLOC_CONF=prof:true,prof_final:true,prof_prefix:",
        plain_launcher=_JEMALLOC,
    ),
    Profiler("heaptrack", "heaptrack `--raw`", NATIVE_ONLY, ["heaptrack", "--raw", "-o"]),
    _of_time("vmprof", "vmprof `--lines`", PYTHON_ONLY, _VMPROF),
    _of_time("py-spy", "py-spy", PYTHON_ONLY, _PY_SPY, "--"),
]
