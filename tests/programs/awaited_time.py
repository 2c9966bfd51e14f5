"""In five requests, `query_orders` waits 1 s, `query_user` waits 0.25 s and `render` computes for 0.25 s."""

import asyncio
import time


async def query_user():
    await asyncio.sleep(0.05)


async def query_orders():
    await asyncio.sleep(0.2)


def render():
    until = time.thread_time() + 0.05
    while time.thread_time() < until:
        sum(range(5_000))


async def handle():
    await query_user()
    await query_orders()
    render()


async def main():
    for _ in range(5):
        await handle()


asyncio.run(main())
