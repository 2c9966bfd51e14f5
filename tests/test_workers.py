"""A process that runs none of the user's code is shown under the line that started it."""

import re
import sys

import pytest

from support import MIB, ROOT, Capture, about, need_python, output_of

MARKER = "[new process]"
METHODS = ["fork", "spawn", "forkserver"]

# `bytearray` stands for a library's function: the workers never enter this file to run it.
TWO_POOLS = """
    import multiprocessing, sys

    def small_pool(context):
        with context.Pool(1) as pool:
            pool.apply(bytearray, [8 << 20])

    def large_pool(context):
        with context.Pool(1, bytearray, [96 << 20]) as pool:
            pool.apply(int)

    if __name__ == "__main__":
        context = multiprocessing.get_context(sys.argv[1])
        small_pool(context)
        large_pool(context)
"""


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_each_pools_workers_are_under_the_line_that_started_that_pool(record, method, version):
    run = record(method, code=TWO_POOLS, python=need_python(version))
    top = run.summary()["top"][0]
    assert (top["function"], top["line"]) == ("large_pool", 8)
    assert run.owned("large_pool", MARKER, "worker") == about(96 * MIB, MIB // 2)
    stack = run.heaviest()
    assert stack.has("large_pool", MARKER, "worker") and stack.functions.count("large_pool") == 1
    assert not run.stacks("small_pool", "large_pool")


def test_the_summary_marks_a_starter(record):
    run = record("spawn", code=TWO_POOLS)
    assert "app.py:8 large_pool (starter)" in run.text(env={"COLUMNS": 70})
    assert re.search(r"note: .* from child processes, .* app.py:8\n", run.text(env={"COLUMNS": 200}))
    assert run.summary()["top"][0]["allocated_in"] == MARKER
    assert run.summary(frames="mine")["top"][0]["function"] == "large_pool"
    assert run.summary(by="package")["top"][0]["package"] == "multiprocessing"


@pytest.mark.parametrize("options", [{"level": "exact"}, {"level": "count"}, {"native": True}], ids=str)
@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_at_every_level_and_with_native_frames(record, method, options):
    run = record(method, code=TWO_POOLS, **options)
    assert run.summary()["top"][0]["function"] == "large_pool"
    assert run.heaviest().has("large_pool", MARKER) and run.heaviest().functions.count("large_pool") == 1
    assert not run.stacks(MARKER, "[not sampled]")


@pytest.mark.parametrize("method", METHODS)
def test_a_worker_keeps_the_users_own_line(record, method):
    code = """
        import multiprocessing, sys

        def work():
            return len(bytearray(64 << 20))

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                pool.apply(work)
    """
    run = record(method, code=code)
    assert (run.summary()["top"][0]["function"], run.summary()["top"][0]["bytes"]) == ("work", about(64 * MIB, MIB))
    assert "child processes" not in run.text(env={"COLUMNS": 200})


@pytest.mark.parametrize("method", METHODS)
def test_a_worker_that_the_pools_own_thread_has_started_is_under_the_pools_line(record, method):
    code = """
        import multiprocessing, sys

        def make_pool():
            return multiprocessing.get_context(sys.argv[1]).Pool(1, maxtasksperchild=1)

        if __name__ == "__main__":
            with make_pool() as pool:
                pool.apply(int)
                pool.apply(bytearray, [64 << 20])
    """
    run = record(method, code=code)
    assert run.summary()["top"][0]["function"] == "make_pool"
    assert run.heaviest().has("make_pool", "[new thread]", MARKER)


def test_a_workers_time_is_under_its_starter(record):
    code = """
        import concurrent.futures, hashlib, multiprocessing

        def fan_out():
            with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(hashlib.pbkdf2_hmac, "sha256", b"", b"", 1_000_000).result()

        if __name__ == "__main__":
            fan_out()
    """
    run = record(code=code, cpu=True, wall=True)
    top = run.summary(view="cpu")["top"][0]
    assert (top["function"], top["line"]) == ("fan_out", 5)
    waits = run.stacks("fan_out", MARKER, "_process_worker", view="wall")
    assert waits and all(stack.functions.count(MARKER) == 1 for stack in waits)


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run(command)",
        "subprocess.run(command, env={})",
        "subprocess.run(command, preexec_fn=os.getpid)",
        "subprocess.run(['sh', '-c', '\"$@\"; true', 'sh', *command])",
        "os.waitpid(os.posix_spawnp(command[0], command, os.environ), 0)",
    ],
)
def test_an_installed_program_is_under_the_line_that_ran_it(record, start):
    code = f"""
        import os, subprocess

        def copy(command):
            {start}

        copy("dd if=/dev/zero of=/dev/null bs=32M count=1 status=none".split())
    """
    top = record(code=code).summary()["top"][0]
    assert (top["function"], top["bytes"]) == ("copy", about(32 * MIB, MIB // 2))


def test_a_child_that_is_the_users_own_program_keeps_its_own_function(record, compiled):
    code = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    for flags in [], ["-g0"]:
        run = record(compiled("shows_environment.c", *flags), code=code)
        assert run.summary()["top"][0]["function"] in ("child_hold", "hold")
    run = record(sys.executable, "-c", "def make(): return bytearray(32 << 20)\nmake()", code=code)
    assert run.summary()["top"][0]["function"] == "make"


def test_a_process_that_keeps_starting_its_successor_has_stacks_of_bounded_depth(record):
    code = """
        import os

        def descend(depth):
            return descend(depth - 1) if depth else os.fork()

        for generation in range(60):
            if child := descend(20):
                os.waitpid(child, 0)
                os._exit(0)
        kept = bytearray(32 << 20)
    """
    stack = record(code=code).heaviest()
    assert stack.frames[-1].line == 10 and len(stack.frames) < 300


def test_a_recording_from_python_knows_its_workers_starters(tmp_path):
    code = """if True:
        import heaptide, multiprocessing

        def fan_out(method):
            with multiprocessing.get_context(method).Pool(1, bytearray, [32 << 20]) as pool:
                pool.apply(int)

        if __name__ == "__main__":
            with heaptide.record("out.heaptide"):
                for method in "fork", "spawn", "forkserver":
                    fan_out(method)
    """
    (tmp_path / "app.py").write_text(code)
    output_of(sys.executable, "app.py", cwd=tmp_path, env={"PYTHONPATH": ROOT / "python"})
    owned = Capture(tmp_path / "out.heaptide").owned("fan_out", MARKER, "worker", view="allocated")
    assert owned == about(96 * MIB, 2 * MIB)
