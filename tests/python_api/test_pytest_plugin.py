"""The pytest plugin, in real runs of pytest."""

import re

import pytest

import support
from support import MIB

LIMITS = """
    import asyncio, functools, gc, threading, unittest
    import pytest

    kept = []

    def hold(mebibytes):
        return bytearray(mebibytes << 20)

    def in_thread(work):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    @pytest.fixture
    def big():
        return hold(8)

    @pytest.fixture
    def limited(request):
        request.applymarker(pytest.mark.limit_memory("1 MB"))

    def test_fails_by_a_fixture_s_marker(limited):
        hold(2)

    @pytest.mark.limit_memory("4 MB")
    def test_fails_at_the_peak():
        hold(5)

    @pytest.mark.limit_memory(4 << 20)
    def test_passes_whatever_its_fixtures_hold(big):
        hold(3)
        hold(3)

    @pytest.mark.limit_memory("1 MB")
    def test_fails_in_a_thread():
        in_thread(lambda: hold(2))

    @pytest.mark.limit_memory("1 MB", current_thread_only=True)
    def test_passes_in_a_thread():
        in_thread(lambda: hold(2))

    @pytest.mark.limit_leaks("1 MB")
    def test_fails_by_leaking():
        kept.append(hold(2))

    @pytest.mark.limit_leaks("1 MB", current_thread_only=True)
    @pytest.mark.limit_memory("3 MB")
    def test_passes_by_leaking_in_a_thread():
        in_thread(lambda: kept.append(hold(2)))

    @pytest.mark.limit_leaks("1 MB")
    def test_passes_with_garbage():
        cycle = [hold(2)]
        cycle.append(cycle)

    @pytest.mark.limit_leaks("1 MB", filter_fn=lambda s: not any(f.function == "hold" and f.mine for f in s.frames))
    def test_passes_by_a_filter():
        kept.append(hold(2))

    @pytest.mark.limit_leaks("1 MB", warmup=1)
    def test_passes_with_a_warm_cache(cached=functools.cache(hold)):
        cached(2)

    @pytest.mark.limit_leaks("1 MB", warmup=2)
    def test_fails_though_warm():
        kept.append(hold(2))

    @pytest.mark.asyncio
    @pytest.mark.limit_memory("1 MB", warmup=1)
    async def test_fails_after_an_await():
        await asyncio.sleep(0)
        hold(2)

    @pytest.mark.asyncio
    @pytest.mark.limit_leaks("1 MB")
    async def test_passes_after_an_await():
        await asyncio.sleep(0)
        hold(2)

    @pytest.mark.limit_memory("1 MB", warmup=1)
    class TestUnit(unittest.TestCase):
        def test_fails_as_a_method(self):
            hold(2)

        def test_passes_as_a_method(self):
            pass

    @pytest.mark.limit_memory("1 MB")
    class TestAsyncUnit(unittest.IsolatedAsyncioTestCase):
        async def test_fails_as_an_async_method(self):
            hold(2)

        async def test_passes_as_an_async_method(self):
            pass

    class Order:
        pass

    orders = {}

    @pytest.mark.limit_leaked_objects
    def test_fails_by_leaking_an_object():
        orders[len(orders)] = Order()

    @pytest.mark.limit_leaked_objects(filter_fn=lambda found: isinstance(found, Order))
    def test_passes_by_leaking_other_objects():
        kept.append([Order.__name__ * 2])
        cycle = Order()
        cycle.itself = cycle

    @pytest.mark.limit_memory("1 MB")
    def test_fails_for_its_own_reason():
        assert len(hold(2)) == "its own reason"

    @pytest.mark.limit_memory("plenty")
    def test_fails_with_a_bad_marker():
        pass
"""


@pytest.fixture
def run_pytest(installed):
    def run_pytest(code, *options, memray=False):
        installed.write("test_app.py", code)
        plugins = [] if memray else ["-p", "no:memray"]
        return installed.run(installed.python, "-m", "pytest", "-rfp", "--strict-markers", *plugins, *options)

    return run_pytest


def names_after(word, text):
    return sorted(re.findall(rf"^{word} \S+::(test_\w+)", text, re.MULTILINE))


