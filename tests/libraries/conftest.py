"""Fixtures for the tests on heavy libraries and toolchains, which `make test-libraries` runs."""

import os
from pathlib import Path

import pytest

import support

LIBRARIES = Path(os.environ.get("HEAPTIDE_LIBRARIES", Path.home() / ".cache" / "heaptide" / "libraries"))


def need_libraries(age):
    python = LIBRARIES / age / "bin" / "python"
    return python if python.exists() else support.lacking(f"the {age} libraries (tools/install-libraries)")


@pytest.fixture(scope="session")
def current():
    """A Python with tools/requirements-libraries-current.txt."""
    return need_libraries("current")


@pytest.fixture(params=["current", "old"])
def current_or_old(request):
    """A Python with today's wheels, and then one with wheels that are two years old."""
    return need_libraries(request.param)


@pytest.fixture(params=["mimalloc", "jemalloc"])
def rust(request):
    """The folder with what rust_allocators builds, over each allocator in turn. Its parent is named after that."""
    folder = LIBRARIES / "rust" / request.param / "release"
    return (
        folder if (folder / "rust_allocators").exists() else support.lacking("Rust programs (tools/install-libraries)")
    )
