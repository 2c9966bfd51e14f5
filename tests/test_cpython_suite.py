"""A quick part of CPython's regression suite. tools/check-cpython-suite runs the rest."""

import shutil
import sys

import pytest

from support import ROOT, execute, lacking

CHECK = ROOT / "tools" / "check-cpython-suite"


@pytest.fixture(scope="module")
def python_with_tests():
    for python in ("/usr/bin/python3", sys.executable):
        if shutil.which(python) and execute(python, "-c", "import test.test_mmap").status == 0:
            return python
    return lacking("a CPython with its test package")


@pytest.mark.parametrize("module", ["test_ctypes", "test_mmap", "test_re"])
def test_cpythons_own_tests_have_the_same_results(heaptide, python_with_tests, module):
    outcome = execute(sys.executable, CHECK, "--heaptide", heaptide, "--python", python_with_tests, module)
    assert outcome.status == 0, outcome.stdout + outcome.stderr


def test_the_check_notices_a_profiler_that_breaks_the_suite(python_with_tests):
    outcome = execute(sys.executable, CHECK, "--heaptide", "/bin/false", "--python", python_with_tests, "test_bool")
    assert (outcome.status, outcome.stdout.splitlines()[-1]) == (1, "The results differ.")
