"""Sampling CPU time: `--cpu`, `--cpu-rate` and `--no-memory`."""

import json
import re
import signal
import sys

import pytest

import support
from support import MIB, PROGRAMS, output_of

MS = 1_000_000
CPU = {"view": "cpu", "frames": "all"}
BROKEN, NOT_SAMPLED = "[broken stack]", "[not sampled]"
TICK_CLOCK = -4  # See programs/ticks.h.


def ms(count, slack=0.1):
    return pytest.approx(count * MS, rel=slack)


def told(run):
    """The milliseconds that the program says that each piece of its work has taken."""
    return [float(line) for line in run.stdout.split()]


def all_told(run, slack=0.1):
    return ms(sum(told(run)), slack)


def total(stacks):
    return sum(stack.bytes for stack in stacks)


def scenarios(source):
    return pytest.mark.parametrize("scenario", re.findall(r"SCENARIO\((\w+)\)", (PROGRAMS / source).read_text()))


@pytest.fixture
def threads(record, compiled):
    return lambda *words, **options: record(compiled("time_threads.c"), *words, cpu_rate=1000, **options)


@pytest.fixture
def stacks(record, compiled):
    program = compiled("time_stacks.c", "-O2", "-fomit-frame-pointer", "-Wl,-z,lazy")
    return lambda *words, **options: record(program, *words, **{"cpu_rate": 1000} | options)


def test_cpu_split_has_each_function_s_time(record):
    run = record(sys.executable, PROGRAMS / "cpu_split.py", cpu=True)
    expected = {function: ms(1000 * seconds) for function, seconds in json.loads(run.stdout).items()}
    run.assert_owns(expected | {"idle": pytest.approx(0, abs=25 * MS)}, view="cpu")
    assert run.owned("digest", view="cpu", thread="hasher") == expected["digest"]


def test_blocking_wait_is_not_interrupted_and_its_deaf_thread_is_charged(record, compiled):
    run = record(compiled("blocking_wait.c"), cpu=True)
    assert run.stdout.startswith("interrupted 0, alarms 1\n")
    assert run.owned("main", "[new thread]", "spin", NOT_SAMPLED, view="cpu") == ms(300)
    assert run.owned("wait_four_ways", view="cpu") < 10 * MS


def test_the_total_is_that_of_getrusage(record):
    code = """
        import os, resource, subprocess, sys, threading, time

        def burn(seconds):
            end = time.thread_time() + seconds
            while time.thread_time() < end:
                pass

        for seconds in [0.002] * 50 + [0.2]:
            thread = threading.Thread(target=burn, args=[seconds])
            thread.start()
            thread.join()
        if not (child := os.fork()):
            burn(0.3)
            os._exit(0)
        os.waitpid(child, 0)
        subprocess.run([sys.executable, "-c", "sum(range(10_000_000))"])
        burn(0.3)
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        print(sum(usage.ru_utime + usage.ru_stime for usage in usages), flush=True)
        os._exit(0)
    """
    run = record(code=code, cpu=True)
    assert run.owned(view="cpu") == pytest.approx(float(run.stdout) * 1e9, rel=0.03)


@pytest.mark.parametrize("rate", [20, 1000])
def test_samples_are_weighted_whatever_the_rate(stacks, rate):
    run = stacks("deep", cpu_rate=rate)
    (burnt_ms,), period_ms = told(run), 1000 / rate
    assert run.owned("burner", **CPU) > (burnt_ms - period_ms - 5) * MS
    assert run.owned(**CPU) == pytest.approx((burnt_ms + 8) * MS, abs=10 * MS)


def test_every_instruction_has_its_whole_stack(stacks):
    run = stacks("every_instruction", level="exact")
    found = run.stacks("stepped", **CPU)
    assert int(run.stdout) > len(found) > 20
    assert [stack for stack in found if not stack.has("_start", "main", "every_instruction", "stepped")] == []
    assert run.stacks(BROKEN, **CPU) == []
    for function in "by_expression", "without_tables", "realigned", "through_the_plt", "in_a_hook", "handler":
        callers = {stack.functions[0] for stack in run.stacks(function, **CPU)}
        assert callers == {"_start"}, function
    assert any(stack.frames[-1].file == "[vdso]" for stack in run.stacks("stepped", "in_the_vdso", **CPU))
    assert run.stacks("stepped", "handler", "through_the_plt", **CPU)


def test_time_in_the_loaders_lazy_binding_has_its_callers(record, compiled):
    library = compiled("slow_binding.c", "-DLIBRARY", "-shared", "-fPIC", name="libslow_binding.so")
    run = record(compiled("slow_binding.c", library, "-Wl,-z,lazy"), cpu=True)
    found = run.stacks("resolve", **CPU)
    assert found
    assert [stack for stack in found if not stack.has("_start", "main", "call_first", "resolve")] == []


