"""The part of the plugin that pytest loads in every run. It imports the rest only for a run that uses it."""

# Any release of pytest may import this, and older ones lack some of the names in the annotations.
from __future__ import annotations

import pytest

_MARKERS = {
    "limit_memory": "(limit, *, current_thread_only=False, warmup=0): fail if the test's peak heap reaches the limit",
    "limit_leaks": "(location_limit, *, filter_fn=None, current_thread_only=False, warmup=0): "
    "fail if what the test leaves allocated from one call stack reaches the limit",
}
_RUNNER = "heaptide-runner"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("heaptide", "memory (heaptide)")
    group.addoption("--heaptide", action="store_true", help="measure every test, and list the hungriest")
    group.addoption(
        "--heaptide-top", type=int, default=10, metavar="N", help="how many tests to list (default: 10; 0 for all)"
    )
    group.addoption("--heaptide-captures", metavar="DIR", help="keep a capture of each test; implies --heaptide")


def _has_memray(config: pytest.Config) -> bool:
    """pytest-memray has the same markers, and enforces them whenever it is installed."""
    return config.pluginmanager.has_plugin("memray_manager")


def _add_runner(config: pytest.Config) -> None:
    from heaptide.pytest_plugin.runner import Runner

    config.pluginmanager.register(Runner(config), _RUNNER)


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    config.option.heaptide |= config.option.heaptide_captures is not None
    if _has_memray(config):
        if config.option.heaptide:
            raise pytest.UsageError("--heaptide cannot be used while pytest-memray is active: add -p no:memray")
        return
    for name, description in _MARKERS.items():
        config.addinivalue_line("markers", name + description)
    if config.option.heaptide:
        from heaptide.pytest_plugin.summary import Summary

        config.pluginmanager.register(Summary(config), "heaptide-summary")
        _add_runner(config)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    """Between a test's setup and its call is the first moment at which fixtures have added their markers."""
    config = item.config
    is_marked = call.when == "setup" and any(marker.name in _MARKERS for marker in item.iter_markers())
    if is_marked and not _has_memray(config) and not config.pluginmanager.has_plugin(_RUNNER):
        _add_runner(config)
