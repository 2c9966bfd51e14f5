"""Which native blocks a snapshot calls lost, and who holds the others."""

import random
import re
import textwrap

import pytest

from snapshots import held_by, objects
from support import ALLOCATORS, MIB, about, execute, need, need_allocator

TOKEN_BYTES = len("a session token that is lost") + 1


@pytest.fixture
def holders(compiled):
    return compiled("native_holders.cpp")


@pytest.fixture
def at_end(record):
    def at_end(*command, **options):
        return objects(record(*command, objects=True, **options).path, view="end")

    return at_end


def indirectly_lost(snapshot):
    return sum(row["bytes"] for row in snapshot["lost_types"] if row["type"] == "[indirectly lost]")


def lost_by_valgrind(*command):
    text = execute(need("valgrind"), *command).stderr
    assert "HEAP SUMMARY" in text
    found = dict(re.findall(r"(definitely|indirectly) lost: ([\d,]+) bytes", text))
    return [int(found.get(kind, "0").replace(",", "")) for kind in ("definitely", "indirectly")]


def test_dropped_pointers_and_cycles_are_lost_and_a_table_is_held_by_its_global(at_end, holders):
    end = at_end(holders, "lost_or_held", exact=True)
    lines = {row["function"]: row["bytes"] for row in end["lost"]}
    assert lines == {"lose": 100 * TOKEN_BYTES, "cycle": 20 * 232, "fill_slot": 36 * 100}
    assert indirectly_lost(end) == 10 * 232
    assert any("_Sp_counted_ptr_inplace<Node" in row["type"] for row in end["lost_types"])
    assert held_by(end, "global `table`") == 20000 * (72 + 501) + 48
    assert held_by(end, "global `slots`") == 64 * 100


@pytest.mark.parametrize(
    "command",
    [
        ["sort", "/etc/passwd"],
        ["tar", "cf", "/dev/null", "/etc/passwd"],
        ["perl", "-e", "%h = (1, [2])"],
        ["as", "--version"],
    ],
    ids=lambda command: command[0],
)
def test_a_real_program_loses_what_valgrind_says(at_end, command):
    command = [need(command[0]), *command[1:]]
    end = at_end(*command)
    assert end["count"] > 0
    assert end["lost_bytes"] == pytest.approx(sum(lost_by_valgrind(*command)), rel=0.05)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_another_allocator_loses_the_same(at_end, holders, allocator):
    end = at_end(holders, "lost_or_held", env={"LD_PRELOAD": need_allocator(allocator)})
    # tcmalloc itself drops an object when it starts.
    own = sum(row["bytes"] for row in end["lost_types"] if row["type"] == "MallocExtension")
    assert end["lost_bytes"] - own == 100 * TOKEN_BYTES + 20 * 232 + 36 * 100
    assert held_by(end, "global `table`") == 20000 * (72 + 501) + 48


@pytest.mark.parametrize("seed", range(4))
def test_a_global_of_a_random_graph_holds_what_dropping_it_would_lose(at_end, compiled, tmp_path, seed):
    draw = random.Random(seed)
    sizes = [draw.choice([48, 200, 5000, 70_000]) + 16 * draw.randrange(9) for _ in range(400)]
    edges = [[draw.randrange(400) for _ in range(draw.choice([0, 0, 1, 1, 2, 3]))] for _ in sizes]
    roots = draw.sample(range(400), 4)

    def reached_bytes(starts):
        seen, left = set(), list(starts)
        while left:
            if (block := left.pop()) not in seen:
                seen.add(block)
                left += edges[block]
        return sum(sizes[block] for block in seen)

    lines = [f"block {i} {size} 0" for i, size in enumerate(sizes)]
    lines += [f"point {i} {to} {8 * draw.randrange(5)}" for i, targets in enumerate(edges) for to in targets]
    lines += [f"root {i} {block} 0" for i, block in enumerate(roots)]
    (tmp_path / "graph").write_text("\n".join(lines))
    end = at_end(compiled("pointer_graph.c"), "graph")
    assert end["lost_bytes"] == sum(sizes) - reached_bytes(roots)
    alone = {row["path"]: row["bytes"] for row in end["holders"]}
    for i in range(4):
        expected = reached_bytes(roots) - reached_bytes(roots[:i] + roots[i + 1 :])
        assert alone.get(f"global `root{i}` of pointer_graph", 0) == expected


def test_a_global_holds_by_any_pointer_and_a_container_is_one_holder(at_end, holders):
    end = at_end(holders, "globals")
    rows = {" ".join(re.findall("`(.*?)`", row["path"])): row for row in end["holders"]}
    assert rows["index_by_id"]["bytes"] == 4096 * (72 + 1000)
    assert {"type": "Shape", "count": 4096}.items() <= rows["shapes"]["types"][0].items()
    assert [rows[name]["bytes"] for name in ("inside", "first_owner second_owner", "per_thread")] == [
        3 * MIB,
        5 * MIB,
        6 * MIB,
    ]
    assert end["lost_bytes"] == 0


def test_freed_and_reused_memory_and_the_allocators_lists_hold_nothing(at_end, holders):
    end = at_end(holders, "stale")
    assert (end["lost_bytes"], indirectly_lost(end)) == (2 * 1000 + 2 * 5000 + 10 * 48, 9 * 48)


def test_a_frame_holds_its_variables_and_the_registers_that_a_callee_has_saved(at_end, holders):
    end = at_end(holders, "frames")
    assert [held_by(end, "stack of outer"), held_by(end, "stack of inner"), end["lost_bytes"]] == [7 * MIB, 2 * MIB, 0]


def test_living_threads_hold_their_blocks_and_an_ended_one_does_not(at_end, holders):
    end = at_end(holders, "threads")
    assert held_by(end, "stack") == about(5 * MIB)
    assert end["lost_bytes"] == TOKEN_BYTES + 1000


def test_a_child_loses_nothing_that_an_inherited_block_points_to(at_end, holders):
    end = at_end(holders, "forked")
    assert end["bytes"] > 8 * MIB
    # Freed memory is read too, and may hide a few.
    assert 80 * TOKEN_BYTES <= end["lost_bytes"] <= 100 * TOKEN_BYTES


def test_python_leads_to_native_memory_and_back_and_a_leaked_reference_is_lost(at_end, compiled, python):
    library = compiled("held_by_extension.c", "-shared", "-fPIC", name="libheld.so")
    code = f"""
        import ctypes, decimal, json, zlib
        library = ctypes.PyDLL({str(library)!r})
        library.wrap.restype = ctypes.py_object
        def work():
            library.keep(ctypes.py_object([bytes(2 << 20)]))
            library.leak(ctypes.py_object([bytes(3 << 20)]))
            library.leak(ctypes.py_object(bytes(4 << 20)))
            cycle = [library.wrap(ctypes.py_object(None), 16 << 20)]
            cycle.append(cycle)
            return library.wrap(ctypes.py_object([bytes(1 << 20)]), 8 << 20)
        HANDLES = [work()]
    """
    end = at_end(code="import gc; gc.disable()\n" + textwrap.dedent(code), python=python)
    assert held_by(end, "HANDLES") == about(9 * MIB)
    assert held_by(end, "global `registry`") == about(2 * MIB)
    assert end["garbage_bytes"] == pytest.approx(16 * MIB, abs=MIB)
    assert end["lost_bytes"] == pytest.approx(7 * MIB, abs=1024)
