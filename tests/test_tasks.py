"""Where work came from: tasks, executors and greenlets; and where its time went while it did not run."""

import json
import re
import sys

import pytest

import support
from attaching import target_of
from support import HEAPTIDE, KIB, MIB, PROGRAMS, about, execute, output_of

SUBMITTERS = """
    import asyncio, concurrent.futures

    def load(size):
        kept.append(bytes(size << 20))

    async def by_to_thread():
        await asyncio.to_thread(load, 2)

    async def by_executor():
        await asyncio.get_running_loop().run_in_executor(None, load, 4)

    def by_submit(pool):
        pool.submit(load, 8).result()

    def by_map(pool):
        kept.extend(pool.map(bytes, [8 << 20] * 2))

    kept = []
    asyncio.run(by_to_thread())
    asyncio.run(by_executor())
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        by_submit(pool)
        by_map(pool)
"""


def test_a_workers_stack_goes_on_at_the_line_that_submitted_the_work(record, python, level):
    run = record(code=SUBMITTERS, python=python, level=level)
    sizes = {"by_to_thread": 2, "by_executor": 4, "by_submit": 8, "by_map": 16}
    run.assert_owns({name: about(size * MIB, 320 * KIB) for name, size in sizes.items()}, view="end")
    assert run.heaviest("by_submit", view="end").has("by_submit", "[in a worker]", "load")
    assert run.summary(view="end")["top"][0]["function"] == "by_map"


def test_an_executor_works_as_without_heaptide(record, python, tmp_path):
    code = """
        import concurrent.futures, gc, traceback, weakref

        class Argument:
            pass

        def fails(_):
            raise KeyError(1)

        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            argument = Argument()
            watched = weakref.ref(argument)
            error = pool.submit(fails, argument).exception()
            print([frame.name for frame in traceback.extract_tb(error.__traceback__)])
            print(pool.submit(lambda: [frame.name for frame in traceback.extract_stack()]).result())
            print(pool.submit(dict, fn=1, self=2).result(), pool.submit.__name__, pool.submit.__doc__)
            del error, argument
            gc.collect()
            print(watched())
    """
    assert record(code=code, python=python).stdout == output_of(python, "app.py", cwd=tmp_path)


def test_work_that_submits_itself_has_a_bounded_stack(record):
    code = """
        import concurrent.futures, threading

        def again(left):
            kept.append(bytes(1000))
            pool.submit(again, left - 1) if left else done.set()

        kept, done, pool = [], threading.Event(), concurrent.futures.ThreadPoolExecutor(2)
        again(3000)
        done.wait()
    """
    stacks = record(code=code, level="exact").stacks("again", view="end")
    assert sum(stack.bytes for stack in stacks) >= 3000 * 1000
    assert max(stack.functions.count("again") for stack in stacks) <= 4


def test_a_greenlets_stack_goes_on_in_its_parent(record, python, level):
    code = """
        from greenlet import greenlet

        def build(size):
            kept.append(bytes(size << 20))

        def bridge(size):
            greenlet(build).switch(size)

        def first():
            bridge(2)

        def second():
            greenlet(bridge).switch(4)

        kept = []
        first()
        second()
    """
    run = record(code=code, python=python, level=level)
    run.assert_owns({"first": about(2 * MIB, 320 * KIB), "second": about(4 * MIB, 320 * KIB)}, view="end")
    assert run.heaviest("first", view="end").has("<module>", "first", "bridge", "[in a greenlet]", "build")


def test_memory_is_grouped_by_the_tasks_coroutine(record, python):
    code = """
        import asyncio

        async def load(size):
            await asyncio.sleep(0)
            kept.append(bytes(size << 20))

        async def orders():
            await load(4)
            await asyncio.to_thread(lambda: kept.append(bytes(8 << 20)))

        async def users():
            await load(3)

        async def main():
            await asyncio.gather(orders(), users(), users())

        kept = []
        asyncio.run(main())
    """
    rows = record(code=code, python=python).summary(by="task", view="end")["top"]
    found = {row["task"]: row["bytes"] for row in rows}
    assert (found["orders"], found["users"]) == (about(12 * MIB, 512 * KIB), about(6 * MIB, 320 * KIB))


