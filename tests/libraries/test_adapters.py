"""The blocks of the allocators built into Arrow, polars, DuckDB and Rust code, against their own figures."""

import json
import textwrap

import pytest

import support
from attaching import record_order, target_of
from support import HEAPTIDE, KIB, MIB, about, measured, output_of

WITH_PACKAGE = {"PYTHONPATH": support.ROOT / "python"}
LEVELS = ["sample", "count", "exact"]

STRINGS = """
    import pandas, pyarrow

    def peek(): return len(pandas.Series(["a", "b"] * 5))
    def load(): return pandas.Series(["x" * 120]).repeat(1 << 20).reset_index(drop=True)
    def widen(notes): return notes + notes
"""

# Each has a `load` that keeps what it makes, and returns the library's own figure for that.
LOADS = {
    "arrow": """
        import pyarrow
        kept = [pyarrow.repeat(1, 1)]
        def load():
            before = pyarrow.total_allocated_bytes()
            kept.append(pyarrow.repeat(7, 8 << 20))
            return pyarrow.total_allocated_bytes() - before
    """,
    "polars": """
        import polars
        kept = [polars.int_range(1, eager=True)]
        def load():
            kept.append(polars.int_range(8 << 20, eager=True))
            return kept[-1].estimated_size()
    """,
    "duckdb": """
        import duckdb
        database = duckdb.connect(config={"threads": 1})
        def used(): return int(database.execute("select sum(memory_usage_bytes) from duckdb_memory()").fetchone()[0])
        database.execute("create table first as select random() a from range(10)"), used()
        def load():
            before = used()
            database.execute("create table t as select random() a from range(8000000)")
            return used() - before
    """,
}


def program(*parts):
    return "".join(map(textwrap.dedent, parts))


def built_in_bytes(run):
    rows = run.summary(view="end", by="allocator")["top"]
    return sum(row["bytes"] for row in rows if row["allocator"] == "built_in")


def close_to(size):
    return pytest.approx(int(size), rel=0.02)


def test_pandas_strings_go_to_the_lines_that_hold_them(record, current):
    run = record(code=program(STRINGS, "peek(); notes = load(); twice = widen(notes)"), python=current)
    expected = {"peek": about(0, 2 * MIB), "load": about(128 * MIB, MIB), "widen": about(248 * MIB, MIB)}
    run.assert_owns(expected, view="end")
    assert run.summary()["peak_bytes"] < 600 * MIB


@pytest.mark.parametrize("order", [["peek", "load"], ["load", "peek"]], ids="-".join)
def test_a_limit_passes_the_tiny_test_and_fails_the_huge_one(heaptide, current, tmp_path, order):
    tests = (f'@pytest.mark.limit_memory("50 MB")\ndef test_{name}(): {name}()\n' for name in order)
    (tmp_path / "test_strings.py").write_text(program(STRINGS, "import pytest\n", *tests))
    command = current, "-m", "pytest", "-p", "heaptide.pytest_plugin", "-q", "-rA"
    output = support.execute(*command, cwd=tmp_path, env=WITH_PACKAGE).stdout
    assert "PASSED test_strings.py::test_peek" in output
    assert "FAILED test_strings.py::test_load" in output


def test_a_leak_into_space_that_arrows_pool_has_already_is_found(record, current_or_old):
    code = """
        import time, pyarrow

        history = [pyarrow.repeat(1, 1)]

        def warm_up(): return len([pyarrow.repeat(1, 65_536) for _ in range(400)])
        def remember(n): history.append(pyarrow.repeat(n, 65_536))

        warm_up()
        for n in range(300):
            remember(n)
            time.sleep(0.015)
    """
    run = record(code=code, python=current_or_old)
    assert run.owned("warm_up") == about(200 * MIB, 2 * MIB)
    run.assert_owns({"warm_up": about(0, MIB), "remember": about(150 * MIB, 2 * MIB)}, view="end")
    sites = json.loads(output_of(HEAPTIDE, "leaks", run.path, "--json"))["sites"]
    assert [site["function"] for site in sites if site["verdict"] == "growing"] == ["remember"]


