"""The ledger's protocols hold under a weak memory model, which neither an x86 nor an emulator on one can show."""

import pytest

import support
from support import ROOT, output_of

TARGET = ROOT / "build" / "cargo"


@pytest.fixture(scope="module")
def explore(compiled):
    """For each scenario of weak_memory.c, how many executions the checker tried and how many of them went wrong."""
    manifest = ROOT / "tests/libraries/weak_memory/Cargo.toml"
    output_of(
        support.need("cargo"), "build", "--locked", "--target-dir", TARGET, "--manifest-path", manifest, timeout=280
    )

    def explore(*flags):
        checker = TARGET / "debug/libweak_memory.a"
        program = compiled("weak_memory.c", f"-I{ROOT}/src", f"-I{ROOT}/include", *flags, checker, "-lm")
        return {
            name: (int(tried), int(wrong)) for name, tried, wrong in map(str.split, output_of(program).splitlines())
        }

    return explore


def test_no_execution_goes_wrong(explore):
    outcomes = explore()
    assert len(outcomes) == 5
    assert all(tried > 1 and wrong == 0 for tried, wrong in outcomes.values()), outcomes


def test_every_scenario_goes_wrong_without_its_orders(explore):
    outcomes = explore("-DALL_RELAXED")
    assert [name for name, (_, wrong) in outcomes.items() if not wrong] == []
