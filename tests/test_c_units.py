"""Runs the cmocka programs in tests/unit."""

import pytest

from support import BUILD, UNIT_TESTS, output_of


@pytest.mark.parametrize("name", UNIT_TESTS)
def test_unit(name, tmp_path):
    assert "[       OK ]" in output_of(BUILD / "unit" / name, cwd=tmp_path)
