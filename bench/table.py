"""Lay the results out as Markdown tables, one for each figure, with a row for each workload."""

import statistics
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import targets
from measure import Result, capture_kib, cost_ratio
from targets import MIB


@dataclass(frozen=True)
class Figure:
    title: str
    value: Callable[[Result], float]
    decimals: int
    mean: Callable[[list[float]], float] = statistics.fmean
    heaptide_only: bool = False
    limit: Callable[[Result], float | None] = lambda _: None
    mean_limits: Mapping[str, float] = field(default_factory=dict)


PROGRAM_TIME = Figure(
    "CPU time in the program, over the plain run",
    lambda result: result.median(cost_ratio),
    3,
    statistics.geometric_mean,
    limit=targets.ratio,
    mean_limits=targets.PYTHON_MEAN_RATIO,
)
FIGURES = [
    PROGRAM_TIME,
    Figure(
        "The recorder's CPU time, over the plain run",
        lambda result: statistics.median(result.recorder_shares) * result.median(cost_ratio),
        3,
        statistics.geometric_mean,
        heaptide_only=True,
        mean_limits=targets.PYTHON_MEAN_RECORDER,
    ),
    Figure(
        "Added peak resident memory, MiB",
        lambda result: result.median(lambda pair: pair.profiled.peak_rss_bytes - pair.plain.peak_rss_bytes) / MIB,
        1,
        limit=targets.added_mib,
    ),
    Figure("Capture, KiB", lambda result: result.median(capture_kib), 0, limit=targets.largest_capture_kib),
]


def judge(value: float, limit: float | None, decimals: int, *, is_floor: bool = False) -> str:
    """Show the value, with whether it meets its target as shown, and the target when it does not."""
    shown, rounded = f"{value:,.{decimals}f}", round(value, decimals)
    if limit is None:
        return shown
    return f"{shown} ✓" if (rounded >= limit if is_floor else rounded <= limit) else f"{shown} ✗ {limit:,.{decimals}f}"


def markdown(rows: list[list[str]]) -> str:
    """Pad the columns, so that the table also reads well in a terminal."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def cell(figure: Figure, result: Result | None) -> str:
    if not result or result.failed:
        return "failed" if result else ""
    return judge(figure.value(result), figure.limit(result), figure.decimals)


def mean_cell(figure: Figure, results: list[Result]) -> str:
    if not results or any(result.failed for result in results):
        return "failed" if results else ""
    mean = figure.mean([figure.value(result) for result in results])
    return judge(mean, figure.mean_limits.get(results[0].profiler.name), figure.decimals)


def render(figure: Figure, results: list[Result], averaged: Collection[str]) -> str:
    """`averaged` names the workloads that the last row is the mean of."""
    results = [result for result in results if result.profiler.is_heaptide or not figure.heaptide_only]
    labels = list(dict.fromkeys(result.profiler.label for result in results))
    by_place = {(result.workload.name, result.profiler.label): result for result in results}
    names = list(dict.fromkeys(name for name, _ in by_place))
    rows = [[f"**{figure.title}**", *labels]]
    rows += [[name, *(cell(figure, by_place.get((name, label))) for label in labels)] for name in names]
    if names := [name for name in names if name in averaged]:
        columns = ([by_place[name, label] for name in names if (name, label) in by_place] for label in labels)
        rows.append([f"Mean of {len(names)} in Python", *(mean_cell(figure, column) for column in columns)])
    return markdown(rows)
