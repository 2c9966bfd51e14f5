"""Allocates and frees by a seed, in workers that end early, a thread, tasks and tags. Some is never touched."""

import asyncio
import json
import mmap
import os
import random
import sys
import threading
import time

import heaptide

chance = random.Random(sys.argv[1])
kept = []


def step():
    size = chance.randrange(1 << 18, 6 << 20)
    makers = [
        lambda: bytearray(size),
        lambda: bytes(size),
        lambda: [str(number) for number in range(size // 400)],
        lambda: json.loads(json.dumps([{"id": number} for number in range(size // 2000)])),
    ]
    kept.append(chance.choice(makers)())
    if chance.random() < 0.4:
        kept.pop(chance.randrange(len(kept)))


def work(steps):
    for _ in range(steps):
        step()
        time.sleep(0.02)


async def request(route):
    for _ in range(8):
        with heaptide.tag(route=route):
            step()
            await asyncio.sleep(0.02)


async def serve():
    await asyncio.gather(request("/orders"), request("/users"))


def start_worker(steps):
    pid = os.fork()
    if not pid:
        with heaptide.tag(route="/orders"):
            kept.append(bytearray(40 << 20))
            work(steps)
        os._exit(0)
    return pid


shared = mmap.mmap(-1, 8 << 20)
shared.write(bytes(4 << 20))
work(3)
workers = [start_worker(steps) for steps in (6, 14)]
filler = threading.Thread(target=work, args=[8], name="filler")
filler.start()
filler.join()
asyncio.run(serve())
for worker in workers:
    os.waitpid(worker, 0)
work(3)
