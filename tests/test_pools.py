"""Allocators that are built into a library, or called by their own names. tests/libraries has more of the real ones."""

import json
import re
import sys
import textwrap

import pytest

import support
from attaching import record_order, target_of
from support import KIB, MIB, about, measured, output_of

POOL = "[jemalloc's pool in libpooled.so]"


@pytest.mark.parametrize("level", ["sample", "count", "exact"])
@pytest.mark.parametrize("is_preloaded", [False, True], ids=["loaded", "preloaded"])
@pytest.mark.parametrize(("allocator", "prefix"), [("mimalloc", "mi_"), ("tcmalloc", "tc_")])
def test_an_allocators_own_names_are_counted_once(record, compiled, allocator, prefix, is_preloaded, level):
    library = support.need_allocator(allocator)
    env = {"LD_PRELOAD": library} if is_preloaded else {}
    run = record(compiled("own_names.c"), library, prefix, level=level, env=env)
    small = measured(16_000_000, "exact" if level == "exact" else "sample", slack=64 * KIB)
    kinds = about(15 * MIB, 64 * KIB)
    run.assert_owns({"scratch": about(0, 256 * KIB), "keep_small": small, "keep_each_kind": kinds}, view="end")
    assert run.owned("scratch", view="allocated") == about(64 * MIB, 256 * KIB)
    assert run.summary()["peak_bytes"] < 34 * MIB


@pytest.fixture
def pooled(compiled):
    """The start of a Python program that has a library with a pool as `pool`."""

    def pooled(code, *flags):
        library = compiled("unseen_pool.c", "-shared", "-fPIC", "-s", *flags, name="libpooled.so")
        start = f"import ctypes, sys\npool = ctypes.CDLL({str(library)!r})\npool.take.restype = ctypes.c_void_p\n"
        return start + textwrap.dedent(code)

    return pooled


def test_a_pool_that_cannot_be_seen_into_is_a_row_of_its_resident_bytes(record, pooled, level):
    code = """
        def touch(): pool.take(4096)
        def load(): pool.take(96 << 20)
        def map_buffer(): pool.map_buffer(8 << 20)
        touch(); load(); map_buffer()
    """
    run = record(code=pooled(code), level=level)
    expected = {"touch": about(0, 256 * KIB), "load": about(0, 256 * KIB), POOL: about(96 * MIB, 64 * KIB)}
    for view in "peak", "end":
        run.assert_owns(expected | {"map_buffer": about(8 * MIB, 256 * KIB)}, view=view)
    summary = run.summary()
    assert summary["peak_bytes"] == about(107 * MIB, 4 * MIB)
    assert summary["resident_at_end"]["parts"]["live_heap"] == about(99 * MIB, 4 * MIB)
    assert re.search(rf"96.0 MiB +\d+% +{re.escape(POOL)} +for its lines, build it", run.text(env={"COLUMNS": 200}))


def test_the_peak_has_an_unseen_pool_as_it_was_then(launch, pooled):
    code = """
        def spike(size): return len(bytearray(size))
        block = pool.take(64 << 20)
        input()
        spike(100 << 20)
        print(flush=True), input()
        pool.give_back(ctypes.c_void_p(block), 64 << 20)
        input()
        spike(120 << 20)
    """
    running = launch(code=pooled(code))
    running.wait_for(lambda summary: summary["end_bytes"] > 64 * MIB)
    running.tell("")
    running.hear()
    running.wait_for(lambda summary: summary["peak_bytes"] > 164 * MIB)
    running.tell("")
    running.wait_for(lambda summary: summary["end_bytes"] < 32 * MIB)
    running.tell("")
    run = running.finish()
    run.assert_owns({POOL: about(64 * MIB, 64 * KIB), "spike": about(100 * MIB, 256 * KIB)})
    assert run.owned(POOL, view="end") == 0


def test_a_pool_gets_its_own_row_when_its_adapter_is_blind(record, pooled):
    run = record(code=pooled("def load(): pool.take(96 << 20)\nload()", "-DDRIFTED"))
    run.assert_owns({"load": about(0, 256 * KIB), POOL: about(96 * MIB, 64 * KIB)}, view="end")


