"""A hook may be cut short at any instruction, by the process's death or by a jump out of a signal handler."""

import pytest

from support import ROOT


@pytest.fixture
def stepper(compiled):
    return compiled("stepper.c", f"-I{ROOT / 'src'}")


def test_the_peak_is_right_at_every_instruction_of_a_free_by_another_thread(record, stepper, level):
    steps, wrong_steps = map(int, record(stepper, "remote_free", level=level).stdout.split())
    assert steps > 100
    assert wrong_steps == 0
