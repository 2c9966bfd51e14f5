"""Code that is compiled while the program runs keeps its callers, has its names, and never names a wrong line."""

from pathlib import Path

import pytest

import support
from support import MIB, PROGRAMS

UNKNOWN = "[unknown code]"
LOOPS = PROGRAMS / "traced_loops.py"


@pytest.fixture
def generator(compiled):
    return compiled("generates_code.c")


def test_registered_tables_lead_to_the_callers(record, generator, level):
    run = record(generator, level=level, cpu=True)
    assert run.stdout == support.output_of(generator)
    assert run.owned("main", "run_export", UNKNOWN, "fetch") == support.about(24 * MIB, MIB // 4)
    assert run.owned("main", "run_lookup", UNKNOWN, "fetch") == support.about(8 * MIB, MIB // 4)
    by_caller = [run.owned("main", caller, UNKNOWN, "fetch", view="cpu") for caller in ("run_export", "run_lookup")]
    assert sum(by_caller) == run.owned("fetch", view="cpu") > 0


def test_tables_are_seen_in_an_unwinder_that_is_loaded_later(record, compiled):
    library = compiled("generates_code.c", "-shared", "-fPIC", name="libgenerates.so")
    run = record(code=f"import ctypes\nctypes.CDLL({str(library)!r}).main(0, None)")
    assert run.owned("<module>", "run_export", UNKNOWN, "fetch") == support.about(24 * MIB, MIB // 4)


@pytest.mark.parametrize(
    ("written", "name"), [("early", "compiled_query"), ("late", "compiled_query"), ("stale", UNKNOWN)]
)
def test_names_come_from_the_processs_own_perf_map(record, generator, written, name):
    run = record(generator, written, cpu=True)
    Path(f"/tmp/perf-{run.summary()['processes'][0]['pid']}.map").unlink()
    assert run.heaviest("run_export").functions == ["main", "run_export", name, "fetch"]
    assert run.owned(name, "fetch", view="cpu") == run.owned("fetch", view="cpu") > 0


@pytest.fixture(params=["3.13", "3.14", "3.15"])
def jit_python(request):
    python = support.need_python(request.param)
    arguments = support.output_of(python, "-c", "import sysconfig; print(sysconfig.get_config_var('CONFIG_ARGS'))")
    return (
        python if "--enable-experimental-jit" in arguments else support.lacking(f"the JIT of CPython {request.param}")
    )


def bytes_by_line(run):
    return {(row["function"], row["line"]): row["bytes"] for row in run.summary(top=100)["top"]}


def test_under_pythons_jit_no_line_has_more_than_it_allocated(record, jit_python):
    truth = bytes_by_line(record(jit_python, LOOPS, level="exact", env={"PYTHON_JIT": 0}))
    run = record(jit_python, LOOPS, level="exact", env={"PYTHON_JIT": 1})
    rows = bytes_by_line(run)
    assert not {place: size for place, size in rows.items() if place[1] and size > truth.get(place, 0) + MIB // 8}
    for function in "work", "pair_of":
        own = [sum(size for place, size in each.items() if place[0] == function) for each in (rows, truth)]
        assert own[0] == support.about(own[1], MIB)
    assert rows["work", None] > 10 * MIB
    assert rows["work", 18] > truth["work", 18] * 0.9
    assert run.heaviest("work", "[Python's JIT]").functions[-2:] == ["work", "[Python's JIT]"]


def test_under_pythons_jit_the_time_is_pythons_and_stacks_are_whole(record, jit_python):
    run = record(jit_python, LOOPS, cpu=True, cpu_rate=1000, env={"PYTHON_JIT": 1})
    spin = next(row for row in run.summary(view="cpu", by="function")["top"] if row["function"] == "spin")
    assert spin["python_s"] > 0.9 * spin["own_s"]
    for view in "peak", "cpu":
        traced = run.stacks("[Python's JIT]", view=view, frames="all")
        assert traced
        assert all(stack.has("Py_RunMain", "<module>") for stack in traced)
    assert run.owned(UNKNOWN, view="cpu") < 0.01 * run.owned(view="cpu")
    assert "set PYTHON_JIT=0" in run.text(env={"COLUMNS": 300}, view="cpu")
