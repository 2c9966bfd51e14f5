"""One helper makes all the memory, so the allocating line says nothing. Five things hold it.

It then waits for as many seconds as its argument says.
"""

import asyncio
import functools
import gc
import sys
import time

CACHE, ERRORS, TASKS = {}, [], set()


def render():
    return bytes(64 << 10)


class Prices:
    def __init__(self):
        self.table = render()

    @functools.cache  # noqa: B019
    def quote(self):
        return len(self.table)


def fail():
    body = render()
    raise ValueError(len(body))


async def watch():
    reply = render()
    await asyncio.Event().wait()
    return reply


def remember_error():
    try:
        fail()
    except ValueError as error:
        ERRORS.append(error)


def drop_cycle():
    node = {"payload": render()}
    node["self"] = node


loop = asyncio.new_event_loop()
for n in range(640):
    CACHE[f"page-{n}"] = render()
for _ in range(512):
    Prices().quote()
for _ in range(384):
    remember_error()
for _ in range(256):
    TASKS.add(loop.create_task(watch()))
loop.run_until_complete(asyncio.sleep(0.01))
loop.set_exception_handler(lambda *_: None)
gc.collect()
gc.disable()
for _ in range(128):
    drop_cycle()
print("ready", flush=True)
time.sleep(float(sys.argv[1]) if len(sys.argv) > 1 else 0)
