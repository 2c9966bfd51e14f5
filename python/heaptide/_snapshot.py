"""Takes a snapshot of this process."""

import ctypes
import functools
import os

from heaptide import _agent
from heaptide._binding import c_text, load


@functools.cache
def _library() -> ctypes.CDLL:
    """Its call lets go of the GIL, so that other threads run while the snapshot is walked."""
    signature = (ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(_agent.Error))
    return load(ctypes.CDLL, "libheaptide.so", "heaptide_", {"save_objects": signature})


def take(path: str | os.PathLike[str]) -> None:
    """Save a capture with one snapshot at *path*. Raises OSError, with the cause, if none can be taken."""
    _agent.call(_library().heaptide_save_objects, c_text(path))
