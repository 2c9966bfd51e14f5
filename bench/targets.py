"""What heaptide may cost. Time is the ratio to the plain run, less the wait for symbols after the program ends."""

from measure import Result
from profilers import DEFAULT, EXACT, EXACT_NATIVE
from suite import Kind

MIB = 1 << 20

STARTUP_SECONDS = 0.020
PYTHON_MEAN_RATIO = {DEFAULT.name: 1.03, EXACT.name: 1.4, EXACT_NATIVE.name: 2.2}
_WORKLOAD_RATIO = {
    DEFAULT.name: {Kind.PYTHON: 1.08, Kind.NATIVE: 1.03, Kind.CHURN: 1.25},
    EXACT.name: {Kind.NATIVE: 1.5, Kind.CHURN: 3.5},
}


def ratio(result: Result) -> float | None:
    return _WORKLOAD_RATIO.get(result.profiler.name, {}).get(result.workload.kind)


def symbols_seconds(result: Result) -> float | None:
    return 0.5 if result.profiler is DEFAULT else None


def added_mib(result: Result) -> float | None:
    if not result.profiler.is_heaptide:
        return None
    if result.profiler is DEFAULT:
        return 16
    return 16 + result.median(lambda pair: 0.3 * pair.profiled.peak_heap_bytes + 100 * pair.profiled.stack_nodes) / MIB
