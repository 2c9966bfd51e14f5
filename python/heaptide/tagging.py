"""Tags, which mark what a piece of work allocates and spends.

The current ones are in a ContextVar that the agent reads when it takes a stack, so entering a tag makes no call to it.
"""

import ctypes
import functools
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar, cast

from heaptide import _agent

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_MOST_REMEMBERED = 8192


# A set of tags: the agent's id of it, as the bytes that the agent reads; the sets with one tag more, by its key and
# value; and the agent's count of entries for the tag that was added last. Tuples are the quickest to take apart.
TagSet = tuple[bytes, dict[tuple[str, object], "TagSet"], "memoryview[int]"]

# A set's first two items, the scope before it, and whoever entered it. So a `tag` has no state, and tasks may share it.
Scope = tuple[bytes, dict[tuple[str, object], TagSet], "Scope | None", object]
current: ContextVar[Scope] = ContextVar("heaptide.tags", default=(bytes(2), {}, None, None))
_remembered = 0


@functools.cache
def _entry_counts_address() -> int:
    """From the first call on, the agent reads `current`."""
    address: int = _agent.library().heaptide_python_tags(current, hash(current))
    if not address:
        raise MemoryError("there is no memory for heaptide's tags")
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(current))  # The agent keeps its address for good.
    return address


def extended(set_id: bytes, extensions: dict[tuple[str, object], TagSet], key: str, value: object) -> TagSet:
    global _remembered
    text = str(value)
    if known := extensions.get((key, text)):
        return known
    counts = _entry_counts_address()
    raw_key, raw_value = (part.replace("\0", "\\0").encode(errors="backslashreplace") for part in (key, text))
    ids = _agent.library().heaptide_python_tag(int.from_bytes(set_id, sys.byteorder), raw_key, raw_value)
    if not ids:
        raise ValueError(
            f"{key!r} cannot be a tag's key: it needs 1 to 32 letters, digits, _, . or -, and a process may have 16"
        )
    entries = memoryview((ctypes.c_char * 8).from_address(counts + 8 * (ids >> 16))).cast("B").cast("Q")
    made: TagSet = (ids & 0xFFFF).to_bytes(2, sys.byteorder), {}, entries
    if _remembered < _MOST_REMEMBERED and len(raw_value) <= 200:
        _remembered += 1
        extensions[key, text] = made
    return made


class tag(dict[str, object]):  # A dict is built without a call in Python, which saves a sixth of the time.
    """Mark all that a `with` block or a decorated function allocates and spends, as in `tag(route="/orders")`.

    Tags nest, and follow contextvars into tasks and `asyncio.to_thread`. They need no recording.
    """

    __slots__ = ()

    def __enter__(self) -> None:
        set_id, extensions, _, _ = scope = current.get()
        for pair in self.items():
            try:
                set_id, extensions, entries = extensions[pair]
            except (KeyError, TypeError):
                set_id, extensions, entries = extended(set_id, extensions, *pair)
            entries[0] += 1
        current.set((set_id, extensions, scope, self))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        # A generator may leave its block out of turn, or in another context.
        _, _, outer, owner = current.get()
        while outer is not None:
            if owner is self:
                current.set(outer)
                return
            _, _, outer, owner = outer

    def __call__(self, function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator does its work after the call: tag the code that consumes it")
        call: Callable[..., Any] = function

        def wrapper(*arguments: object, **keywords: object) -> object:
            with self:
                return call(*arguments, **keywords)

        async def async_wrapper(*arguments: object, **keywords: object) -> object:
            with self:
                return await call(*arguments, **keywords)

        chosen = async_wrapper if inspect.iscoroutinefunction(function) else wrapper
        return cast(Callable[_Parameters, _Result], functools.wraps(function)(chosen))
