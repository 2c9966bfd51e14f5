"""Starts, steers and stops the recording of this process."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypedDict

from heaptide import _agent, _reader
from heaptide._binding import c_text, nanoseconds, whole_number
from heaptide._results import Level

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Options(TypedDict, total=False):
    """Those of `heaptide run`, which docs/python.md lists. A size is a number of bytes or a text such as "64 KiB"."""

    level: Level | None
    native: bool | None
    depth: int | None
    sample_bytes: int | str | None
    track_above: int | str | None
    seed: int | None
    events: bool
    children: bool
    source: bool
    overwrite: bool
    interval_s: float | None
    max_size: int | str | None
    max_ledger: int | str | None
    stacks: bool
    reservoir: int | None
    cpu: bool
    cpu_rate: int | None
    wall: bool
    memory: bool
    objects: bool


def size_in_bytes(name: str, size: int | str | None, least: int = 1) -> int:
    return whole_number(name, _reader.parse_size(size) if isinstance(size, str) else size, 63, least)


def _switch(value: bool | None) -> int:
    return _agent.SWITCHES[None if value is None else bool(value)]


def _native_options(path: str | os.PathLike[str] | None, options: Options) -> _agent.Options:
    for name in options:
        if name not in Options.__annotations__:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(Options.__annotations__)}")
    level, interval_s = options.get("level"), options.get("interval_s")
    if level not in _agent.LEVELS:
        raise ValueError(f"level must be sample, count or exact, not {level!r}")
    # Without a capture, other programs have nothing to join, so the agent keeps its own default.
    children = options.get("children", True) and (None if path is None else True)
    return _agent.Options(
        struct_size=ctypes.sizeof(_agent.Options),
        path=None if path is None else c_text(path),
        overwrite=options.get("overwrite", False),
        no_source=not options.get("source", True),
        events=options.get("events", False),
        children=_switch(children),
        level=_agent.LEVELS.index(level),
        stacks=_switch(options.get("stacks")),
        native=_switch(options.get("native")),
        depth=whole_number("depth", options.get("depth"), 32),
        sample_bytes=size_in_bytes("sample_bytes", options.get("sample_bytes")),
        track_above_bytes=size_in_bytes("track_above", options.get("track_above")),
        seed=whole_number("seed", options.get("seed"), 64),
        reservoir=whole_number("reservoir", options.get("reservoir"), 64, least=0),
        interval_ns=0 if interval_s is None else max(nanoseconds("interval_s", interval_s), 1),
        max_capture_bytes=size_in_bytes("max_size", options.get("max_size")),
        max_ledger_bytes=size_in_bytes("max_ledger", options.get("max_ledger")),
        cpu_rate=whole_number("cpu_rate", options.get("cpu_rate"), 32),
        cpu=options.get("cpu", False),
        wall=options.get("wall", False),
        no_memory=not options.get("memory", True),
        objects=options.get("objects", False),
    )


_getenv = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", ctypes.PyDLL(None)))


def _mirror_environment() -> None:
    """os.environ is a copy, and it is what programs pass on when they add a variable for a child."""
    for name in b"LD_PRELOAD", b"HEAPTIDE_RECORDER":
        if (value := _getenv(name)) is None:
            os.environb.pop(name, None)
        elif os.environb.get(name) != value:
            os.environb[name] = value


class _Spare:
    """A recording that heaptide made for its own sake. To the program there is none, and it may start its own."""

    is_running = False


def start_spare(path: os.PathLike[str], **options: "Unpack[Options]") -> None:
    if _Spare.is_running:
        raise RuntimeError("heaptide is already recording")
    start(path, **options)
    _Spare.is_running = True


def stop_spare() -> bool:
    """Whether there was one, which had not given way."""
    was_running, _Spare.is_running = _Spare.is_running, False
    if was_running and is_recording():
        stop()
    return was_running


def start(path: str | os.PathLike[str] | None = None, **options: "Unpack[Options]") -> None:
    """Begin to record this process: into a capture at *path*, or without one only for `stats` and `snapshot`.

    Raises RuntimeError if it is being recorded already, and OSError if the capture cannot be written.
    """
    native_options = _native_options(path, options)
    stop_spare()
    _agent.call(_agent.library().heaptide_start, native_options)
    _mirror_environment()


def stop() -> None:
    """End the recording, and return once the capture is whole. Raises RuntimeError if `start` did not begin one."""
    if _Spare.is_running:
        raise RuntimeError("heaptide is not recording")
    try:
        _agent.call(_agent.library().heaptide_stop)
    finally:
        _mirror_environment()


@contextlib.contextmanager
def record(path: str | os.PathLike[str] | None = None, **options: "Unpack[Options]") -> Iterator[None]:
    """`start` and `stop` around a block."""
    start(path, **options)
    try:
        yield
    finally:
        if is_recording():
            stop()


def is_recording() -> bool:
    """Whether this process is being recorded, whether by `start` or by `heaptide run`."""
    return not _Spare.is_running and bool(_agent.library().heaptide_active())


def flush() -> None:
    """Bring the capture up to date, so that it can be opened while recording goes on."""
    _agent.call(_agent.library().heaptide_flush)


def reset() -> None:
    """In `stats`, set the totals to zero and the peak to what is live. A capture is not altered."""
    _agent.call(_agent.library().heaptide_reset)


def set_stacks(enabled: bool) -> None:
    """While stacks are off, blocks are still counted, under the one stack `[stacks off]`."""
    _agent.library().heaptide_set_stacks(enabled)


def stacks_enabled() -> bool:
    """Whether new blocks get stacks."""
    return bool(_agent.library().heaptide_stacks_enabled())
