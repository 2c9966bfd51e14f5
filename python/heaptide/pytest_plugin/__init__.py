"""The part of the plugin that pytest loads in every run. It imports the rest only for a run that uses it."""

# Any release of pytest may import this, and older ones lack some of the names in the annotations.
from __future__ import annotations

import pytest

_MARKERS = {
    "limit_memory": "(limit, *, current_thread_only=False, warmup=0): fail if the test's peak heap reaches the limit",
    "limit_leaks": "(location_limit, *, filter_fn=None, current_thread_only=False, warmup=0): "
    "fail if what the test leaves allocated from one call stack reaches the limit",
    "limit_leaked_objects": "(*, filter_fn=None, warmup=0): fail if any object that the test made outlives it",
}
_RUNNER = "heaptide-runner"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("heaptide", "memory (heaptide)")
    group.addoption("--heaptide", action="store_true", help="measure every test, and list the hungriest")
    group.addoption(
        "--heaptide-top", type=int, default=10, metavar="N", help="how many tests to list (default: 10; 0 for all)"
    )
    group.addoption("--heaptide-captures", metavar="DIR", help="keep a capture of each test; implies --heaptide")
    stacks = "in a failure, show N frames of each stack"
    group.addoption("--heaptide-stacks", metavar="N", help=stacks)
    parser.addini("heaptide_stacks", stacks)
    increase = "fail a test with limit_memory if its peak is higher than in its last run"
    group.addoption("--heaptide-fail-on-increase", action="store_true", help=increase)
    parser.addini("heaptide_fail_on_increase", increase, type="bool")


def _settle_options(config: pytest.Config) -> None:
    """Fill in the options from the configuration file, and check them."""
    option = config.option
    option.heaptide |= option.heaptide_captures is not None
    option.heaptide_fail_on_increase |= config.getini("heaptide_fail_on_increase")
    if option.heaptide_fail_on_increase and not config.pluginmanager.has_plugin("cacheprovider"):
        raise pytest.UsageError("--heaptide-fail-on-increase keeps its figures in pytest's cache, which is turned off")
    frames = str(option.heaptide_stacks or config.getini("heaptide_stacks"))
    if frames and not (frames.isdecimal() and int(frames)):
        raise pytest.UsageError(f"--heaptide-stacks takes a number of frames from 1, not {frames!r}")
    option.heaptide_stacks = int(frames) if frames else None


def _has_memray(config: pytest.Config) -> bool:
    """pytest-memray has the same markers, and enforces them whenever it is installed."""
    return config.pluginmanager.has_plugin("memray_manager")


def _add_runner(config: pytest.Config) -> None:
    from heaptide.pytest_plugin.runner import Runner

    config.pluginmanager.register(Runner(config), _RUNNER)


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    _settle_options(config)
    if _has_memray(config):
        if config.option.heaptide or config.option.heaptide_fail_on_increase:
            raise pytest.UsageError("heaptide's options cannot be used while pytest-memray is active: add -p no:memray")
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
