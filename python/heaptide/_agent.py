"""The binding of libheaptide.so. It mirrors heaptide.h."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import POINTER, Structure, c_bool, c_char, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p

from heaptide._binding import exception, fields, load

LEVELS = (None, "sample", "exact", "count")
SWITCHES = {None: 0, True: 1, False: 2}
MEASURE_VIEWS = ("peak", "end", "allocated")
DOMAINS = ("malloc", "mapping", "python_raw", "python_mem", "python_object", "pool", "built_in")
_EXCEPTIONS = {1: ValueError, 2: RuntimeError}


class Error(Structure):
    _fields_ = (*fields(c_int, "code os_errno"), ("message", c_char * 1024))

    def exception(self) -> Exception:
        return exception(self.message, self.os_errno, _EXCEPTIONS.get(self.code, OSError))


class Options(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("path", c_char_p),
        ("fd", c_int),
        *fields(c_bool, "overwrite no_source events"),
        *fields(c_int, "children level stacks native"),
        ("depth", c_uint32),
        *fields(c_uint64, "sample_bytes track_above_bytes seed reservoir interval_ns"),
        *fields(c_uint64, "max_capture_bytes max_ledger_bytes"),
        ("cpu_rate", c_uint32),
        *fields(c_bool, "cpu wall no_memory objects"),
    )


class Stats(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("level", c_int),
        *fields(c_uint64, "live_bytes live_count peak_bytes peak_count allocated_bytes allocation_count"),
        *fields(c_uint64, "untracked_bytes untracked_count sampled_bytes sampled_count tracked_bytes tracked_count"),
        *fields(c_uint64, "pool_bytes pool_count overhead_bytes"),
        ("allocator_name", c_char_p),
        *fields(c_uint64, "allocator_used_bytes allocator_capacity_bytes"),
    )


class Stack(Structure):
    _fields_ = (("id", c_uint32), *fields(c_uint64, "bytes count"))


class Block(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("size", c_uint64),
        ("stack", c_uint32),
        ("domain", c_int),
        ("thread", c_uint64),
    )


class MeasureOptions(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("current_thread_only", c_bool),
        ("ignored_file", c_char_p),
        ("native", c_bool),
    )


class MeasureStats(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *fields(c_uint64, "live_bytes live_count peak_bytes peak_count total_bytes total_count"),
    )


@functools.cache
def library() -> ctypes.PyDLL:
    """Its calls keep the GIL, since some of them swap the interpreter's allocators."""
    error = POINTER(Error)
    signatures = {
        "start": (c_int, POINTER(Options), error),
        "stop": (c_int, error),
        "active": (c_bool,),
        "flush": (c_int, error),
        "reset": (c_int, error),
        "set_stacks": (None, c_bool),
        "stacks_enabled": (c_bool,),
        "python_tags": (c_void_p, ctypes.py_object, ctypes.c_int64),
        "python_tag": (c_uint32, c_uint32, c_char_p, c_char_p),
        "stats": (c_int, POINTER(Stats), error),
        "top_stacks": (c_size_t, c_void_p, c_size_t, c_size_t),
        "lookup": (c_bool, c_void_p, POINTER(Block)),
        "drain_samples": (c_int, c_void_p, c_size_t, c_size_t, POINTER(c_size_t), POINTER(c_uint64), error),
        "measure_begin": (c_int, POINTER(MeasureOptions), POINTER(c_void_p), error),
        "measure_end": (c_int, c_void_p, error),
        "measure_stats": (None, c_void_p, POINTER(MeasureStats)),
        "measure_top_stacks": (c_size_t, c_void_p, c_int, c_void_p, c_size_t, c_size_t),
        "measure_blocks": (c_size_t, c_void_p, c_void_p, c_size_t),
        "measure_destroy": (None, c_void_p),
    }
    return load(ctypes.PyDLL, "libheaptide.so", "heaptide_", signatures)


def call(function: Callable[..., int], *arguments: object) -> None:
    """Call a function whose last argument is the error."""
    error = Error()
    if function(*arguments, error):
        raise error.exception()
