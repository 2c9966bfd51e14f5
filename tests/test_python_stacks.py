"""Python's frames, on every supported version."""

from collections import Counter

import pytest

from support import KIB, MIB, about, version_of


def stacks_by_mib(run):
    """The functions and lines in app.py that led to allocations, by the whole MiB that those add up to."""
    totals = Counter()
    for frames, size in run.stacks(view="allocated"):
        own = tuple((frame.function, frame.line) for frame in frames if frame.file.endswith("app.py"))
        # This leaves out imports, which may add up to any size: it depends on what has been compiled before.
        if len(own) > 1:
            totals[own] += size
    return {size // MIB: list(frames) for frames, size in totals.items()}


def names_by_mib(run):
    return {size: [function for function, _ in frames] for size, frames in stacks_by_mib(run).items()}


def test_a_stack_has_qualified_names_and_lines(record, python, level):
    code = """
        class Table:
            def load(self):
                def größe():
                    return bytes(3 << 20)

                small = bytes(2 << 20)
                return (
                    small,
                    größe(),
                )

        Table().load()
    """
    stacks = stacks_by_mib(record(code=code, python=python, level=level))
    # Code objects have qualified names from 3.11 on.
    load, inner = ("load", "größe") if version_of(python) == "3.10" else ("Table.load", "Table.load.<locals>.größe")
    assert stacks[2] == [("<module>", 12), (load, 6)]
    assert stacks[3] == [("<module>", 12), (load, 9), (inner, 4)]


def test_a_generator_is_shown_under_whoever_resumed_it(record, python, level):
    code = """
        def produce():
            yield bytes(2 << 20)
            try:
                yield bytes(3 << 20)
            except KeyError:
                yield bytes(4 << 20)

        def relay():
            yield from produce()

        def start(items):
            next(items)

        def go_on(items):
            for _ in items:
                return

        items = relay()
        start(items)
        go_on(items)
        items.throw(KeyError)
    """
    names = names_by_mib(record(code=code, python=python, level=level))
    assert names[2] == ["<module>", "start", "relay", "produce"]
    assert names[3] == ["<module>", "go_on", "relay", "produce"]
    assert names[4] == ["<module>", "relay", "produce"]


def test_a_coroutine_is_shown_under_those_that_await_it(record, python, level):
    code = """
        import asyncio

        async def fetch(size):
            await asyncio.sleep(0)
            return bytes(size)

        async def users():
            return await fetch(70 << 20)

        async def orders():
            return await fetch(90 << 20)

        async def main():
            await asyncio.gather(users(), orders())

        asyncio.run(main())
    """
    names = names_by_mib(record(code=code, python=python, level=level))
    assert (names[70], names[90]) == (["<module>", "users", "fetch"], ["<module>", "orders", "fetch"])


def test_each_greenlet_has_its_own_stack(record, python, level):
    code = """
        from greenlet import greenlet

        def make(size):
            return bytes(size)

        def ping():
            for _ in range(5):
                make(1 << 20)
                ponger.switch()

        def pong():
            while True:
                make(2 << 20)
                pinger.switch()

        pinger, ponger = greenlet(ping), greenlet(pong)
        pinger.switch()
        make(3 << 20)
    """
    names = names_by_mib(record(code=code, python=python, level=level, native=True))
    assert (names[5], names[10]) == (["<module>", "ping", "make"], ["<module>", "ping", "pong", "make"])
    assert names[3] == ["<module>", "make"]


def test_threads_that_released_the_gil_keep_their_own_stacks_and_names(record, python, level):
    code = """
        import ctypes, threading

        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free.argtypes = [ctypes.c_void_p]
        together = threading.Barrier(2)

        def churn(size):
            together.wait()
            for _ in range(2000):
                libc.free(libc.malloc(size))

        def read():
            churn(1 << 20)

        def write():
            churn(2 << 20)

        threading.Thread(target=read, name="the reader of the orders").start()
        threading.Thread(target=write, name="writer").start()
    """
    run = record(code=code, python=python, level=level)
    read, write = about(2000 * MIB, 2 * MIB), about(4000 * MIB, 2 * MIB)
    run.assert_owns({"read": read, "write": 0}, view="allocated", thread="the reader of the orders")
    run.assert_owns({"read": 0, "write": write}, view="allocated", thread="writer")


@pytest.mark.parametrize("options", [{}, {"level": "exact", "native": True}], ids=["sample", "exact"])
def test_native_frames_are_merged_in_call_order(record, compiled, python, options):
    code = """
        import ctypes, sys

        plugin = ctypes.CDLL(sys.argv[1])

        def inner():
            plugin.plugin_call()

        def callback():
            inner()

        def outer():
            plugin.plugin_call_back(ctypes.CFUNCTYPE(None)(callback))

        outer()
    """
    run = record(compiled("plugin.c", "-shared", "-fPIC"), code=code, python=python, **options)
    expected = ["<module>", "outer", "plugin_call_back", "callback", "inner", "plugin_call", "plugin_work"]
    for frames in ("useful", "all"):
        stack = run.heaviest("plugin_work", view="allocated", frames=frames)
        assert [function for function in stack.functions if function in expected] == expected
        assert stack.bytes == MIB


@pytest.mark.parametrize("options", [{"level": "exact"}, {"no_native": True}], ids=["exact", "no-native"])
def test_without_native_frames_a_stack_is_pythons_alone(record, options):
    run = record(code="def make():\n    return bytes(1 << 20)\nmake()", **options)
    assert run.heaviest("make", view="allocated", frames="all").functions == ["<module>", "make"]


RECURSION = """
    import sys

    def descend(depth):
        return descend(depth - 1) if depth else bottom()

    def bottom():
        return bytes(8 << 20)

    sys.setrecursionlimit(10_000)
    descend(int(sys.argv[1]))
"""


def test_a_deep_stack_is_cut_at_its_root_and_marked(record, python, level):
    stack = record(3000, code=RECURSION, python=python, level=level).heaviest("bottom")
    assert stack.bytes == about(8 * MIB)
    assert stack.functions[0] == "[truncated]"
    assert 400 < stack.functions.count("descend") < 512


@pytest.mark.parametrize(
    ("depth", "recursion", "expected"),
    [
        (5, 2, ["<module>", *3 * ["descend"], "bottom"]),
        (5, 3, ["[truncated]", *4 * ["descend"], "bottom"]),
        (1, 3, ["[truncated]", "bottom"]),
        (4000, 3000, ["<module>", *3001 * ["descend"], "bottom"]),
    ],
    ids=["just fits", "one too many", "one frame", "raised"],
)
def test_depth_sets_how_many_frames_are_kept(record, depth, recursion, expected):
    assert record(recursion, code=RECURSION, level="exact", depth=depth).heaviest("bottom").functions == expected


def test_the_end_is_before_the_interpreter_frees_its_globals(record, python, level):
    code = """
        def leak():
            return bytes(8 << 20)

        def tidy():
            return bytes(16 << 20)

        kept = leak()
        tidy()
    """
    run = record(code=code, python=python, level=level)
    run.assert_owns({"leak": about(8 * MIB), "tidy": about(0, KIB)}, view="end")