def test_every_instruction_of_the_interpreter_is_survived(record, compiled, python):
    code = """
        import ctypes, sys

        class Point:
            def __init__(self):
                self.x = 1

        def numbers():
            yield 1
            yield 2

        def work():
            for _ in numbers():
                sum(Point().x for _ in map(lambda x: x, numbers()))

        step = ctypes.PyDLL(sys.argv[1]).step
        for _ in range(100):
            work()
        step(True)
        work()
        print(step(False))
    """
    run = record(compiled("time_stepper.c", "-shared", "-fPIC"), code=code, python=python, no_memory=True)
    assert int(run.stdout) > 1000
    mine = [[frame for frame in stack.frames if frame.file == "app.py"] for stack in run.stacks(view="cpu")]
    names = {frame.function.rpartition(".")[2] for frames in mine for frame in frames}
    assert names - {"Point"} == {"<module>", "work", "numbers", "<genexpr>", "<lambda>", "__init__"}
    assert {frames[0].function for frames in mine if frames} == {"<module>"}


@pytest.mark.parametrize(
    ("scenario", "callers"),
    [
        ("on_a_signal_stack", ["main", "on_a_signal_stack", "burn_in_handler"]),
        ("on_the_smallest_thread", ["on_the_smallest_thread", "[new thread]"]),
        ("on_a_tiny_coroutine", ["burn_in_handler"]),
    ],
)
def test_other_stacks_are_sampled(stacks, scenario, callers):
    run = stacks(scenario)
    assert run.owned(*callers, "burner", **CPU) - run.owned(NOT_SAMPLED, "burner", **CPU) == all_told(run)


def test_a_deep_stack_is_cut_and_says_so(stacks):
    stack = stacks("deep", 300, depth=50).heaviest(view="cpu")
    assert stack.functions[0] == "[truncated]"
    assert stack.functions.count("descend") == 49


def test_a_stack_that_cannot_be_unwound_says_so(stacks):
    run = stacks("in_garbage")
    assert run.owned(BROKEN, "[unknown code]", **CPU) == all_told(run)


def test_a_full_ledger_keeps_the_total(stacks):
    run = stacks("in_ever_new_stacks", max_ledger="64KiB")
    assert run.owned("[ledger full]", **CPU) > told(run)[1] * MS
    assert run.owned(**CPU) == all_told(run, 0.05)
    assert any("filled its ledger" in warning for warning in run.summary()["warnings"])


def test_a_thread_has_its_name_and_its_origin(threads):
    run = threads("by_pthread_create")
    path = "by_pthread_create", "[new thread]", "named_burner", "burner"
    assert run.owned(*path, thread="renamed", **CPU) == all_told(run)


@pytest.mark.parametrize("scenario", ["by_clone", "after_a_thread_of_libc"])
def test_threads_that_pthread_create_did_not_make_do_not_stop_the_samples(threads, scenario):
    run = threads(scenario)
    assert run.owned("burner", **CPU) == all_told(run)


def test_a_thread_that_no_hook_saw_is_found_by_another(threads):
    run = threads("unseen_beside_a_busy_thread")
    assert run.owned("cloned_early", "burner", **CPU) == ms(told(run)[1])
    assert run.owned("cloned_early", **CPU) + run.owned(NOT_SAMPLED, **CPU) == all_told(run)


def test_a_thread_that_nobody_finds_is_still_in_the_total(threads):
    run = threads("unseen_beside_an_idle_thread")
    assert run.owned(NOT_SAMPLED, **CPU) == all_told(run)


def test_threads_shorter_than_a_period_are_charged_to_their_routine(threads):
    run = threads("many_brief_threads")
    assert run.owned("brief", NOT_SAMPLED, **CPU) > 100 * MS
    assert run.owned("brief", **CPU) == ms(300, 0.15)


@pytest.mark.parametrize("scenario", ["deaf_until_it_ends", "deaf_until_exit"])
def test_a_thread_that_gets_no_signal_is_charged_to_its_routine(threads, scenario):
    run = threads(scenario)
    assert run.owned(scenario, "[new thread]", "deaf", NOT_SAMPLED, **CPU) == all_told(run)


def test_a_killed_program_keeps_its_time(threads):
    run = threads("killed", status=-signal.SIGKILL)
    assert run.owned("burner", **CPU) == all_told(run)


def test_a_forked_child_has_its_own_time(threads):
    run = threads("forked")
    parent, child = (process["pid"] for process in run.summary()["processes"])
    times = run.owned("in_child", "burner", pid=child, **CPU), run.owned("burner", pid=parent, **CPU)
    assert sorted(times) == [ms(burnt_ms) for burnt_ms in sorted(told(run))]


