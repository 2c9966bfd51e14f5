"""The binding of libheaptide-reader.so. It mirrors the headers in src/reader."""

import ctypes
import functools
import json
import weakref
from collections.abc import Callable
from ctypes import POINTER, Structure, c_bool, c_char, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from heaptide._binding import c_text, exception, fields, load


class Error(Structure):
    _fields_ = (("os_errno", c_int), ("message", c_char * 1024))


class Query(Structure):
    _fields_ = (
        *fields(c_char_p, "view by frames thread"),
        *fields(c_int64, "at_ns from_ns to_ns"),
        *fields(c_uint32, "pid top_rows"),
        *fields(POINTER(c_char_p), "mine not_mine tags"),
    )


class Usage(Structure):
    _fields_ = fields(c_int64, "time_ns heap_bytes heap_high_bytes rss_bytes rss_high_bytes cpu_ns")


@functools.cache
def library() -> ctypes.CDLL:
    error, query = POINTER(Error), POINTER(Query)
    signatures = {
        "version": (c_char_p,),
        "open": (c_void_p, c_char_p, error),
        "close": (None, c_void_p),
        "check": (c_bool, c_void_p, query, error),
        "summary": (c_void_p, c_void_p, query, error),
        "stacks": (c_void_p, c_void_p, query, error),
        "objects": (c_void_p, c_void_p, query, c_void_p, query, c_size_t, error),
        "timeline": (c_void_p, c_void_p, query, POINTER(c_size_t), error),
        "free": (None, c_void_p),
        "has_events": (c_bool, c_void_p, error),
        "events": (c_bool, c_void_p, query, c_int, error),
        "parse_size": (c_bool, c_char_p, POINTER(c_uint64), error),
        "format_size": (None, c_int64, c_char_p, c_size_t),
        "own_stacks": (c_void_p, c_void_p, c_void_p, c_char_p),
        "present": (c_void_p, c_void_p, c_void_p, c_size_t, c_bool),
    }
    return load(ctypes.CDLL, "libheaptide-reader.so", "heaptide_reader_", signatures)


def call(function: Callable[..., int | None], *arguments: object) -> int:
    """Call a function whose last argument is the error, and which returns NULL or false on failure."""
    error = Error()
    result = function(*arguments, error)
    if not result:
        raise exception(error.message, error.os_errno, ValueError)
    return result


class Contents:
    """A capture in the reader's memory, which is freed with the last object that needs it."""

    def __init__(self, path: Path) -> None:
        reader = library()
        # The absolute path, because to the reader "-" is standard input. As a pointer, so that a snapshot follows it.
        self.address = c_void_p(call(reader.heaptide_reader_open, c_text(path.absolute())))
        # At exit a daemon thread may still be reading it.
        weakref.finalize(self, reader.heaptide_reader_close, self.address).atexit = False


def query(**given: object) -> Query:
    defaults = {"view": b"end", "by": b"line", "frames": b"useful", "at_ns": -1, "from_ns": -1, "to_ns": -1}
    return Query(**defaults | given)


def report(name: str, capture: c_void_p, query: Query) -> dict[str, Any]:
    """The report called "summary" or "stacks", with the keys that docs/formats.md lists."""
    text = call(getattr(library(), f"heaptide_reader_{name}"), capture, query)
    try:
        parsed: dict[str, Any] = json.loads(ctypes.string_at(text))
    finally:
        library().heaptide_reader_free(text)
    return parsed


def parse_size(text: str) -> int:
    size = c_uint64()
    call(library().heaptide_reader_parse_size, c_text(text), size)
    return size.value


def format_size(size: int) -> str:
    text = ctypes.create_string_buffer(32)
    library().heaptide_reader_format_size(abs(size), text, len(text))
    return "-" * (size < 0) + text.value.decode()
