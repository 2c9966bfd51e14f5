"""Each byte of CPython's three domains counts once, whichever allocator is under them."""

import textwrap

import pytest

from support import KIB, MIB, about, execute, lacking, measured, need, need_python, output_of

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


def test_an_interpreter_that_is_loaded_late_is_counted_the_same(record, compiled, level):
    python = need("/usr/bin/python3")
    library = output_of(python, "-c", "import sysconfig; print(sysconfig.get_config_var('INSTSONAME'))").strip()
    if execute(python, "-c", f"import ctypes; ctypes.CDLL({library!r})").status != 0:
        lacking(library)
    assert_counted_once(
        record(compiled("embedder.c"), library, python, "-c", textwrap.dedent(DOMAINS), level=level), level
    )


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
