"""The plain objects that the API returns. A list of any of them goes straight into `pandas.DataFrame`."""

import os
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from heaptide._reader import format_size

Level = Literal["sample", "count", "exact"]
_Result = TypeVar("_Result")


def from_json(kind: type[_Result], keys: dict[str, Any]) -> _Result:
    """Keys that the class does not know are left out."""
    return kind(**{name: keys[name] for name in kind.__annotations__ if name in keys})


def _label(function: str, file: str, line: int | None) -> str:
    where = os.path.basename(file) + (f":{line}" if line else "")
    return f"{function} ({where})" if function and where else function or where


def _blocks(size: int, count: int) -> str:
    return f"{format_size(size)} in {count:,} block{'s' * (abs(count) != 1)}"


def describe_time(ns: int, count: int) -> str:
    return f"{ns / 1e9:.3f} s in {count:,} sample{'s' * (abs(count) != 1)}"


def _amount(entry: "Stack | Row") -> str:
    return (_blocks if entry.own_s is None else describe_time)(entry.bytes, entry.count)


@dataclass(frozen=True, slots=True, repr=False)
class Frame:
    """One call in a stack. A native frame without a line has its library as `file`."""

    function: str
    file: str
    line: int | None
    source: str | None
    module: str | None
    kind: Literal["python", "native", "marker"]
    mine: bool  # The user's own code, as opposed to a library's.

    def __str__(self) -> str:
        return _label(self.function, self.file, self.line)

    def __repr__(self) -> str:
        return f"<Frame {self}>"


@dataclass(frozen=True, slots=True, repr=False)
class Stack:
    """The blocks of one call stack. Its frames are outermost first, as in a traceback."""

    frames: tuple[Frame, ...]
    bytes: int
    count: int
    bytes_error: int | None = None  # The standard error that sampling gives, where it is known.
    own_s: float | None = None  # In a view of time, where `bytes` has the same in nanoseconds.

    def __repr__(self) -> str:
        return f"<Stack {_amount(self)}: {';'.join(map(str, self.frames))}>"


@dataclass(frozen=True, slots=True, repr=False)
class Row:
    """The blocks of one line, function, file, package, thread, process, allocator, task or tag; or its time."""

    function: str
    file: str
    line: int | None
    bytes: int
    count: int
    bytes_error: int | None = None  # The standard error that sampling gives, where it is known.
    source: str | None = None
    allocated_in: str | None = None  # Where most were allocated, if in code that this called.
    package: str | None = None  # These four are set when the rows are grouped by them.
    thread: str | None = None
    pid: int | None = None
    allocator: str | None = None
    own_s: float | None = None  # The rest is set in a view of time, where `bytes` has `own_s` in nanoseconds.
    total_s: float | None = None  # With the time of your other code that it called.
    python_s: float | None = None  # These three add up to `own_s`.
    native_s: float | None = None
    wait_s: float | None = None
    peak_bytes: int | None = None  # The heap that it owned at the peak.
    folded: str | None = None  # In place of `pid`, the name of processes that were folded together.
    blocks: str | None = None  # The count and size of the blocks that make up most of it, in words.
    saves_bytes: int | None = None  # How far the peak would fall without it. Only a capture has the timeline to tell.
    remark: str | None = None  # The callers that share it, in words.
    task: str | None = None  # These two are set when the rows are grouped by them.
    tag: str | None = None

    @property
    def group(self) -> str | int | None:
        """Whichever of those that it is grouped by, unless that is a line, a function or a file."""
        return self.package or self.thread or self.pid or self.folded or self.allocator or self.task or self.tag

    @property
    def label(self) -> str:
        """What the row stands for, such as `load (db.py:40)` or `numpy`."""
        return str(self.group or _label(self.function, self.file, self.line))

    def __repr__(self) -> str:
        return f"<Row {_amount(self)}: {self.label}>"


@dataclass(frozen=True, slots=True, repr=False)
class Allocation:
    """One block. Its frames are outermost first, and there are none if it was counted without a stack."""

    size: int
    frames: tuple[Frame, ...]
    allocator: str
    thread_id: int | None  # In a sample, as `threading.get_native_id` gives it.

    def __repr__(self) -> str:
        return f"<Allocation of {format_size(self.size)}{f' in {self.frames[-1]}' if self.frames else ''}>"


@dataclass(frozen=True, slots=True)
class Usage:
    """Memory at one moment. The high figures are the most that there was since the moment before."""

    time_s: float
    heap_bytes: int
    heap_high_bytes: int
    rss_bytes: int
    rss_high_bytes: int


@dataclass(frozen=True, slots=True)
class Process:
    """A recorded process. Where nobody knows how it ended, `exit_status` and `signal` are both None.

    Ended processes that were folded together are one of these, with no `pid` and with the peaks of the largest.
    """

    pid: int | None
    parent: int | None
    command: str
    exit_status: int | None
    signal: int | None
    peak_bytes: int
    peak_rss_bytes: int
    host: str | None = None
    count: int = 1


@dataclass(frozen=True, slots=True)
class Resident:
    """Resident memory at one moment, in parts that add up to `rss_bytes`."""

    time_s: float
    rss_bytes: int
    parts: dict[str, int]
    untouched_bytes: int  # Live heap that was not resident.
    mapped_file_bytes: int  # Whether resident or not.


@dataclass(frozen=True, slots=True)
class SizeBin:
    """All the blocks of more than half of `up_to_bytes`, up to that."""

    up_to_bytes: int
    bytes: int
    count: int


@dataclass(frozen=True, slots=True)
class Event:
    """An allocation, a free, or a turning point, as docs/formats.md describes them. Its stack is outermost first."""

    event: Literal["allocate", "free", "restore", "end", "exec", "truncated"]
    time_s: float
    pid: int | None = None
    thread: str | None = None
    allocator: str | None = None
    address: int = 0
    size: int = 0
    stack: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True, repr=False)
class Stats:
    """The figures of the present or last recording. At the sample level they are estimates."""

    level: Level | None
    live_bytes: int
    live_count: int
    peak_bytes: int
    peak_count: int
    allocated_bytes: int
    allocation_count: int
    # Three tiers that add up to what is live: without a stack, sampled, and sure to have one.
    untracked_bytes: int
    untracked_count: int
    sampled_bytes: int
    sampled_count: int
    tracked_bytes: int
    tracked_count: int
    pool_bytes: int  # The part that custom allocators have reported.
    pool_count: int
    overhead_bytes: int  # The resident memory of heaptide's own tables.
    allocator_name: str
    allocator_used_bytes: int
    allocator_capacity_bytes: int

    def __repr__(self) -> str:
        live = _blocks(self.live_bytes, self.live_count)
        return f"<Stats live {live}, peak {format_size(self.peak_bytes)}, level {self.level}>"
