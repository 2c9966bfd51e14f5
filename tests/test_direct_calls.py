"""Calls that go straight to libc, past whatever was preloaded, are counted and keep their allocator."""

import pytest

from attaching import attached, target_of
from support import AGENT, ALLOCATORS, KIB, MIB, execute, measured, need_allocator, need_python, output_of

LARGE = 512 * KIB
KEPT_BY_PLUGIN = 7 * LARGE + 4_096_000
DEBUG_MALLOC = {"LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_CHECK_": 3}
NOTHING = {"make_message": 0, "map_message": 0}


@pytest.fixture
def host(compiled):
    plugin = compiled("deep_bound.c", "-DPLUGIN", "-shared", "-fPIC", name="plugin.so")
    return lambda scenario, *flags: [compiled("deep_bound.c", *flags), plugin, scenario]


def assert_shares_truly(run, level):
    assert run.owners(NOTHING, view="allocated") == {"make_message": 3 * LARGE, "map_message": LARGE}
    run.assert_owns(NOTHING | {"plugin_keep": measured(KEPT_BY_PLUGIN, level)}, view="end")


@pytest.mark.parametrize("level", ["sample", "count", "exact"])
def test_a_deep_bound_library_frees_the_hosts_blocks_and_owns_its_own(record, host, level):
    assert_shares_truly(record(*host("share"), level=level), "exact" if level == "exact" else "sample")


def test_it_may_be_opened_before_the_agents_constructor(record, host, compiled):
    early = compiled("deep_bound.c", "-DEARLY", "-shared", "-fPIC", name="libearly.so")
    assert_shares_truly(record(*host("share", "-Wl,--no-as-needed", early), level="exact"), "exact")


def test_it_may_have_been_opened_before_attach(host, tmp_path):
    with target_of(*host("share")) as target, attached(target, tmp_path, level="exact") as attachment:
        target.finish()
        assert_shares_truly(attachment.finish(), "exact")


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_it_keeps_libcs_malloc_beside_another_allocator(record, host, allocator, level):
    env = {"LD_PRELOAD": need_allocator(allocator)}
    run = record(*host("apart"), env=env, level=level)
    assert run.stdout == output_of(*host("apart"), env=env)
    run.assert_owns({"map_message": 0, "plugin_keep": measured(KEPT_BY_PLUGIN, level)}, view="end")


def test_it_keeps_libcs_malloc_under_attach(host, tmp_path):
    env = {"LD_PRELOAD": need_allocator("jemalloc")}
    with target_of(*host("apart"), env=env) as target, attached(target, tmp_path, level="exact") as attachment:
        assert "ready\n" + target.finish() == output_of(*host("apart"), env=env)
        attachment.finish().assert_owns({"map_message": 0, "plugin_keep": KEPT_BY_PLUGIN}, view="end")


@pytest.mark.parametrize("flags", [[], ["-DFREE_ONLY"]], ids=["all", "free_only"])
def test_a_wrapper_of_malloc_makes_no_loop_and_counts_nothing_twice(record, host, compiled, flags):
    env = {"LD_PRELOAD": compiled("malloc_wrapper.c", "-shared", "-fPIC", *flags, name="wrapper.so")}
    run = record(*host("share"), env=env, level="exact")
    assert [run.owned("make_message", view=view) for view in ("allocated", "end")] == [3 * LARGE, 0]
    run = record(compiled("stress.c"), "many_blocks", 1_000_000, env=env)
    assert run.owned("many_blocks", view="end") == measured(24_000_000, "sample")


def test_a_python_extension_may_be_deep_bound(record):
    code = """
        import os, sys
        sys.setdlopenflags(os.RTLD_NOW | os.RTLD_DEEPBIND)
        import numpy

        def make():
            numpy.ones(4 << 20)
            return numpy.ones(1 << 20)

        kept = make()
    """
    assert record(code=code).owned("make", view="end") == pytest.approx(8 * MIB, abs=256 * KIB)


def test_ctypes_may_free_through_libcs_handle(record):
    code = """
        import ctypes

        program, libc = ctypes.CDLL(None), ctypes.CDLL("libc.so.6")
        program.malloc.restype = libc.malloc.restype = ctypes.c_void_p

        def freed():
            libc.free(ctypes.c_void_p(program.malloc(8 << 20)))

        def kept():
            libc.malloc(4 << 20)

        freed(), kept()
    """
    run = record(code=code, python=need_python("3.13"), level="exact")
    run.assert_owns({"freed": pytest.approx(0, abs=KIB), "kept": pytest.approx(4 * MIB, abs=KIB)}, view="end")


@pytest.fixture(params=["behind", "in_front"])
def over_debug_malloc(request):
    """The start of a command that puts glibc's debugging malloc there, as seen from the agent."""
    libraries = [AGENT, DEBUG_MALLOC["LD_PRELOAD"]][:: 1 if request.param == "behind" else -1]
    return ["env", "MALLOC_CHECK_=3", "LD_PRELOAD={}:{}".format(*libraries)]


def test_glibcs_debugging_malloc_is_counted_and_still_used(record, compiled, over_debug_malloc, level):
    program = compiled("family.c")
    run = record(*over_debug_malloc, program, "every_way", LARGE, level=level)
    ways = ["by_malloc", "by_calloc", "by_realloc", "by_strdup", "by_posix_memalign"]
    for view, blocks in ("allocated", 3), ("end", 1):
        run.assert_owns(dict.fromkeys(ways, blocks * LARGE), view=view)
    # It gives the requested size as the usable one.
    checked = output_of(program, "usable_sizes", env=DEBUG_MALLOC)
    assert record(*over_debug_malloc, program, "usable_sizes", level=level).stdout == checked
    assert checked != execute(program, "usable_sizes").stdout
