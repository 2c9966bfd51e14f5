"""The markers: their arguments, and the words of a failure."""

from collections.abc import Callable

import pytest

from heaptide import Measure, Stack, _table
from heaptide._binding import whole_number
from heaptide._reader import format_size
from heaptide._recording import size_in_bytes

_ROWS_SHOWN = 5
_FRAMES_SHOWN = 6


class Limit:
    """What the two markers have in common. As in pytest-memray, reaching a limit fails."""

    def __init__(self, limit: int | str, *, current_thread_only: bool = False, warmup: int = 0) -> None:
        self.bytes = size_in_bytes("the limit", limit, least=0)
        self.current_thread_only = current_thread_only
        self.warmup = whole_number("warmup", warmup, 32, least=0)

    def failure(self, measure: Measure) -> str | None:
        raise NotImplementedError


class MemoryLimit(Limit):
    def failure(self, measure: Measure) -> str | None:
        peak = measure.peak_bytes
        if peak < self.bytes:
            return None
        table = _table.as_text(_table.cells_of(measure.top(_ROWS_SHOWN), peak))
        return f"peak memory {format_size(peak)} reached the limit of {format_size(self.bytes)}\n{table}"


class LeakLimit(Limit):
    def __init__(
        self,
        location_limit: int | str,
        *,
        filter_fn: Callable[[Stack], bool] | None = None,
        current_thread_only: bool = False,
        warmup: int = 0,
    ) -> None:
        super().__init__(location_limit, current_thread_only=current_thread_only, warmup=warmup)
        self._filter = filter_fn

    def failure(self, measure: Measure) -> str | None:
        if measure.end_bytes < self.bytes:
            return None
        leaks = list(filter(self._filter, (s for s in measure.view("end").stacks() if s.bytes >= self.bytes)))
        if not leaks:
            return None
        total = format_size(sum(leak.bytes for leak in leaks))
        lines = [f"leaked {total}; the limit is {format_size(self.bytes)} for each call stack"]
        for leak in leaks[:_ROWS_SHOWN]:
            lines += _describe(leak)
        if len(leaks) > _ROWS_SHOWN:
            lines.append(f"  and {len(leaks) - _ROWS_SHOWN} more stacks")
        return "\n".join(lines)


def _describe(leak: Stack) -> list[str]:
    """The innermost of the user's own frames, and the one that allocated."""
    own = [frame for frame in leak.frames[:-1] if frame.mine and _table.source_of(frame)]
    frames = [*own, leak.frames[-1]][-_FRAMES_SHOWN:]
    calls = (_table.printable(f"    {frame}  {_table.source_of(frame)}".rstrip()) for frame in frames)
    return [f"  {format_size(leak.bytes)}, most recent call last:", *calls]


def limits_of(item: pytest.Item) -> list[Limit]:
    limits: list[Limit] = []
    for name, kind in ("limit_memory", MemoryLimit), ("limit_leaks", LeakLimit):
        if marker := item.get_closest_marker(name):
            try:
                limits.append(kind(*marker.args, **marker.kwargs))
            except (TypeError, ValueError) as error:
                raise pytest.fail.Exception(f"bad {name} marker: {error}", pytrace=False) from None
    return limits
