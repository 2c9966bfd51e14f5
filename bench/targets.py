"""What heaptide may cost. A ratio is the CPU time in the program, over the plain run's."""

from measure import Result, capture_kib, cost_ratio
from profilers import COUNT, CPU, CPU_ONLY, DEFAULT, EVENTS, EXACT, EXACT_NATIVE, MEMRAY_ALL
from suite import Kind

MIB = 1 << 20

PYTHON_START_MS = 4
LONG_RUN_RECORDER_SHARE = 0.01
IDLE_RECORDER_CORE_SHARE = 0.002
SERVER_THROUGHPUT = 0.97
SERVER_P99 = 1.05
DORMANT_CALL_NS = 1.0
RUST_OVER_RE_MEMORY = 1.0
LIBRARY_CPU_RATIO = 1.03
LIBRARY_IMPORT_MS = 20
SHORT_PROCESS_MS = 1.0
LARGE_OVER_SMALL_HEAP = 1.0
MILLION_NODES_SECONDS = 1.0
MILLION_NODES_MIB = 300
MILLION_NODES_PAGE_SECONDS = 2.0
MILLION_NODES_PAGE_MB = 10
ATTACH_START_MS = 200
ATTACH_STOPPED_MS = 50
SNAPSHOT_PAUSE_MS = 30
SNAPSHOT_SECONDS = 2.0
SNAPSHOT_OVER_HEAP = 1 / 3
SNAPSHOT_TENFOLD = 12
SNAPSHOTS_KIB = 200
TAG_NS = 1000
MIDDLEWARE_CPU_RATIO = 1.01
SUSPENDED_TASKS_CORE_SHARE = 0.05
PYTHON_MEAN_RATIO = {
    DEFAULT.name: 1.025,
    CPU_ONLY.name: 1.01,
    CPU.name: 1.04,
    COUNT.name: 1.12,
    EXACT.name: 1.35,
    EXACT_NATIVE.name: 1.8,
}
PYTHON_MEAN_RECORDER = {DEFAULT.name: 0.04, COUNT.name: 0.04, EXACT.name: 0.15, EXACT_NATIVE.name: 0.3}
_WORKLOAD_RATIO = {
    DEFAULT.name: {Kind.PYTHON: 1.05, Kind.NATIVE: 1.02, Kind.CHURN: 1.10},
    CPU_ONLY.name: dict.fromkeys(Kind, 1.01),
    CPU.name: {Kind.NATIVE: 1.04},
    COUNT.name: {Kind.CHURN: 2.0},
    EXACT.name: {Kind.NATIVE: 1.3, Kind.CHURN: 2.5},
}


def _rival(result: Result) -> Result | None:
    """The event log is held to the peer that also logs every call, if that ran."""
    rivals = (other for other in result.beside if other.profiler is MEMRAY_ALL and not other.failed)
    return next(rivals, None) if result.profiler is EVENTS else None


def largest_capture_kib(result: Result) -> float | None:
    return rival.median(capture_kib) if (rival := _rival(result)) else None


def ratio(result: Result) -> float | None:
    if rival := _rival(result):
        return 1 + (rival.median(cost_ratio) - 1) / 2
    return _WORKLOAD_RATIO.get(result.profiler.name, {}).get(result.workload.kind)


def added_mib(result: Result) -> float | None:
    if not result.profiler.is_heaptide or result.profiler is EVENTS:
        return None
    if result.profiler not in (COUNT, EXACT, EXACT_NATIVE):
        return 16
    mib = 16 + 0.3 * result.median(lambda pair: pair.profiled.peak_heap_bytes) / MIB
    return 2 * mib if result.profiler is EXACT_NATIVE else mib
