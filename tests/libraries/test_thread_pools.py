"""The work of real libraries' threads goes to the line that waits for it."""

import re
import textwrap

import pytest

import support
from attaching import record_order, target_of
from support import MIB, PROGRAMS

LEVELS = pytest.mark.parametrize("level", ["sample", "count", "exact"])
# However many processors the machine has.
TWO_THREADS = {f"{name}_THREADS": 2 for name in ("POLARS_MAX", "OMP_NUM", "OPENBLAS_NUM", "NUMBA_NUM")}
TWO_THREADS["NUMBA_THREADING_LAYER"] = "omp"  # It prefers TBB on a machine that has it.
MARKERS = {
    "polars": "[polars threads]",
    "arrow": "[Arrow threads]",
    "duckdb": "[DuckDB threads]",
    "numpy": "[OpenBLAS threads]",
    "scipy": "[OpenBLAS threads]",
    "sklearn": "[OpenMP threads]",
    "numba": "[OpenMP threads]",
}


@LEVELS
def test_each_stage_of_polars_has_its_own_frame(record, current_or_old, level):
    run = record(current_or_old, PROGRAMS / "polars_stages.py", level=level, env=TWO_THREADS)
    loaded, derived = map(int, run.stdout.split())
    stacks = run.stacks(view="end")
    # Newer versions make 8 MiB of zeros for all to share, in whichever call first needs them.
    zeros = [stack for stack in stacks if stack.bytes >= 8 * MIB and "GLOBAL_ZEROES" in stack.functions[-1]]
    owned = run.owners(["tiny", "scratch", "load", "derive"], view="end")
    assert max(owned["tiny"], owned["scratch"]) < 2 * MIB
    assert owned["load"] == pytest.approx(loaded, rel=0.02)
    assert owned["derive"] - sum(s.bytes for s in zeros if s.has("derive")) == pytest.approx(derived, rel=0.02)


@LEVELS
def test_each_table_of_duckdb_goes_to_the_line_that_made_it(record, current_or_old, level):
    run = record(current_or_old, PROGRAMS / "duckdb_tables.py", level=level)
    small, big = (pytest.approx(int(size), rel=0.05) for size in run.stdout.split())
    run.assert_owns({"small": small, "big": big}, view="end")
    assert run.owned("big", MARKERS["duckdb"], view="end") > 0
    # Its catalog of functions, which the calling thread builds, is up to 5.2 MiB.
    assert run.owned("connect", view="end") < 8 * MIB
    assert run.owned("connect", MARKERS["duckdb"], view="end") < MIB


def assert_heavy_has_the_time(run, marker):
    stacks = run.stacks(marker, view="cpu")
    heavy = sum(stack.bytes for stack in stacks if stack.has("heavy", marker))
    # OpenBLAS spins for a while after it has started, and after each call.
    spinning = sum(s.bytes for s in stacks if s.functions[0] == marker == MARKERS["numpy"])
    assert heavy > max(0.75 * (sum(stack.bytes for stack in stacks) - spinning), spinning)
    assert not run.stacks("[new thread]", view="cpu")


def record_time(record, python, library):
    return record(python, PROGRAMS / "library_threads.py", library, cpu_rate=250, env=TWO_THREADS)


@pytest.mark.parametrize("library", ["polars", "arrow", "duckdb", "numpy"])
def test_cpu_time_goes_to_the_waiting_line(record, current_or_old, library):
    assert_heavy_has_the_time(record_time(record, current_or_old, library), MARKERS[library])


@pytest.mark.parametrize("library", ["scipy", "sklearn", "numba"])
def test_so_it_does_from_fortran_wrappers_cython_and_generated_code(record, current, library):
    assert_heavy_has_the_time(record_time(record, current, library), MARKERS[library])


@pytest.mark.parametrize("library", ["polars", "arrow", "duckdb", "numpy"])
def test_attach_finds_threads_that_were_started_earlier(current, library, tmp_path):
    with target_of(current, PROGRAMS / "library_threads.py", library, "wait", env=TWO_THREADS) as target:
        run = record_order(target, tmp_path, "work", cpu_rate=250)
        target.finish()
    assert_heavy_has_the_time(run, MARKERS[library])


