"""Measures a test's own function, and none of pytest's work around it.

The agent leaves out the blocks that this file's code allocates. So between the begin and the end of the measures,
nothing here may call Python code in another file but the test.
"""

import contextlib
import ctypes
import functools
import gc
import inspect
import sys
import unittest
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pytest

from heaptide import Measure
from heaptide._measure import ByHand, measure_by_hand

_THIS_FILE = sys._getframe().f_code.co_filename
_clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


class Scope(NamedTuple):
    """What one measure takes in."""

    current_thread_only: bool
    native: bool


class Result(NamedTuple):
    measure: Measure
    blocks: dict[int, int]  # The sizes of those that the test left, by address. Only where garbage is freed.


def _live_blocks(part: ByHand) -> dict[int, int]:
    count = part.list_blocks(None, 0)
    words = (ctypes.c_size_t * (2 * count))()
    count = min(count, part.list_blocks(words, count))
    return dict(zip(words[0 : 2 * count : 2], words[1 : 2 * count : 2], strict=True))


class _Measuring:
    """One measure for each scope, which are added to *results* if they all begin."""

    def __init__(self, call: "MeasuredCall") -> None:
        self._call = call
        self._begun: list[tuple[ByHand, Result]] = []

    def __enter__(self) -> None:
        parts = {scope: measure_by_hand(_THIS_FILE, **scope._asdict()) for scope in self._call.scopes}
        results = {scope: Result(part.measure, {}) for scope, part in parts.items()}
        # Free lists would otherwise make the figures depend on the tests before.
        gc.collect()
        for scope, part in parts.items():
            if part.begin():
                self._end()
                raise part.error.exception()
            self._begun.append((part, results[scope]))
        self._call.results.append(results)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if self._call.frees_garbage and not kind:
                # Cycles, free lists and the attribute names that the type cache holds are not leaks.
                _clear_caches()
                gc.collect()
                for part, result in self._begun:
                    result.blocks.update(_live_blocks(part))
        finally:
            self._end()

    def _end(self) -> None:
        for error in [part.error for part, _ in self._begun if part.end()]:
            raise error.exception()


class MeasuredCall:
    """`results` has the measures of each time that the test's function was called."""

    def __init__(self, scopes: set[Scope], *, frees_garbage: bool) -> None:
        self.scopes, self.frees_garbage = scopes, frees_garbage
        self.results: list[dict[Scope, Result]] = []

    def _wrapped(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: object, **keywords: object) -> object:
            __tracebackhide__ = True
            with _Measuring(self):
                return function(*arguments, **keywords)

        async def async_wrapper(*arguments: object, **keywords: object) -> object:
            __tracebackhide__ = True
            with _Measuring(self):
                return await function(*arguments, **keywords)

        return functools.wraps(function)(async_wrapper if inspect.iscoroutinefunction(function) else wrapper)

    @contextlib.contextmanager
    def around(self, item: pytest.Item) -> Iterator[None]:
        """Measure the function that the block calls, or else the whole block, as for a doctest."""
        if not isinstance(item, pytest.Function) or _is_called_by_name(item):
            with _Measuring(self):
                yield
            return
        function = item.obj
        item.obj = self._wrapped(function)
        try:
            yield
        finally:
            item.obj = function


def _is_called_by_name(item: pytest.Function) -> bool:
    """pytest leaves an async method of unittest's for unittest to find."""
    return isinstance(item.instance, unittest.TestCase) and inspect.iscoroutinefunction(item.obj)
