"""A pytest plugin for a machine that is some twenty times slower: each test runs with one set of its parameters."""

import os
import random

# The machines lack these.
ABSENT = {"3.15", "3.15t", "clang", "clang++", "old"}
# These cost little, and every case has a fact of its own.
WHOLE = {"test_the_table_agrees_with_the_headers", "test_unit"}


def parameters(item):
    return {str(value) for value in item.callspec.params.values()} if hasattr(item, "callspec") else set()


def pytest_collection_modifyitems(config, items):
    cases = {}
    for item in items:
        if not parameters(item) & ABSENT:
            is_wanted = item.originalname in WHOLE or item.nodeid in config.args
            cases.setdefault(item.nodeid if is_wanted else item.function, []).append(item)
    # The choice is the same in every run, and differs with the page size.
    page_size = os.sysconf("SC_PAGE_SIZE")
    items[:] = [random.Random(f"{each[0].originalname} {page_size}").choice(each) for each in cases.values()]


def pytest_runtest_logreport(report):
    """Show a failure at once, since a machine that runs out of time prints no summary."""
    if report.failed:
        print(f"\nFAILED {report.nodeid}\n{report.longreprtext}", flush=True)
