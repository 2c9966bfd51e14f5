"""Counts exactly what one piece of work allocates.

The agent leaves out the blocks that this file's code allocates. So between a measure's begin and its end, nothing here
may call Python code in another file.
"""

import ctypes
import functools
import gc
import os
import sys
from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar

from heaptide import _agent
from heaptide._own_stacks import OwnProfile
from heaptide._profile import By, Frames, Profile, View
from heaptide._reader import format_size
from heaptide._results import Row
from heaptide.decorator import measured

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_THIS_FILE = os.fsencode(sys._getframe().f_code.co_filename)


class _Run:
    """One heaptide_measure. It belongs to the process that began it."""

    __slots__ = ("_getpid", "agent", "error", "handle", "pid")

    def __init__(self) -> None:
        self.handle = ctypes.c_void_p()
        # __del__ may run when the modules are gone.
        self._getpid, self.pid = os.getpid, os.getpid()
        self.agent, self.error = _agent.library(), _agent.Error()

    def is_ours(self) -> bool:
        return self.pid == self._getpid()

    def __del__(self) -> None:
        if self.handle and self.is_ours():
            self.agent.heaptide_measure_destroy(self.handle)


class Measure:
    """The figures of the blocks that were allocated inside it. They can be read during the work, and after it."""

    __slots__ = ("_collect", "_current_thread_only", "_is_running", "_run")

    def __init__(self, *, current_thread_only: bool = False, collect: bool = True) -> None:
        self._current_thread_only, self._collect = current_thread_only, collect
        self._is_running = False
        self._run: _Run | None = None

    def __enter__(self) -> "Measure":
        if self._is_running:
            raise RuntimeError("this measure is running; to nest them, make another")
        run = self._run = _Run()
        options = _agent.MeasureOptions(ctypes.sizeof(_agent.MeasureOptions), self._current_thread_only, _THIS_FILE)
        if self._collect:
            # An object that is reused from a free list passes no allocator, so the figures would depend on the past.
            gc.collect()
        if run.agent.heaptide_measure_begin(options, run.handle, run.error):
            raise run.error.exception()
        self._is_running = True
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._is_running, run = False, self._run
        if run and run.is_ours() and run.agent.heaptide_measure_end(run.handle, run.error):
            raise run.error.exception()

    def __call__(self, function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        """Measure each call of a function or a coroutine function. The figures are those of the last to end."""
        return measured(function, self._sibling, self._take_figures)

    def _sibling(self) -> "Measure":
        return Measure(current_thread_only=self._current_thread_only, collect=self._collect)

    def _take_figures(self, ended: "Measure") -> None:
        self._run = ended._run

    def _readable_run(self) -> _Run:
        run = self._run
        if not run or not run.handle:
            raise RuntimeError("nothing has been measured yet: use it in a with statement, or as a decorator")
        if not run.is_ours():
            raise RuntimeError("this measure began before a fork, and can be read only in the parent")
        return run

    def _figure(self, name: str) -> int:
        run, stats = self._readable_run(), _agent.MeasureStats(ctypes.sizeof(_agent.MeasureStats))
        run.agent.heaptide_measure_stats(run.handle, stats)
        return int(getattr(stats, name))

    @property
    def peak_bytes(self) -> int:
        """The most that was live at once."""
        return self._figure("peak_bytes")

    @property
    def peak_count(self) -> int:
        """The number of blocks at that moment."""
        return self._figure("peak_count")

    @property
    def end_bytes(self) -> int:
        """What was still live at the end, or is so far."""
        return self._figure("live_bytes")

    @property
    def end_count(self) -> int:
        """The number of those blocks."""
        return self._figure("live_count")

    @property
    def allocated_bytes(self) -> int:
        """All that was allocated, freed or not."""
        return self._figure("total_bytes")

    @property
    def allocation_count(self) -> int:
        """The number of allocations."""
        return self._figure("total_count")

    def view(self, view: View = "peak") -> Profile:
        """What was live at the peak or at the end, or all that was allocated."""
        if view not in _agent.MEASURE_VIEWS:
            raise ValueError(f"view must be peak, end or allocated, not {view!r}")
        run = self._readable_run()
        fill = functools.partial(run.agent.heaptide_measure_top_stacks, run.handle, _agent.MEASURE_VIEWS.index(view))
        return OwnProfile(fill, is_exact=True)

    def top(self, count: int | None = 10, *, by: By = "line", frames: Frames = "useful") -> list[Row]:
        """The largest rows at the peak."""
        return self.view().top(count, by=by, frames=frames)

    def __repr__(self) -> str:
        try:
            peak, end, allocated = map(format_size, (self.peak_bytes, self.end_bytes, self.allocated_bytes))
        except RuntimeError:
            return "<Measure without figures>"
        return f"<Measure peak {peak}, end {end}, allocated {allocated}>"


class ByHand(NamedTuple):
    """A measure, and calls for it that have no Python frames, so that all they allocate is their caller's."""

    measure: Measure
    begin: Callable[[], int]
    end: Callable[[], int]
    error: _agent.Error  # It is set if either of those returns other than 0.
    list_blocks: Callable[[object, int], int]  # As heaptide_measure_blocks.


def measure_by_hand(ignored_file: str, *, current_thread_only: bool, native: bool) -> ByHand:
    """The caller of its calls should be in *ignored_file*."""
    measure = Measure()
    run = measure._run = _Run()
    size = ctypes.sizeof(_agent.MeasureOptions)
    options = _agent.MeasureOptions(size, current_thread_only, os.fsencode(ignored_file), native)
    begin = functools.partial(run.agent.heaptide_measure_begin, options, run.handle, run.error)
    end = functools.partial(run.agent.heaptide_measure_end, run.handle, run.error)
    return ByHand(measure, begin, end, run.error, functools.partial(run.agent.heaptide_measure_blocks, run.handle))


def measure(*, current_thread_only: bool = False, collect: bool = True) -> Measure:
    """Count what a `with` block or a decorated function allocates. Measures nest, and need no recording.

    It first collects garbage, so that the figures do not depend on what ran before; `collect=False` saves that time.
    """
    return Measure(current_thread_only=current_thread_only, collect=collect)


# CPython 3.10 allocates a function's frame at its first call and keeps it. That would be charged to the caller.
Measure().__exit__(None, None, None)
