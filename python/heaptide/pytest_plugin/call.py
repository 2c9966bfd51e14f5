"""Measures a test's own function, and none of pytest's work around it.

The agent leaves out the blocks that this file's code allocates. So between the begin and the end of the measures,
nothing here may call Python code in another file but the test.
"""

import contextlib
import functools
import gc
import inspect
import sys
import unittest
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pytest

from heaptide import Measure, _agent
from heaptide._measure import measure_by_hand

_THIS_FILE = sys._getframe().f_code.co_filename
_clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


class Scope(NamedTuple):
    """What one measure takes in."""

    current_thread_only: bool
    native: bool


class _Measuring:
    """One measure for each scope, which are added to *results* if they all begin."""

    def __init__(self, call: "MeasuredCall") -> None:
        self._call = call
        self._ends: list[tuple[Callable[[], int], _agent.Error]] = []

    def __enter__(self) -> None:
        parts = {scope: measure_by_hand(_THIS_FILE, **scope._asdict()) for scope in self._call.scopes}
        # Free lists would otherwise make the figures depend on the tests before.
        gc.collect()
        for _, begin, end, error in parts.values():
            if begin():
                self._end()
                raise error.exception()
            self._ends.append((end, error))
        self._call.results.append({scope: measure for scope, (measure, *_) in parts.items()})

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if self._call.frees_garbage and not kind:
                # Cycles, free lists and the attribute names that the type cache holds are not leaks.
                _clear_caches()
                gc.collect()
        finally:
            self._end()

    def _end(self) -> None:
        for error in [error for end, error in self._ends if end()]:
            raise error.exception()


class MeasuredCall:
    """`results` has the measures of each time that the test's function was called."""

    def __init__(self, scopes: set[Scope], *, frees_garbage: bool) -> None:
        self.scopes, self.frees_garbage = scopes, frees_garbage
        self.results: list[dict[Scope, Measure]] = []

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