def test_awaited_time_is_under_the_await(record, python):
    run = record(python, PROGRAMS / "awaited_time.py", wall=True)
    found = run.owners(["query_orders", "query_user"], view="wall")
    assert found == {"query_orders": pytest.approx(1e9, rel=0.2), "query_user": pytest.approx(0.25e9, rel=0.5)}
    assert run.owned("render", view="cpu") == pytest.approx(0.25e9, rel=0.2)
    assert run.heaviest("query_orders", view="wall").has("main", "handle", "query_orders", "[suspended task]")
    assert run.summary(view="wall")["top"][0]["function"] == "query_orders"


def test_many_suspended_tasks_are_counted_by_a_sample(record, python):
    code = """
        import asyncio, time

        async def idle():
            await stop.wait()

        async def queued():
            await stop.wait()

        async def main():
            global stop
            stop = asyncio.Event()
            tasks = [asyncio.create_task(queued() if number % 4 == 0 else idle()) for number in range(10_000)]
            await asyncio.sleep(0)
            began = time.monotonic()
            await asyncio.sleep(5)  # The recorder's budget allows a few hundred draws a second.
            print(time.monotonic() - began)
            stop.set()
            await asyncio.gather(*tasks)

        asyncio.run(main())
    """
    run = record(code=code, python=python, wall=True)
    rows = run.summary(view="wall")["top"]
    assert [row["function"] for row in rows[:2]] == ["idle", "queued"]
    waited = run.owners(["idle", "queued"], view="wall")
    assert waited["idle"] == pytest.approx(7500e9 * float(run.stdout), rel=0.35)
    assert waited["idle"] / waited["queued"] == pytest.approx(3, rel=0.3)
    assert rows[0]["waiting_tasks"] > 2 * rows[1]["waiting_tasks"] > 1000


def test_threads_that_idle_in_a_pool_do_not_lead(record, python):
    code = """
        import concurrent.futures, threading, time

        def slow():
            time.sleep(0.7)

        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            together = threading.Barrier(8)
            list(pool.map(lambda _: together.wait(), range(8)))
            slow()
    """
    run = record(code=code, python=python, wall=True)
    assert run.summary(view="wall")["top"][0]["function"] == "slow"
    assert re.search(r"[4-9]\.\d+ s .* idle in pools", run.text(view="wall"))


def test_the_collectors_time_is_its_own(record, python):
    code = """
        import gc, time

        def watch(phase, _):
            moments.append(time.thread_time())

        def build(count):
            graph = [[[], [], []] for _ in range(count)]
            while sum(moments[1::2]) - sum(moments[::2]) < 0.5:
                gc.collect()

        def crunch():
            until = time.thread_time() + 0.3
            while time.thread_time() < until:
                sum(range(20_000))

        moments = []
        gc.callbacks.append(watch)
        build(200_000)
        crunch()
        print(sum(moments[1::2]) - sum(moments[::2]), flush=True)
        import os
        os._exit(0)
    """
    run = record(code=code, python=python, cpu=True)
    summary = run.summary(view="cpu")
    assert summary["gc_s"] == pytest.approx(float(run.stdout), rel=0.15)
    assert summary["top"][0]["function"] == "[garbage collection]"
    assert run.owned("build", "[garbage collection]", view="cpu") == pytest.approx(summary["gc_s"] * 1e9, rel=0.1)
    assert run.owned("crunch", view="cpu") == pytest.approx(0.3e9, rel=0.15)
    assert "garbage collection" in run.text(view="cpu").partition("\n\n")[0]


