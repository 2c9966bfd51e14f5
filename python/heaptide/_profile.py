"""Profiles: stacks with values, whether from a capture, from this process, or the difference of two."""

import abc
import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Literal, TypeVar

from heaptide._binding import c_text, whole_number
from heaptide._reader import format_size
from heaptide._results import Frame, Row, Stack, describe_time, from_json

By = Literal["line", "function", "file", "package", "thread", "process", "allocator", "task"] | str  # Or "tag:KEY".
Frames = Literal["useful", "mine", "all"]
View = Literal["peak", "end", "allocated", "temporary", "resident", "cpu", "wall"]
Unit = Literal["bytes", "ns"]
_Entry = TypeVar("_Entry", Row, Stack)
_SUMMED = ("bytes", "count", "own_s", "total_s", "python_s", "native_s", "wait_s", "peak_bytes")
_EVERY_ROW = (1 << 32) - 1


class Profile(abc.ABC):
    """Who holds, or allocated, how much. Subtracting one from another gives the change, which may be negative."""

    @property
    def unit(self) -> Unit:
        """In a view of time, every `bytes` is in nanoseconds and every `count` is of samples."""
        return "bytes"

    @property
    @abc.abstractmethod
    def bytes(self) -> int:
        """The sum over all stacks."""

    @property
    @abc.abstractmethod
    def count(self) -> int:
        """The number of blocks."""

    @abc.abstractmethod
    def top(self, count: int | None = 10, *, by: By = "line", frames: Frames = "useful") -> list[Row]:
        """The largest rows, or with None all of them. A stack's bytes go to the innermost line of the user's own."""

    @abc.abstractmethod
    def stacks(self, *, frames: Frames = "useful") -> list[Stack]:
        """Every stack, the largest first."""

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the rows, as in the summary."""
        return []

    def __sub__(self, earlier: "Profile") -> "Profile":
        if not isinstance(earlier, Profile):
            return NotImplemented
        if self.unit != earlier.unit:
            raise ValueError("a profile of time and one of memory cannot be subtracted")
        return _Difference(self, earlier)

    def __repr__(self) -> str:
        if self.unit == "ns":
            return f"<Profile of {describe_time(self.bytes, self.count)}>"
        return f"<Profile of {format_size(self.bytes)} in {self.count:,} blocks>"


def stacks_in(report: dict[str, Any]) -> list[Stack]:
    frames = [from_json(Frame, frame) for frame in report["frames"]]

    def stack(keys: dict[str, Any]) -> Stack:
        own_s = keys["bytes"] / 1e9 if report["unit"] == "ns" else None
        return from_json(Stack, keys | {"frames": tuple(frames[i] for i in keys["frames"]), "own_s": own_s})

    return [stack(keys) for keys in report["stacks"]]


class ReportedProfile(Profile):
    """One that the reader library works out."""

    _totals: tuple[int, int] | None = None

    @abc.abstractmethod
    def _report(self, name: str, **query: object) -> dict[str, Any]: ...

    def _total(self) -> tuple[int, int]:
        if self._totals is None:
            summary = self._report("summary", top_rows=1)
            self._totals = summary["bytes"], summary["count"]
        return self._totals

    @property
    def bytes(self) -> int:
        return self._total()[0]

    @property
    def count(self) -> int:
        return self._total()[1]

    @property
    def notes(self) -> list[str]:
        notes: list[str] = self._report("summary", top_rows=1)["notes"]
        return notes

    def top(self, count: int | None = 10, *, by: By = "line", frames: Frames = "useful") -> list[Row]:
        rows = whole_number("count", count, 32, least=0) or _EVERY_ROW
        summary = self._report("summary", by=c_text(by), frames=c_text(frames), top_rows=rows)
        return [from_json(Row, row) for row in summary["top"][:count]]

    def stacks(self, *, frames: Frames = "useful") -> list[Stack]:
        return sorted(stacks_in(self._report("stacks", frames=c_text(frames))), key=lambda stack: -stack.bytes)


def _subtract(later: Iterable[_Entry], earlier: Iterable[_Entry], key: Callable[[_Entry], Hashable]) -> list[_Entry]:
    changes: dict[Hashable, _Entry] = {}
    for sign, entries in (1, later), (-1, earlier):
        for entry in entries:
            so_far = changes.get(key(entry))
            sums: dict[str, Any] = {
                name: (getattr(so_far, name, None) or 0) + sign * value
                for name in _SUMMED
                if (value := getattr(entry, name, None)) is not None
            }
            error = _combined_error(so_far.bytes_error if so_far else 0, entry.bytes_error)
            if isinstance(entry, Row):
                sums |= {"blocks": None, "saves_bytes": None, "remark": None}
            changes[key(entry)] = dataclasses.replace(so_far or entry, bytes_error=error, **sums)
    return sorted((entry for entry in changes.values() if entry.bytes or entry.count), key=lambda e: -abs(e.bytes))


def _combined_error(first: int | None, second: int | None) -> int | None:
    """For independent samples. Two views of one capture share some, so there it is too high."""
    return None if first is None or second is None else math.ceil(math.hypot(first, second))


def _row_key(row: Row) -> Hashable:
    return row.group or (row.function, row.file, row.line)


def _stack_key(stack: Stack) -> Hashable:
    return tuple((frame.function, frame.file, frame.line) for frame in stack.frames)


class _Difference(Profile):
    """Its largest rows and stacks are those that changed most, either way."""

    def __init__(self, later: Profile, earlier: Profile) -> None:
        self._later, self._earlier = later, earlier

    @property
    def unit(self) -> Unit:
        return self._later.unit

    @property
    def bytes(self) -> int:
        return self._later.bytes - self._earlier.bytes

    @property
    def count(self) -> int:
        return self._later.count - self._earlier.count

    def top(self, count: int | None = 10, *, by: By = "line", frames: Frames = "useful") -> list[Row]:
        whole_number("count", count, 32, least=0)
        later, earlier = (side.top(None, by=by, frames=frames) for side in (self._later, self._earlier))
        return _subtract(later, earlier, _row_key)[:count]

    def stacks(self, *, frames: Frames = "useful") -> list[Stack]:
        return _subtract(self._later.stacks(frames=frames), self._earlier.stacks(frames=frames), _stack_key)
