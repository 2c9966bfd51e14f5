"""Wraps a function in a measure.

It is apart from the measure's own file, whose allocations are not counted: a built-in function has no frame, and so
allocates in that of its caller.
"""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ParamSpec, TypeVar, cast

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Measure = TypeVar("_Measure", bound="AbstractContextManager[object, None]")


def measured(
    function: Callable[_Parameters, _Result], new_measure: Callable[[], _Measure], on_end: Callable[[_Measure], None]
) -> Callable[_Parameters, _Result]:
    """Each call has a measure of its own, so that calls may recurse and overlap."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a generator does its work after the call: measure the code that consumes it")
    call: Callable[..., Any] = function

    def wrapper(*arguments: object, **keywords: object) -> object:
        measure = new_measure()
        try:
            with measure:
                # Passing even no keywords would copy a dict.
                return call(*arguments, **keywords) if keywords else call(*arguments)
        finally:
            on_end(measure)

    async def async_wrapper(*arguments: object, **keywords: object) -> object:
        measure, coroutine = new_measure(), call(*arguments, **keywords)
        try:
            with measure:
                return await coroutine
        finally:
            on_end(measure)

    chosen = async_wrapper if inspect.iscoroutinefunction(function) else wrapper
    return cast(Callable[_Parameters, _Result], functools.wraps(function)(chosen))