def test_waiting_for_the_gil_is_a_figure(record):
    code = """
        import threading, time

        def spin():
            until = time.monotonic() + 1
            while time.monotonic() < until:
                pass

        threads = [threading.Thread(target=spin) for _ in range(3)]
        for thread in threads:
            thread.start()
    """
    run = record(code=code, wall=True)
    assert run.summary(view="wall")["gil_wait_s"] == pytest.approx(2, rel=0.4)
    assert "GIL" in run.text(view="wall").partition("\n\n")[0]


def test_a_leaks_healthy_twin_is_not_blamed_for_recycled_objects(record):
    code = """
        import time

        def rows():
            return [(number, [], str(number) * 20) for number in range(1000, 1100)]

        def leaky():
            kept.append(rows())

        def fine():
            rows()

        kept, end = [], time.monotonic() + 3
        while time.monotonic() < end:
            leaky(), fine()
            time.sleep(0.002)
    """
    run = record(code=code)
    assert run.owned("fine", view="end") > MIB
    (site,) = (
        s for s in json.loads(output_of(HEAPTIDE, "leaks", run.path, "--json"))["sites"] if s["verdict"] == "growing"
    )
    assert [caller["function"] for caller in site["callers"]] == ["leaky"]


def test_a_second_leak_in_the_same_function_is_no_twin(record):
    code = """
        import time

        def handle():
            kept.append(bytearray(60_000))
            kept.append([str(number) * 9 for number in range(400)][::3])

        kept, end = [], time.monotonic() + 3
        while time.monotonic() < end:
            handle()
            time.sleep(0.004)
    """
    sites = json.loads(
        output_of(HEAPTIDE, "leaks", record(code=code, python=support.need_python("3.13")).path, "--json")
    )["sites"]
    assert [(site["line"], site["verdict"]) for site in sites[:2]] == [(4, "growing"), (5, "growing")]


SERVER = """if True:
    import asyncio, sys, threading, time

    def napping():
        time.sleep(1000)

    def spinning():
        while True:
            sum(range(1000))

    async def client():
        await asyncio.sleep(1000)

    async def main():
        tasks = [asyncio.create_task(client()) for _ in range(30)]
        await asyncio.sleep(0.1)
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)

    for target in napping, spinning:
        threading.Thread(target=target, daemon=True).start()
    asyncio.run(main())
"""


def functions_of(holder):
    return [frame["function"] for frame in holder["stack"]]


def test_stacks_shows_every_thread_and_task(heaptide, python):
    with target_of(python, "-c", SERVER) as target:

        def dump_if_settled():
            dump = json.loads(output_of(heaptide, "stacks", target.pid, "--json", "--frames", "all"))
            return len(dump["threads"]) == 4 and sum(tasks["count"] for tasks in dump["tasks"]) == 31 and dump

        dump = support.wait_until(dump_if_settled)
        napping, spinning = (
            next(thread for thread in dump["threads"] if name in functions_of(thread))
            for name in ("napping", "spinning")
        )
        assert napping["state"] == "waiting"
        assert any(re.search("nanosleep|select", name) for name in functions_of(napping))
        assert spinning["tid"] != target.pid
        assert (dump["tasks"][0]["count"], "client" in functions_of(dump["tasks"][0])) == (30, True)
        assert re.search(r"30 suspended tasks\n.* sleep .*\n.* client", output_of(heaptide, "stacks", target.pid))
        assert not target.has_agent()
        target.finish()


def test_stacks_shows_a_native_program(heaptide):
    with target_of("sh", "-c", "echo ready; read line; exit 0") as target:
        target.wait_until_asleep()
        assert re.search(r"has 1 thread\n\n.* waiting\n.*read", output_of(heaptide, "stacks", target.pid))
        target.finish()


def test_stacks_refuses_what_is_no_process(heaptide):
    with support.started(sys.executable, "-c", "") as ended:
        ended.wait()
    for word, message in (ended.pid, "no such process"), ("run.heaptide", "not the id of a process"):
        outcome = execute(heaptide, "stacks", word)
        assert (outcome.status, message in outcome.stderr) == (2, True), outcome.stderr
