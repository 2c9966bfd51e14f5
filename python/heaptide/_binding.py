"""What the bindings of the two libraries share: declaring functions, checking arguments, raising errors."""

import ctypes
import os
from typing import Any, TypeVar

from heaptide._files import built

_Library = TypeVar("_Library", bound=ctypes.CDLL)


def load(kind: type[_Library], name: str, prefix: str, signatures: dict[str, tuple[Any, ...]]) -> _Library:
    """Each signature is the type of the result, and then those of the arguments."""
    library = kind(built(f"lib/{name}"))
    for function_name, (result, *arguments) in signatures.items():
        function = getattr(library, prefix + function_name)
        function.restype, function.argtypes = result, arguments
    return library


def fields(kind: type, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


def exception(message: bytes, os_errno: int, usual: type[Exception]) -> Exception:
    """With an errno, the fitting kind of OSError."""
    text = message.decode(errors="backslashreplace")
    return OSError(os_errno, text) if os_errno else usual(text)


def whole_number(name: str, value: int | None, bits: int, least: int = 1) -> int:
    """0 for None. ctypes would wrap a number that does not fit."""
    if value is None:
        return 0
    if not isinstance(value, int):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if not least <= value < 1 << bits:
        raise ValueError(f"{name} must be at least {least} and fit in {bits} bits, not {value}")
    return value


def nanoseconds(name: str, seconds: float) -> int:
    if not seconds >= 0:
        raise ValueError(f"{name} must be 0 or more seconds, not {seconds}")
    return round(min(seconds * 1e9, 1 << 62))


def c_text(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"embedded null byte in {text!r}")
    return encoded