def test_a_pool_is_capacity_while_its_adapter_sees_its_blocks(record, pooled):
    run = record(code=pooled("def load(): pool.je_mallocx(96 << 20)\nload()", "-DDRIFTED"))
    run.assert_owns({"load": about(96 * MIB, 256 * KIB), POOL: 0}, view="end")


def test_a_forked_child_has_only_what_it_adds_to_a_pool(record, pooled):
    code = """
        import os
        pool.take(64 << 20)
        if not (child := os.fork()):
            pool.take(48 << 20)
            sys.exit()
        os.wait()
        print(child)
    """
    run = record(code=pooled(code))
    assert run.owned(POOL, view="end", pid=int(run.stdout)) == about(48 * MIB, MIB)


def test_an_attach_has_only_what_a_pool_gains(heaptide, pooled, tmp_path):
    code = """
        pool.take(64 << 20)
        print("ready", flush=True)
        for order in sys.stdin:
            pool.take(48 << 20)
            print(order, end="", flush=True)
    """
    with target_of(sys.executable, "-c", pooled(code)) as target:
        run = record_order(target, tmp_path, "take")
        target.finish()
    assert run.owned(POOL, view="end") == about(48 * MIB, MIB)


@pytest.mark.parametrize("before", ["", "pool.take(64 << 20)"], ids=["fresh", "used"])
def test_a_measure_has_a_pools_growth_under_the_pools_name(heaptide, pooled, before):
    code = f"""
        import heaptide, json
        {before}
        with heaptide.measure() as tiny: pool.take(4096)
        with heaptide.measure() as huge: pool.take(96 << 20)
        print(json.dumps([tiny.peak_bytes, huge.peak_bytes, huge.top(1)[0].label]))
    """
    output = output_of(sys.executable, "-c", pooled(code), env={"PYTHONPATH": support.ROOT / "python"})
    assert json.loads(output) == [about(0, 64 * KIB), about(96 * MIB, 64 * KIB), POOL]


def test_a_native_programs_own_pool_is_under_the_stack_that_grew_it_and_says_so(record, compiled):
    text = record(compiled("unseen_pool.c", "-DPROGRAM")).text(env={"COLUMNS": 200})
    assert re.search(r"32.0 MiB +100% +unseen_pool.c:\d+ take .* \[grew jemalloc's pool\]\n", text)


def test_a_library_with_an_allocator_can_be_loaded_again_and_again(record, pooled):
    code = """
        import _ctypes
        def keep(library): library.je_mallocx(1 << 20)
        for _ in range(200):
            _ctypes.dlclose(pool._handle)
            pool = ctypes.CDLL(pool._name)
        keep(pool)
    """
    assert record(code=pooled(code, "-DDRIFTED")).owned("keep", view="end") == about(MIB, 256 * KIB)


@pytest.mark.parametrize("pool", ["mimalloc", "jemalloc", "system"])
def test_arrows_blocks_go_to_the_lines_that_hold_them(record, pool):
    code = """
        import pyarrow

        def scratch(): return len(pyarrow.repeat(7, 8 << 20))
        def load(): return pyarrow.repeat(7, 4 << 20)

        pyarrow.repeat(7, 1)
        scratch()
        kept = load()
    """
    run = record(code=code, env={"ARROW_DEFAULT_MEMORY_POOL": pool})
    run.assert_owns({"scratch": about(0, 256 * KIB), "load": about(32 * MIB, 256 * KIB)}, view="end")


def test_polars_blocks_go_to_the_lines_that_hold_them_and_its_pool_is_free_space(record):
    code = """
        import polars

        def scratch(): return len(polars.int_range(16 << 20, eager=True))
        def load(): return polars.int_range(4 << 20, eager=True)

        scratch()
        kept = load()
    """
    run = record(code=code, env={"_RJEM_MALLOC_CONF": "dirty_decay_ms:-1"})
    run.assert_owns({"scratch": about(0, 2 * MIB), "load": about(32 * MIB, MIB)}, view="end")
    parts = run.summary()["resident_at_end"]["parts"]
    assert parts["allocator_free"] > 90 * MIB > 3 * parts["rest"]
