"""Programs that leak, or seem to, for test_leak_verdicts.py. The argument names one."""

import collections
import ctypes
import functools
import json
import mmap
import os
import sys
import time

kept = []


def handle(size=100_000):
    scratch = [bytes(500) for _ in range(200)]
    kept.append(bytearray(b"x") * size)
    return len(scratch)


def serve(count, request=handle):
    for _ in range(count):
        request()
        time.sleep(0.02)


def in_workers(*works, at_once=False):
    for work in works:
        if not os.fork():
            work()
            os._exit(0)
        if not at_once:
            os.wait()
    for _ in works if at_once else ():
        os.wait()


def replaced_workers():
    in_workers(*[lambda: serve(60)] * 3)


def one_worker_of_three():
    in_workers(
        lambda: serve(150, lambda: handle(1)), lambda: serve(150), lambda: serve(150, lambda: handle(1)), at_once=True
    )


def remember():
    handle(300_000)
    del kept[:-20]


def replaced_workers_with_caches():
    in_workers(*[lambda: serve(60, remember)] * 3, lambda: serve(15, remember))


def a_busy_and_a_quiet_worker():
    def quiet():
        remember()
        time.sleep(0.16)

    in_workers(lambda: serve(160, remember), lambda: serve(18, quiet), at_once=True)


def load_then_idle():
    serve(100)
    time.sleep(2.5)


def cache_then_idle():
    serve(100, remember)
    time.sleep(2.5)


def render():
    return bytearray(b"r") * 300_000


def respond():
    return render()


def orders():
    kept.append(respond())


def prices():
    kept.append(respond())


def errors():
    kept.extend(respond() for _ in range(2))


def shared_helper():
    serve(100, lambda: (orders(), prices(), errors()))


def few_samples():
    serve(150, lambda: handle(3000))


def batch_job():
    """The second stage is too short for the first to look flat, however busy the machine is."""
    started = time.monotonic()
    serve(150, lambda: handle(300_000))
    until = time.monotonic() + (time.monotonic() - started) / 9
    for _ in range(60):
        json.dumps(list(range(20_000)))
        time.sleep(max(until - time.monotonic(), 0) / 30)


def stages():
    def paced(items):
        for item in items:
            time.sleep(0.01)
            yield item

    read = [b"r" * (200_000 + number) for number in paced(range(60))]
    parsed = [item + b"p" for item in paced(read)]
    joined = [item + b"j" for item in paced(parsed)]
    ranked = [item + b"r" for item in paced(joined)]
    kept.extend([read, parsed, joined, ranked])
    kept.extend(item + b"w" for item in paced(ranked))


def spread_over_lines():
    lines = "kept.append(b'x' * size); time.sleep(0.012)\n" * 200
    exec(compile(lines, __file__ + ".generated.py", "exec"), globals(), {"size": 15_000})


def slow_load_then_idle():
    """It gets a small part of a processor, as on an overloaded machine."""
    serve(100, lambda: kept.extend(range(1000, 5000)))
    time.sleep(1.5)


def raw_mappings():
    """heaptide cannot see what a raw system call maps."""
    call = ctypes.CDLL(None).syscall
    call.restype = ctypes.c_void_p
    number = {"x86_64": 9, "aarch64": 222}[os.uname().machine]
    arguments = (number, 0, 1 << 18, mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    serve(120, lambda: ctypes.memset(call(*map(ctypes.c_long, arguments)), 1, 1 << 18))


@functools.lru_cache(maxsize=1500)
def page(number):
    return make_text(20_000 + number % 2)


def make_text(size):
    return "x" * size


def full_cache(leaked_bytes=0):
    for number in range(1500):
        page(number)
    print("ready", flush=True)
    for order in sys.stdin:
        for number in range(1500, 2100):
            page(number)
            if leaked_bytes:
                kept.append(make_text(leaked_bytes))
            time.sleep(0.004)
        print(order, end="", flush=True)


def full_cache_and_leak():
    full_cache(8000)


def full_cache_of_small_objects():
    """The keys alone gain too little to rule out a leak into free space."""
    entries = collections.deque(maxlen=100_000)

    def put(key):
        entries.append(key.to_bytes(100, "little"))
        entries.append(key)

    def put_many(count):
        for number in range(count):
            put(number + 1000)

    put_many(100_000)
    kept.append(b"t" * 100_000_000)
    print("ready", flush=True)
    for order in sys.stdin:
        serve(150, lambda: put_many(330))
        print(order, end="", flush=True)


def untouched_leak():
    print("ready", flush=True)
    for order in sys.stdin:
        serve(130, lambda: ctypes.CDLL(None).malloc(100_000))
        print(order, end="", flush=True)


globals()[sys.argv[1]]()