def test_exec_neither_kills_nor_counts_twice(threads):
    run = threads("replaced", 2)
    assert run.owned("burner", **CPU) == ms(sum(told(run)[::2]))
    assert run.owned(**CPU) == all_told(run)


def test_sampling_stops_before_a_seccomp_filter(threads):
    run = threads("confined")
    assert run.owned("burner", **CPU) == all_told(run)
    assert any("seccomp" in warning for warning in run.summary()["warnings"])


def test_threads_without_timers_are_still_in_the_total(record, compiled):
    run = record(*support.limited(sigpending=0), compiled("time_threads.c"), "by_pthread_create", cpu=True)
    assert run.owned("named_burner", NOT_SAMPLED, **CPU) == all_told(run)


def test_a_thread_sanitizer_sees_no_race(record, compiled):
    program = compiled("time_threads.c", "-fsanitize=thread")
    run = record("setarch", "--addr-no-randomize", program, "side_by_side", cpu_rate=1000)
    assert run.owned("burner", **CPU) == all_told(run)


@scenarios("time_signals.c")
def test_signals(record, compiled, scenario):
    run = record(compiled("time_signals.c"), scenario, cpu_rate=1000)
    assert run.owned(scenario, "burner", **CPU) == all_told(run)


def test_code_that_has_died_keeps_its_name(record, python):
    code = """
        import gc, sys, time

        now, clock = time.clock_gettime, int(sys.argv[1])
        for number in range(6):
            scope = {"now": now, "clock": clock}
            source = f"def job_{number}(end):\\n    while now(clock) < end: pass"
            exec(compile(source, f"made_{number}.py", "exec"), scope)
            last_tick = now(clock)
            while now(clock) == last_tick: pass
            start = time.thread_time()
            scope.pop(f"job_{number}")(now(clock) + 0.04)
            print(1000 * (time.thread_time() - start))
            gc.collect()
    """
    run = record(TICK_CLOCK, code=code, python=python, cpu_rate=1000)
    stacks = run.stacks(view="cpu")
    for number, burnt_ms in zip(range(6), told(run), strict=True):
        frame = support.Frame(f"job_{number}", f"made_{number}.py", 2)
        assert total(stack for stack in stacks if frame in stack.frames) == ms(burnt_ms, 0.4)


def test_each_line_is_split_into_python_and_native(record, python):
    code = """
        import hashlib, json, re, sys, time, zlib

        text, data = json.dumps("é\\n" * 50_000), bytes(range(256)) * 1000
        pattern, letters = re.compile("(a|b)*c"), "ab" * 200

        def interpreted():
            for i in range(2000): sum([len(str(i))])
        def parsing(): json.loads(text)
        def hashing(): hashlib.sha256(data)
        def packing(): zlib.compress(data)
        def matching(): pattern.search(letters)

        clock = int(sys.argv[1])
        for function in interpreted, parsing, hashing, packing, matching:
            end = time.clock_gettime(clock) + 0.12
            while time.clock_gettime(clock) < end:
                function()
    """
    run = record(TICK_CLOCK, code=code, python=python, no_memory=True, cpu_rate=1000)
    rows = run.summary(view="cpu", by="function", frames="mine")["top"]
    native = {row["function"]: row["native_s"] / row["own_s"] for row in rows if row["own_s"]}
    assert native["interpreted"] < 0.1
    assert min(native[name] for name in ("parsing", "hashing", "packing", "matching")) > 0.6, native


def test_no_memory_records_time_alone_and_leaves_python_s_allocators(record):
    code = """
        import ctypes, mmap, sys, time
        kept = bytearray(50 << 20), mmap.mmap(-1, 50 << 20), [str(i) for i in range(300_000)]
        name = ctypes.pythonapi._PyMem_GetCurrentAllocatorName
        name.restype = ctypes.c_char_p
        print(name())
        while time.clock_gettime(int(sys.argv[1])) < 0.1: pass
    """
    run = record(TICK_CLOCK, code=code, no_memory=True)
    assert run.stdout == "b'pymalloc'\n"
    assert run.summary()["allocated_bytes"] == 0
    assert run.owned("<module>", view="cpu") > 0


def test_memory_is_as_exact_beside_time(record):
    code = "def hold(): return [bytearray(1000) for _ in range(50_000)]\nkept = hold()"
    with_time, without = (record(code=code, level="exact", cpu_rate=rate).owned("hold") for rate in (1000, None))
    assert with_time == without > 47 * MIB


def test_the_soak_finds_no_crash_or_hang(heaptide):
    pythons = [support.need_python(version) for version in support.PYTHON_VERSIONS]
    report = output_of(sys.executable, support.ROOT / "tools/soak", "1.5s", "--heaptide", heaptide, *pythons)
    assert report.count(": ok") == len(pythons)
