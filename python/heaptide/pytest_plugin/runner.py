"""Measures each test's call, in the process that runs it."""

import contextlib
import hashlib
import re
import unittest
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

import heaptide
from heaptide.pytest_plugin.call import MeasuredCall, Result, Scope
from heaptide.pytest_plugin.history import History
from heaptide.pytest_plugin.limits import Limit, MemoryLimit, describe_peak, limits_of

_FIGURES = pytest.StashKey[dict[str, Any]]()
_LONGEST_NAME = 150
_EVERYTHING = Scope(current_thread_only=False, native=False)


def _capture_name(test_id: str) -> str:
    """Ids that differ only in what a file's name cannot hold are told apart by a hash."""
    digest = hashlib.sha256(test_id.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_.]+', '-', test_id)[-_LONGEST_NAME:].strip('-.')}-{digest}.heaptide"


class Runner:
    def __init__(self, config: pytest.Config) -> None:
        self._measures_all: bool = config.option.heaptide
        self._frame_count: int | None = config.option.heaptide_stacks
        self._history = History(config)
        self._folder: Path | None = None
        if config.option.heaptide_captures is not None:
            if heaptide.is_recording():
                raise pytest.UsageError("--heaptide-captures cannot be used in a process that is being recorded")
            self._folder = config.invocation_params.dir / config.option.heaptide_captures
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise pytest.UsageError(f"--heaptide-captures: {error}") from None

    def _recording(self, item: pytest.Item) -> contextlib.AbstractContextManager[None]:
        if not self._folder:
            return contextlib.nullcontext()
        return heaptide.record(self._folder / _capture_name(item.nodeid), level="exact", overwrite=True)

    def _failure(self, item: pytest.Item, limit: Limit, result: Result) -> str | None:
        measure = result.measure
        failure = limit.failure(result, self._frame_count)
        if failure or not isinstance(limit, MemoryLimit):
            return failure
        increase = self._history.increase(item.nodeid, measure.peak_bytes)
        return increase and f"{increase}\n{describe_peak(measure, self._frame_count)}"

    # The innermost wrapper, so that little of other plugins' work is counted.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        limits = limits_of(item)
        if not limits and not self._measures_all:
            return (yield)
        for _ in range(max((limit.warmup for limit in limits), default=0)):
            item.runtest()
        scopes = {limit.scope for limit in limits} | ({_EVERYTHING} if self._measures_all else set())
        call = MeasuredCall(scopes, frees_garbage=any(limit.IS_OF_LEAKS for limit in limits))
        try:
            with self._recording(item), call.around(item):
                yield
        finally:
            if self._measures_all and call.results:
                item.stash[_FIGURES] = _figures_of(call.results[-1][_EVERYTHING].measure)
        # unittest reports a skip or a failure in setUp without an exception.
        if limits and not call.results and not isinstance(getattr(item, "instance", None), unittest.TestCase):
            pytest.fail("the limit could not be checked: a plugin ran the test without calling it here", pytrace=False)
        failures = [self._failure(item, limit, results[limit.scope]) for results in call.results for limit in limits]
        if any(failures):
            pytest.fail("\n".join(filter(None, failures)), pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if _FIGURES in item.stash:
            # xdist sends a report's attributes to the controller, if they are plain data.
            report.heaptide = item.stash[_FIGURES]  # type: ignore[attr-defined]
            del item.stash[_FIGURES]
        return report


def _figures_of(measure: heaptide.Measure) -> dict[str, Any]:
    top = measure.top(1)
    return {"peak_bytes": measure.peak_bytes, "count": measure.allocation_count, "top": top[0].label if top else ""}
