"""Lists the hungriest tests, from their reports: with xdist, other processes ran them."""

from typing import Any

import pytest

from heaptide import _table
from heaptide._reader import format_size


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self._options = config.option
        self._figures: dict[str, dict[str, Any]] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # A rerun replaces the attempt before it.
        if figures := getattr(report, "heaptide", None):
            self._figures[report.nodeid] = figures

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if not self._figures:
            return
        hungriest = sorted(self._figures.items(), key=lambda test: -test[1]["peak_bytes"])
        cells = [
            (format_size(figures["peak_bytes"]), f"{figures['count']:,}", test, _table.printable(figures["top"]))
            for test, figures in hungriest[: max(self._options.heaptide_top, 0) or None]
        ]
        terminalreporter.section("heaptide: hungriest tests")
        terminalreporter.line(_table.as_text([("peak", "allocations", "test", "largest line"), *cells]))
        if self._options.heaptide_captures is not None:
            terminalreporter.line(f"captures are in {self._options.heaptide_captures}")