@pytest.mark.parametrize("pool", ["mimalloc", "jemalloc", "system"])
def test_the_count_is_arrows_own_to_the_byte(record, current_or_old, pool):
    code = """
        import pyarrow, pyarrow.compute

        words = pyarrow.array([str(n) * (n % 7) for n in range(200_000)])  # Its buffers grow by reallocation.
        kept = [pyarrow.compute.utf8_upper(words), words.dictionary_encode(), pyarrow.allocate_buffer(0)]
        kept += [pyarrow.allocate_buffer(size) for size in range(3000)]
        del kept[100:2000]
        print(pyarrow.total_allocated_bytes())
    """
    run = record(code=code, python=current_or_old, level="count", env={"ARROW_DEFAULT_MEMORY_POOL": pool})
    assert built_in_bytes(run) == (0 if pool == "system" else int(run.stdout))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("library", LOADS)
def test_a_line_has_the_librarys_own_figure(record, current_or_old, library, level):
    run = record(code=program(LOADS[library], "print(load())"), python=current_or_old, level=level)
    assert run.owned("load", view="end") == close_to(run.stdout)
    assert not [stack for stack in run.stacks() if "'s pool" in stack.functions[-1]]


@pytest.mark.parametrize("library", LOADS)
def test_an_attach_sees_a_library_that_is_in_use_already(heaptide, current_or_old, tmp_path, library):
    serve = """
        import sys
        print("ready", flush=True)
        for order in sys.stdin:
            size = load()
            print(order, end="", flush=True)
        print(size)
    """
    with target_of(current_or_old, "-c", program(LOADS[library], serve)) as target:
        run = record_order(target, tmp_path, "load")
        assert run.owned("load", view="end") == close_to(target.finish())


@pytest.mark.parametrize("is_imported_first", [True, False], ids=["imported-first", "imported-inside"])
@pytest.mark.parametrize("library", LOADS)
def test_record_and_measure_see_a_library(heaptide, current, tmp_path, library, is_imported_first):
    (tmp_path / "job.py").write_text(program(LOADS[library]))
    code = f"""
        import heaptide, json
        {"import job" if is_imported_first else ""}
        with heaptide.record("job.heaptide"):
            import job
            with heaptide.measure() as measure:
                size = job.load()
        print(json.dumps([size, measure.end_bytes]))
    """
    size, measured_bytes = json.loads(output_of(current, "-c", program(code), cwd=tmp_path, env=WITH_PACKAGE))
    assert measured_bytes == close_to(size)
    assert support.Capture(tmp_path / "job.heaptide").owned("load", view="end") == close_to(size)


def test_a_rust_programs_leak_is_its_only_growing_site(record, rust, level):
    run = record(rust / "rust_allocators", level=level)
    expected = {"scratch": 0, "leak": measured(40_000_000, level), "pooled::keep_each_kind": measured(4_000_000, level)}
    run.assert_owns(expected, view="end")
    sites = json.loads(output_of(HEAPTIDE, "leaks", run.path, "--json"))["sites"]
    assert {site["function"] for site in sites if site["verdict"] == "growing"} - {"pooled::keep_each_kind"} == {"leak"}


RUST_MODULE = """
    import ctypes, sys
    module = ctypes.CDLL(sys.argv[1])
    def warm_up(): module.scratch(1 << 20)
    def load(): [module.leak(1 << 20) for _ in range(64)]
    warm_up(); load()
"""


def test_a_rust_modules_blocks_go_to_the_python_line(record, rust):
    run = record(rust / "libpooled.so", code=RUST_MODULE)
    run.assert_owns({"warm_up": about(0, 256 * KIB), "load": about(64 * MIB, 256 * KIB)}, view="end")


def test_a_stripped_rust_modules_pool_is_a_row_of_its_own(record, rust, tmp_path):
    output_of("strip", rust / "libpooled.so", "-o", tmp_path / "libstripped.so")
    run = record(tmp_path / "libstripped.so", code=RUST_MODULE)
    pool = f"[{rust.parent.name}'s pool in libstripped.so]"
    expected = {"warm_up": about(0, 256 * KIB), "load": about(0, 256 * KIB), pool: about(72 * MIB, 12 * MIB)}
    run.assert_owns(expected, view="end")
