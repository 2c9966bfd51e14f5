"""A hook may be cut short at any instruction, by the process's death or by a jump out of a signal handler."""

import pytest

from support import KIB, PAGE, ROOT


@pytest.fixture
def stepper(compiled):
    return compiled("stepper.c", f"-I{ROOT / 'src'}")


def test_the_peak_is_right_at_every_instruction_of_a_free_by_another_thread(record, stepper, level):
    steps, wrong_steps = map(int, record(stepper, "remote_free", level=level).stdout.split())
    assert steps > 100
    assert wrong_steps == 0


@pytest.mark.parametrize("options", [{}, {"events": True}], ids=str)
def test_a_thread_is_still_counted_after_jumping_out_of_any_part_of_a_hook(record, stepper, options):
    run = record(stepper, "jumps_out", 199, **options)
    jumps = int(run.stdout)
    assert jumps > 5
    assert run.owned("after_jump", view="end") == (jumps + 1) * 256 * KIB
    assert run.owned("other_thread", view="end") == 256 * KIB + PAGE
    assert run.summary()["warnings"] == []


@pytest.mark.parametrize("flags", [[], ["-D_FORTIFY_SOURCE=2"]], ids=["plain", "fortified"])
def test_timeouts_on_an_alternate_stack_do_not_end_the_counting(record, compiled, flags):
    run = record(compiled("stepper.c", f"-I{ROOT / 'src'}", *flags), "timeouts", 200)
    assert (run.owned("after_jump", view="end"), run.summary()["warnings"]) == (512 * KIB, [])


def test_a_jump_within_a_handler_leaves_the_hook_beneath_it_alone(record, stepper):
    run = record(stepper, "jumps_within", 200)
    stacks = run.stacks("jumps_within", view="allocated")
    assert sum(stack.bytes for stack in stacks if not stack.has("jump_within_handler")) == int(run.stdout) * PAGE
    assert (run.summary()["end_bytes"], run.summary()["warnings"]) == (0, [])
