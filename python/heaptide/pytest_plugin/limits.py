"""The markers: their arguments, and the words of a failure."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import astuple, replace

import pytest

from heaptide import Frame, Measure, Stack, _table
from heaptide._binding import whole_number
from heaptide._reader import format_size
from heaptide._recording import size_in_bytes
from heaptide.pytest_plugin.call import Result, Scope
from heaptide.pytest_plugin.survivors import describe_holders, objects_in

_ROWS_SHOWN = 5
_FRAMES_SHOWN = 6
# pytest-memray reads this much of a limit, and ignores what follows, as in "+1.5 MBytes".
_MEMRAY_SIZE = re.compile(r"\+?(\d*\.?\d+)\s*([KMGTP]?B)", re.IGNORECASE)


class FilterFrame(Frame):
    """A frame with pytest-memray's names too. Under those, a file that is not known is "???", and such a line is 0."""

    @property
    def filename(self) -> str:
        return self.file or "???"

    @property
    def lineno(self) -> int:
        return self.line or 0


def _for_filter(stack: Stack) -> Stack:
    """As pytest-memray has it: the innermost frame first, and Python's functions without their classes."""

    def converted(frame: Frame) -> FilterFrame:
        function = frame.function.rpartition(".")[2] if frame.kind == "python" else frame.function
        return FilterFrame(function or "???", *astuple(frame)[1:])

    return replace(stack, frames=tuple(converted(frame) for frame in reversed(stack.frames) if frame.kind != "marker"))


class Limit:
    """What the markers have in common. As in pytest-memray, reaching a limit fails."""

    IS_OF_LEAKS = False
    _HAS_NATIVE_FRAMES = False

    def __init__(self, limit: int | str, *, current_thread_only: bool = False, warmup: int = 0) -> None:
        spelling = _MEMRAY_SIZE.match(limit) if isinstance(limit, str) else None
        self.bytes = size_in_bytes("the limit", "".join(spelling.groups()) if spelling else limit, least=0)
        self.scope = Scope(bool(current_thread_only), self._HAS_NATIVE_FRAMES)
        self.warmup = whole_number("warmup", warmup, 32, least=0)

    def failure(self, result: Result, frame_count: int | None) -> str | None:
        """*frame_count* is how many frames of each stack were asked for."""
        raise NotImplementedError


def describe_peak(measure: Measure, frame_count: int | None) -> str:
    """The largest lines, and their stacks if those were asked for."""
    table = _table.as_text(_table.cells_of(measure.top(_ROWS_SHOWN), measure.peak_bytes))
    stacks = _describe_stacks(measure.view().stacks(), frame_count) if frame_count else []
    return "\n".join([table, *stacks, *_table.as_notes(measure.view().notes)])


class MemoryLimit(Limit):
    def failure(self, result: Result, frame_count: int | None) -> str | None:
        peak = result.measure.peak_bytes
        if peak < self.bytes:
            return None
        heading = f"peak memory {format_size(peak)} reached the limit of {format_size(self.bytes)}"
        return f"{heading}\n{describe_peak(result.measure, frame_count)}"


def _check_filter(filter_fn: object) -> None:
    if filter_fn is not None and not callable(filter_fn):
        raise TypeError(f"filter_fn must be a function, not {type(filter_fn).__name__}")


class LeakLimit(Limit):
    IS_OF_LEAKS = _HAS_NATIVE_FRAMES = True

    def __init__(
        self,
        location_limit: int | str,
        *,
        filter_fn: Callable[[Stack], bool] | None = None,
        current_thread_only: bool = False,
        warmup: int = 0,
    ) -> None:
        super().__init__(location_limit, current_thread_only=current_thread_only, warmup=warmup)
        _check_filter(filter_fn)
        self._filter = filter_fn

    def failure(self, result: Result, frame_count: int | None) -> str | None:
        measure = result.measure
        if measure.end_bytes < self.bytes:
            return None
        large = (stack for stack in measure.view("end").stacks(frames="all") if stack.bytes >= self.bytes)
        leaks = [stack for stack in large if not self._filter or self._filter(_for_filter(stack))]
        if not leaks:
            return None
        total = format_size(sum(leak.bytes for leak in leaks))
        heading = f"leaked {total}; the limit is {format_size(self.bytes)} for each call stack"
        holders = describe_holders(objects_in(result.blocks))
        return "\n".join([heading, *_describe_stacks(leaks, frame_count), *holders])


class ObjectLimit(Limit):
    """Fails if any object that the test made outlives it."""

    IS_OF_LEAKS = True

    def __init__(self, *, filter_fn: Callable[[object], bool] | None = None, warmup: int = 0) -> None:
        super().__init__(0, warmup=warmup)
        _check_filter(filter_fn)
        self._filter = filter_fn

    def failure(self, result: Result, frame_count: int | None) -> str | None:
        leaked = list(filter(self._filter or (lambda _: True), objects_in(result.blocks)))
        if not leaked:
            return None
        counts = Counter(type(found).__name__ for found in leaked)
        lines = [f"leaked {len(leaked):,} object{'s' * (len(leaked) != 1)}"]
        lines += [_table.printable(f"  {count:,} {name}") for name, count in counts.most_common(_ROWS_SHOWN)]
        if len(counts) > _ROWS_SHOWN:
            lines.append(f"  and {len(counts) - _ROWS_SHOWN} more types")
        lines += describe_holders(leaked)
        # A filter may have excused most of what these stacks allocated.
        stacks = [] if self._filter else _describe_stacks(result.measure.view("end").stacks(), frame_count)
        return "\n".join([*lines, *stacks])


def _frames_to_show(stack: Stack, frame_count: int | None) -> list[Frame]:
    """Native frames of the interpreter and of libraries are left out, unless the stack has no others."""
    frames = [frame for frame in stack.frames if frame.kind == "python" or frame.mine] or list(stack.frames)
    if frame_count:
        return frames[-frame_count:]
    own = [frame for frame in frames[:-1] if frame.mine and _table.source_of(frame)]
    return [*own, *frames[-1:]][-_FRAMES_SHOWN:]


def _describe_stacks(stacks: list[Stack], frame_count: int | None) -> list[str]:
    lines = []
    for stack in stacks[:_ROWS_SHOWN]:
        lines.append(f"  {format_size(stack.bytes)}, most recent call last:")
        for frame in _frames_to_show(stack, frame_count):
            lines.append(_table.printable(f"    {frame}  {_table.source_of(frame)}".rstrip()))
    if len(stacks) > _ROWS_SHOWN:
        lines.append(f"  and {len(stacks) - _ROWS_SHOWN} more stacks")
    return lines


def limits_of(item: pytest.Item) -> list[Limit]:
    limits: list[Limit] = []
    for name, kind in ("limit_memory", MemoryLimit), ("limit_leaks", LeakLimit), ("limit_leaked_objects", ObjectLimit):
        if marker := item.get_closest_marker(name):
            try:
                limits.append(kind(*marker.args, **marker.kwargs))
            except (TypeError, ValueError) as error:
                raise pytest.fail.Exception(f"bad {name} marker: {error}", pytrace=False) from None
    return limits