def test_a_background_query_goes_to_the_librarys_threads(record, current):
    code = """
        import threading, time, polars as pl
        gate = threading.Event()
        def late(n): return gate.wait() and n
        frame = pl.LazyFrame({"n": [8 << 20]}).select(pl.col("n").map_batches(late, pl.Int64))
        running = frame.select(pl.int_range(pl.col("n").first())).collect(background=True)
        gate.set()
        while (kept := time.sleep(0.2) or running.fetch()) is None:
            pass
    """
    run = record(code=code, python=current, env=TWO_THREADS)
    assert re.search(r"6\d.\d MiB +\d+% +\[polars threads\]", run.text(view="end"))


def test_what_arrow_reads_ahead_does_not_go_to_another_line_that_uses_its_threads(record, current):
    code = """
        import numpy as np, pyarrow as pa, pyarrow.dataset as ds, pyarrow.parquet as pq, time
        pq.write_table(pa.table({name: np.arange(2 << 20) for name in "ab"}), "t.parquet", row_group_size=1 << 18)
        def convert(): pa.table({"a": [1], "b": [2]}).to_pandas()
        def afterwards(): return pq.read_table("t.parquet")
        convert()
        reader = ds.dataset(["t.parquet"] * 8).scanner(fragment_readahead=8).to_reader()
        reader.read_next_batch()
        time.sleep(0.02)
        for _ in range(50):
            convert()
        reader.read_all()
        time.sleep(0.2)
        kept = afterwards()
    """
    run = record(code=code, python=current, env=TWO_THREADS)
    assert run.owned("convert", MARKERS["arrow"], view="allocated") < 8 * MIB
    assert run.owned("afterwards", view="end") >= 31 * MIB


def test_a_failed_limit_names_the_line_that_the_threads_worked_for(current, tmp_path):
    code = """
        import polars as pl, pytest

        frame = pl.select(n=pl.int_range(4 << 20))

        @pytest.mark.limit_memory("10 MB")
        def test_derive():
            frame.lazy().select(a=pl.col("n") * 2, b=pl.col("n") * 3).collect()
    """
    (tmp_path / "test_it.py").write_text(textwrap.dedent(code).lstrip())
    env = TWO_THREADS | {"PYTHONPATH": support.ROOT / "python"}
    outcome = support.execute(current, "-Bm", "pytest", "-p", "heaptide.pytest_plugin", cwd=tmp_path, env=env)
    assert re.search(r"\d\d.\d MiB .*test_it.py:7", outcome.stdout), outcome.stdout


def test_a_scan_that_an_earlier_test_left_running_does_not_hide_the_next_tests_line(current, tmp_path):
    code = """
        import numpy as np, pyarrow as pa, pyarrow.dataset as ds, pyarrow.parquet as pq, pytest, time

        pq.write_table(pa.table({name: np.arange(1 << 20) for name in "ab"}), "t.parquet", row_group_size=1 << 17)
        pq.read_table("t.parquet")

        @pytest.fixture
        def rest():
            yield (readers := [])
            readers.pop().read_all()
            time.sleep(0.2)

        @pytest.mark.limit_memory("10 GB")
        def test_scan(rest):
            rest.append(ds.dataset(["t.parquet"] * 32).scanner(fragment_readahead=32).to_reader())
            rest[0].read_next_batch()
            time.sleep(0.02)

        @pytest.mark.limit_memory("1 MB")
        def test_read():
            pq.read_table("t.parquet")
    """
    (tmp_path / "test_it.py").write_text(textwrap.dedent(code).lstrip())
    env = TWO_THREADS | {"PYTHONPATH": support.ROOT / "python"}
    outcome = support.execute(current, "-Bm", "pytest", "-p", "heaptide.pytest_plugin", cwd=tmp_path, env=env)
    assert re.search(r"\d\d.\d MiB +(100|9\d)% .*test_it.py:20", outcome.stdout), outcome.stdout
