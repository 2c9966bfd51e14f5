"""At the exact level a stack that recurs is recognised rather than read again. It must never be taken for another."""

import json
import sys
from collections import Counter

import pytest

import support
from support import MIB, need_python


@pytest.mark.parametrize("native", [False, True])
def test_every_block_is_under_the_stack_that_python_itself_reports(record, python, native):
    program = support.PROGRAMS / "wandering_stack.py"
    run = record(python, program, level="exact", native=native)
    expected = json.loads(run.stdout)
    allocated = Counter()
    for frames, size in run.stacks(view="allocated"):
        own = [frame for frame in frames if frame.file == program.name]
        if own and own[-1].function == "allocate":
            callers = (f"{frame.function.rpartition('.')[2]}:{frame.line}" for frame in own[:-1])
            allocated[" ".join(callers)] += size
    assert len(expected["counts"]) > 100
    assert {stack: size // expected["size"] for stack, size in allocated.items()} == expected["counts"]


def test_a_thread_state_without_frames_leaves_native_stacks_apart(record, compiled, python):
    library = compiled("frameless_thread.c", "-shared", "-fPIC")
    run = record(code=f"import ctypes; ctypes.CDLL('{library}').run_thread()", python=python, level="exact")
    assert [run.owned(name, view="allocated") for name in ("take_one", "take_two")] == [3 * MIB, 6 * MIB]


def test_a_recursion_with_too_many_stacks_to_recognise_is_still_counted_by_line(record):
    code = """
        def fork(depth):
            if depth:
                fork(depth - 1), fork(depth - 1)
            else:
                bytes(1000)

        fork(18)
    """
    # From 3.13 the line would also have the recycled tuple of its arguments.
    stacks = record(code=code, level="exact", python=need_python("3.11")).stacks("fork", view="allocated")
    [leaves] = [stack for stack in stacks if stack.bytes > MIB and stack.frames[-1].line == 5]
    assert (leaves.functions.count("fork"), leaves.bytes) == (19, 2**18 * sys.getsizeof(bytes(1000)))