@pytest.mark.parametrize(
    "options", [[], ["-n", "1", "--reruns", "1", "--cov", ".", "--heaptide"]], ids=["alone", "all"]
)
def test_limits_fail_the_tests_that_pass_them_and_show_the_lines(run_pytest, options):
    printed = run_pytest(LIMITS, *options).stdout
    assert names_after("FAILED", printed) == sorted(re.findall(r"test_fails\w+", LIMITS)), printed
    assert names_after("PASSED", printed) == sorted(re.findall(r"test_passes\w+", LIMITS)), printed
    line = r"hold \(test_app.py:7\) +return bytearray\(mebibytes << 20\)"
    assert re.search(rf"peak memory 5.0\d MiB reached the limit of 4.00 MiB\n +5.00 MiB +100% +{line}", printed)
    assert re.search(rf"leaked 2.00 MiB.*\n.*\n +test_fails_by_leaking .* kept.append\(hold\(2\)\)\n +{line}", printed)
    assert "== 'its own reason'" in printed
    assert re.search("bad limit_memory marker: .*plenty", printed)
    assert re.search(r"leaked 2.00 MiB.*\n( +.*\n)*?  held by test_app.kept\[\*\]\n", printed)
    assert re.search(r"leaked \d+ objects?\n( +.*\n)*?  1 Order\n( +.*\n)*?  held by test_app.orders\[\*\]\n", printed)


def test_leaked_objects_are_those_that_the_test_made_and_something_keeps(run_pytest):
    code = """
        import pytest

        names, old = {}, [bytearray(10)]

        @pytest.mark.limit_leaked_objects
        def test_passes_empty():
            pass

        @pytest.mark.limit_leaked_objects
        def test_passes_by_growing_a_list_of_old_objects():
            old.extend(old * 1000)

        @pytest.mark.limit_leaked_objects
        def test_fails_by_a_key():
            names["name" * (len(old) + 1)] = None

        @pytest.mark.limit_leaked_objects(filter_fn=3)
        def test_fails_with_a_bad_filter():
            pass
    """
    printed = run_pytest(code).stdout
    assert names_after("FAILED", printed) == sorted(re.findall(r"test_fails\w+", code)), printed
    assert names_after("PASSED", printed) == sorted(re.findall(r"test_passes\w+", code)), printed
    assert "leaked 1 object\n  1 str\n  held by test_app.names.keys()[*]\n" in printed
    assert "filter_fn must be a function" in printed


