"""Each byte of CPython's three domains counts once, whichever allocator is under them."""

import textwrap
from pathlib import Path

import pytest

from attaching import attached, target_of
from support import KIB, MIB, ROOT, about, lacking, measured, need, need_python, output_of

DOMAINS = """
    import ctypes

    def functions(domain):
        api = ctypes.pythonapi
        malloc, calloc, realloc, free = (api[domain + name] for name in ("Malloc", "Calloc", "Realloc", "Free"))
        malloc.restype = calloc.restype = realloc.restype = ctypes.c_void_p
        realloc.argtypes, free.argtypes = [ctypes.c_void_p, ctypes.c_size_t], [ctypes.c_void_p]
        return malloc, calloc, realloc, free

    def use(domain):
        malloc, calloc, realloc, free = functions(domain)
        for size in [400, 512, 513, 3000] * 1500 + [1 << 20]:
            malloc(size)
            calloc(size, 1)
            realloc(malloc(300), size)
            realloc(malloc(600), size)
            free(malloc(size))

    def raw():
        use("PyMem_Raw")

    def mem():
        use("PyMem_")

    def obj():
        use("PyObject_")

    raw(), mem(), obj()
"""
KEPT_BY_EACH = 4 * ((400 + 512 + 513 + 3000) * 1500 + MIB)
BLOCKS_OF_EACH = 4 * (4 * 1500 + 1)
# The debug hooks add this to a block, so it shows in those that they pass on to malloc.
DEBUG_PADDING = 24


def assert_counted_once(run, level, padding=0):
    expected = measured(KEPT_BY_EACH, level, 64 * KIB + padding * BLOCKS_OF_EACH)
    run.assert_owns(dict.fromkeys(["raw", "mem", "obj"], expected), view="end")


def test_each_domain_counts_small_and_large_blocks_once(record, python, level):
    assert_counted_once(record(code=DOMAINS, python=python, level=level), level)


@pytest.mark.parametrize("name", ["default", "malloc", "debug", "malloc_debug", "mimalloc", "mimalloc_debug"])
def test_pythonmalloc_changes_no_total(record, name, level):
    run = record(code=DOMAINS, python=need_python("3.13"), env={"PYTHONMALLOC": name}, level=level)
    assert_counted_once(run, level, DEBUG_PADDING if "debug" in name else 0)


def test_development_mode_changes_no_total(record, python, level):
    assert_counted_once(record(python, "-X", "dev", "-c", textwrap.dedent(DOMAINS), level=level), level, DEBUG_PADDING)


def library_of(python):
    """The interpreter as a shared library, and the environment in which it finds its standard library."""
    code = "import sys, sysconfig; print(sys.base_prefix, *sysconfig.get_config_vars('LIBDIR', 'LDVERSION'))"
    home, folder, version = output_of(python, "-c", code).split()
    library = Path(folder, f"libpython{version}.so.1.0")
    return library if library.exists() else lacking(library), {"PYTHONHOME": home}


def test_an_interpreter_that_is_loaded_late_is_counted_the_same(record, compiled, level):
    python = need("/usr/bin/python3")
    command = compiled("embedder.c"), library_of(python)[0], python
    assert_counted_once(record(*command, "-c", textwrap.dedent(DOMAINS), level=level), level)


@pytest.mark.parametrize("version", ["3.10", "3.12", "3.14", "3.14t"])
def test_an_interpreter_that_is_loaded_late_ends_before_it_frees_its_globals(record, compiled, version):
    python = need_python(version)
    library, env = library_of(python)
    code = "def load():\n    return bytearray(8 << 20)\nkept = load()"
    run = record(compiled("embedder.c"), library, python, "-c", code, env=env)
    assert run.owned("load", view="end") == about(8 * MIB)


ROWS = """
def build():
    return [str(i) * 20 for i in range(100_000, 200_000)]

def drop():
    build()

def keep():
    return build()

drop()
kept = keep()
"""
KEPT_ROWS = 100_000 * (120 + 45 + 8)


@pytest.mark.parametrize(
    ("version", "scenario"),
    [
        *((version, "raw") for version in ("3.10", "3.12", "3.14", "3.14t")),
        ("3.13", "raw_when_running"),
        ("3.12", "every_domain"),
        ("3.13", "every_domain"),
    ],
)
def test_an_embedder_may_bring_its_own_allocator(record, compiled, version, scenario, level):
    library, env = library_of(need_python(version))
    run = record(compiled("own_raw_allocator.c"), library, scenario, ROWS, env=env, level=level)
    # CPython forbids replacing an allocator while it runs. That is noticed only with the next arena.
    unnoticed = MIB if scenario == "raw_when_running" else 0
    run.assert_owns({"drop": about(0, 256 * KIB + unnoticed), "keep": measured(KEPT_ROWS, level, 2 * MIB)}, view="end")


STOPS_TRACEMALLOC = """
    import tracemalloc

    def dropped():
        return [bytes(100) for _ in range(10_000)]

    def kept():
        return [bytes(100) for _ in range(1000)]

    tracemalloc.start()
    print("ready", flush=True)
    input()
    early = dropped()
    print(tracemalloc.get_traced_memory()[0] // 100_000)
    tracemalloc.stop()
    del early
    late = kept()
"""


def test_stopping_a_tracemalloc_that_was_started_first_hides_nothing(python, tmp_path):
    with (
        target_of(python, "-c", textwrap.dedent(STOPS_TRACEMALLOC)) as target,
        attached(target, tmp_path, level="exact") as attachment,
    ):
        target.tell("go")
        assert int(target.finish()) in (14, 15)
        attachment.finish().assert_owns({"dropped": about(0), "kept": about(150_000, 10_000)}, view="end")


def test_hooks_that_another_tool_throws_away_return_with_the_next_arena():
    code = """
        import _testcapi, heaptide

        _testcapi.set_nomemory(1 << 30)
        with heaptide.measure() as measure:
            _testcapi.remove_mem_hooks()
            kept = [bytes(100) for _ in range(100_000)]
        print(measure.end_count)
    """
    printed = output_of(need_python("3.13"), "-c", textwrap.dedent(code), env={"PYTHONPATH": ROOT / "python"})
    assert int(printed) > 100_000 - 2 * MIB // 133


def test_an_object_is_not_counted_again_as_its_arena(record, python, level):
    code = """
        import sys

        payload = 256 - sys.getsizeof(b"")
        kept = [b"x" * payload for _ in range(int(sys.argv[1]))]
    """
    few, many = (record(count, code=code, python=python, level=level).summary() for count in (0, 250_000))
    assert many["peak_bytes"] - few["peak_bytes"] == measured(250_000 * (256 + 8), level, 2 * MIB)


def test_a_numpy_array_counts_once(record, level):
    code = """
        import numpy

        def make():
            return numpy.ones(4 << 20), numpy.zeros(2 << 20)

        kept = make()
    """
    assert record(code=code, level=level).owned("make", view="end") == about(48 * MIB, 256 * KIB)
