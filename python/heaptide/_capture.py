"""Reads capture files."""

import ctypes
import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from heaptide import _events, _reader
from heaptide._binding import c_text, nanoseconds, whole_number
from heaptide._objects import Objects, Source
from heaptide._profile import Frames, Profile, ReportedProfile, Unit, View
from heaptide._reader import Contents
from heaptide._results import Event, Level, Process, Resident, SizeBin, Usage, from_json

_Name = str | os.PathLike[str]


def _selection(pid: int | None, thread: str | None = None, **times_s: float | None) -> dict[str, object]:
    times = {f"{name[:-2]}_ns": nanoseconds(name, time) for name, time in times_s.items() if time is not None}
    name = None if thread is None else c_text(thread)
    return {"view": None, "pid": whole_number("pid", pid, 32), "thread": name, **times}


def _text_arrays(**lists: _Name | Iterable[_Name]) -> dict[str, object]:
    def as_array(names: _Name | Iterable[_Name]) -> object:
        texts = [c_text(name) for name in ([names] if isinstance(names, str | os.PathLike) else names)]
        return (ctypes.c_char_p * (len(texts) + 1))(*texts)

    return {key: as_array(names) for key, names in lists.items()}


class _View(ReportedProfile):
    def __init__(self, contents: Contents, selection: dict[str, object]) -> None:
        _reader.call(_reader.library().heaptide_reader_check, contents.address, _reader.query(**selection))
        self._contents, self._selection = contents, selection

    @functools.cached_property
    def unit(self) -> Unit:
        unit: Unit = self._report("summary", top_rows=1)["unit"]
        return unit

    def _report(self, name: str, **query: object) -> dict[str, Any]:
        return _reader.report(name, self._contents.address, _reader.query(**self._selection, **query))


class Capture:
    """A capture as it was when it was opened. Its figures are those of `summary --json`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._contents = Contents(self.path)
        summary = self._summary()
        self.command: str = summary["command"]
        self.complete: bool = summary["complete"]
        self.level: Level = summary["level"]
        self.duration_s: float = summary["duration_s"]
        self.peak_bytes: int = summary["peak_bytes"]
        self.peak_bytes_error: int = summary["peak_bytes_error"]
        self.peak_time_s: float = summary["peak_time_s"]
        self.peak_rss_bytes: int = summary["peak_rss_bytes"]
        self.end_bytes: int = summary["end_bytes"]
        self.allocated_bytes: int = summary["allocated_bytes"]
        self.allocation_count: int = summary["allocation_count"]
        self.temporary_bytes: int | None = summary["temporary_bytes"]
        self.temporary_count: int | None = summary["temporary_count"]
        self.earlier_bytes: int | None = summary["earlier_bytes"]
        self.cpu_s: float | None = summary["cpu_s"]
        self.python_s: float | None = summary["python_s"]
        self.native_s: float | None = summary["native_s"]
        self.wait_s: float | None = summary["wait_s"]
        self.gc_s: float | None = summary["gc_s"]
        self.gil_wait_s: float | None = summary["gil_wait_s"]
        self.task_wait_s: float | None = summary["task_wait_s"]
        self.tags: list[str] = summary["tags"]
        self.warnings: list[str] = summary["warnings"]
        self.notes: list[str] = summary["notes"]
        self.lead_view: View | None = summary["lead"] and summary["lead"]["view"]
        self.threads: list[str] = summary["threads"]
        self.processes: list[Process] = [from_json(Process, process) for process in summary["processes"]]

    def _summary(self) -> dict[str, Any]:
        return _reader.report("summary", self._contents.address, _reader.query(view=None, top_rows=1))

    def _resident(self, key: str) -> Resident | None:
        keys = self._summary()[key]
        return None if keys is None else from_json(Resident, keys)

    @property
    def resident_at_peak(self) -> Resident | None:
        """What resident memory was made of when there was most of it. None if that was not recorded."""
        return self._resident("resident_at_peak")

    @property
    def resident_at_end(self) -> Resident | None:
        return self._resident("resident_at_end")

    @property
    def sizes(self) -> list[SizeBin]:
        """The histogram of all that was allocated, the smallest blocks first."""
        return [from_json(SizeBin, row) for row in self._summary()["sizes"] or ()]

    def view(
        self,
        view: View | None = None,
        *,
        at_s: float | None = None,
        from_s: float | None = None,
        to_s: float | None = None,
        pid: int | None = None,
        thread: str | None = None,
        tags: Mapping[str, object] | None = None,
        mine: _Name | Iterable[_Name] = (),
        not_mine: _Name | Iterable[_Name] = (),
    ) -> Profile:
        """One view of memory or time: by default the peak, or if only time was recorded, "cpu".

        Raises ValueError, saying what there is, if the capture lacks the view, process, thread, tag or time.
        """
        selection = _selection(pid, thread, at_s=at_s, from_s=from_s, to_s=to_s)
        selection["view"] = None if view is None and at_s is None else c_text("peak" if view is None else view)
        pairs = [f"{key}={value}" for key, value in (tags or {}).items()]
        return _View(self._contents, selection | _text_arrays(mine=mine, not_mine=not_mine, tags=pairs))

    def objects(
        self, view: Literal["peak", "end"] = "peak", *, at_s: float | None = None, pid: int | None = None
    ) -> Objects:
        """Who held the memory: in the largest snapshot, in the last, or in the one nearest to *at_s*.

        Raises ValueError, saying how to get one, if the capture has no snapshot.
        """
        objects = Objects(Source(self._contents, _selection(pid, at_s=at_s) | {"view": c_text(view)}))
        objects.table(1)  # So that a snapshot which is missing fails here.
        return objects

    def timeline(
        self, *, from_s: float | None = None, to_s: float | None = None, pid: int | None = None
    ) -> list[Usage]:
        """Heap and resident memory over time, of one process or of all together."""
        reader, count = _reader.library(), ctypes.c_size_t()
        query = _reader.query(**_selection(pid, from_s=from_s, to_s=to_s))
        address = _reader.call(reader.heaptide_reader_timeline, self._contents.address, query, count)
        try:
            return [
                Usage(u.time_ns / 1e9, u.heap_bytes, u.heap_high_bytes, u.rss_bytes, u.rss_high_bytes)
                for u in ctypes.cast(address, ctypes.POINTER(_reader.Usage))[: count.value]
            ]
        finally:
            reader.heaptide_reader_free(address)

    def events(
        self,
        *,
        from_s: float | None = None,
        to_s: float | None = None,
        pid: int | None = None,
        thread: str | None = None,
        frames: Frames = "useful",
    ) -> Iterator[Event]:
        """Every allocation and free, read as it is needed. Raises ValueError unless it was recorded with `events`."""
        reader = _reader.library()
        query = _reader.query(frames=c_text(frames), **_selection(pid, thread, from_s=from_s, to_s=to_s))
        _reader.call(reader.heaptide_reader_has_events, self._contents.address)
        _reader.call(reader.heaptide_reader_check, self._contents.address, query)
        return _events.stream(lambda fd: _reader.call(reader.heaptide_reader_events, self._contents.address, query, fd))

    def __repr__(self) -> str:
        ending = "" if self.complete else ", incomplete"
        return f"<Capture {self.path}: peak {_reader.format_size(self.peak_bytes)} in {self.duration_s:.3g} s{ending}>"


def open(path: str | os.PathLike[str]) -> Capture:
    """Read a capture, even one that is still being written.

    Raises OSError if the file cannot be read, and ValueError if it is not a capture.
    """
    return Capture(path)