@pytest.mark.parametrize("options", [[], ["-n", "1"]], ids=["alone", "xdist"])
def test_the_hungriest_tests_are_listed_and_their_captures_kept(run_pytest, tmp_path, options):
    code = """
        import pytest

        @pytest.mark.parametrize("size", [1, 16, 4], ids=["a/b", "a b", "a:b"])
        def test_hold(size):
            bytearray(size << 20)
            assert size < 16
    """
    printed = run_pytest(code, "--heaptide-captures=kept/here", "--heaptide-top=2", *options).stdout
    listed = re.findall(r"([\d.]+) MiB +\d+ +test_app.py::test_hold\[(.*)\] +test_hold \(test_app.py:5\)", printed)
    assert [(round(float(size)), name) for size, name in listed] == [(16, "a b"), (4, "a:b")], printed
    captures = (tmp_path / "kept/here").iterdir()
    assert sorted(support.Capture(path).summary()["peak_bytes"] // MIB for path in captures) == [1, 4, 16]


def test_a_rerun_is_measured_afresh(run_pytest):
    code = """
        import pytest

        sizes = [8, 2]

        @pytest.mark.flaky(reruns=1)
        @pytest.mark.limit_memory("4 MB")
        def test_shrinks():
            bytearray(sizes.pop(0) << 20)
    """
    printed = run_pytest(code, "--heaptide").stdout
    assert "1 passed, 1 rerun" in printed
    assert re.findall(r"(\d).\d\d MiB .*test_shrinks", printed) == ["2"]


@pytest.mark.parametrize("options", [[], ["--heaptide"]], ids=["alone", "listed"])
def test_nothing_of_pytest_is_charged_to_a_test(run_pytest, options):
    code = """
        import pytest, unittest

        pytestmark = [pytest.mark.limit_memory("1 B"), pytest.mark.limit_leaks("1 B")]

        def test_nothing():
            pass

        @pytest.mark.parametrize("number", [1, 2])
        def test_nothing_with_fixtures(number, tmp_path, capsys):
            pass

        @pytest.mark.asyncio
        async def test_nothing_async():
            pass

        class TestUnit(unittest.TestCase):
            def setUp(self):
                self.kept = bytearray(1000)

            def test_nothing(self):
                pass

            @unittest.skip("for no reason")
            def test_skipped(self):
                pass
    """
    assert "5 passed, 1 skipped" in (printed := run_pytest(code, *options).stdout), printed


FOR_EITHER_PLUGIN = """
    import pytest, zlib

    kept = []

    @pytest.mark.parametrize("spelling", [
        pytest.param(text, marks=pytest.mark.limit_memory(text))
        for text in ["4KB", "+4 kb", "4096 B", "4096 Bytes", "4.0\\tKB", "+.004 MB", "0.000004GB", "4 KBytes"]
    ])
    class TestSpellings:
        def test_passes_below(self, spelling):
            bytes(3900)

        def test_fails_above(self, spelling):
            bytes(4400)

    class Cache:
        def fill(self):
            kept.append(bytes(100_000))

    def call_fill():
        Cache().fill()

    def is_not_the_cache(stack):
        ours = [(frame.function, frame.lineno) for frame in stack.frames if frame.filename == __file__]
        return ours[:2] != [("fill", 18), ("call_fill", 21)]

    def is_not_zlib(stack):
        return all("deflateInit" not in frame.function for frame in stack.frames[:5])

    @pytest.mark.limit_leaks("10 KB", filter_fn=is_not_the_cache)
    def test_passes_by_python_frames():
        call_fill()

    @pytest.mark.limit_leaks("10 KB", filter_fn=is_not_the_cache)
    def test_fails_by_python_frames():
        Cache().fill()

    @pytest.mark.limit_leaks("10 KB", filter_fn=is_not_zlib)
    def test_passes_by_a_native_frame():
        kept.append(zlib.compressobj())

    @pytest.mark.limit_leaks("10 KB", filter_fn=is_not_zlib)
    def test_fails_by_a_native_frame():
        kept.append(bytes(100_000))
"""


@pytest.mark.parametrize("memray", [False, True], ids=["heaptide", "memray"])
def test_a_suite_has_the_same_results_as_under_pytest_memray(run_pytest, memray):
    printed = run_pytest(FOR_EITHER_PLUGIN, memray=memray).stdout
    assert "10 failed, 10 passed" in printed, printed
    assert all(name.startswith("test_passes") for name in names_after("PASSED", printed)), printed


GROWS = """
    import os, pytest

    def inner():
        return bytearray(int(os.environ["SIZE"]))

    def outer():
        return inner()

    @pytest.mark.limit_memory("1 MB")
    def test_grows():
        outer()
"""


def test_an_increase_fails_until_a_run_without_the_option_accepts_it(installed):
    installed.write("test_app.py", GROWS)

    def run(size, *options):
        return installed.run(installed.python, "-m", "pytest", "-p", "no:memray", *options, env={"SIZE": size})

    option = "--heaptide-fail-on-increase"
    assert [run(size, option).status for size in (100_000, 100_900, 101_800)] == [0, 0, 1]
    printed = run(200_000, "-o", "heaptide_fail_on_increase=true").stdout
    assert re.search(r"rose to 195 KiB, from 97.\d KiB in the last run\n.*inner \(test_app.py:4\)", printed), printed
    assert [run(200_000).status, run(200_000, option).status] == [0, 0]
    assert "pytest's cache" in run(0, option, "-p", "no:cacheprovider").stderr


def test_stacks_are_shown_with_as_many_frames_as_were_asked_for(installed):
    installed.write("test_app.py", GROWS)
    command = installed.python, "-m", "pytest", "-p", "no:memray", "--heaptide-stacks"
    printed = installed.run(*command, 2, env={"SIZE": 2 * MIB}).stdout
    assert re.search(r"most recent call last:\n +outer \(test_app.py:7\).*\n +inner \(test_app.py:4\)", printed), (
        printed
    )
    assert "a number of frames from 1, not '0'" in installed.run(*command, 0).stderr


def test_unused_it_loads_nothing(installed):
    installed.write(
        "test_app.py",
        """
        import pathlib, sys

        def test_modules():
            assert {name for name in sys.modules if "heaptide" in name} == {"heaptide", "heaptide.pytest_plugin"}
            assert "libheaptide" not in pathlib.Path("/proc/self/maps").read_text()
        """,
    )
    outcome = installed.run(installed.python, "-m", "pytest")
    assert outcome.status == 0, outcome.stdout


def test_the_markers_are_left_to_pytest_memray_where_it_is_active(run_pytest):
    code = """
        import pathlib, pytest

        @pytest.mark.limit_memory("1 MB")
        def test_large():
            bytearray(2 << 20)

        def test_heaptide_is_not_loaded():
            assert "libheaptide" not in pathlib.Path("/proc/self/maps").read_text()
    """
    printed = run_pytest(code, memray=True).stdout
    assert "Test was limited to 1.0MiB" in printed
    assert "1 failed, 1 passed" in printed
    assert "add -p no:memray" in run_pytest(code, "--heaptide", memray=True).stderr
