"""Producers and consumers on asyncio queues: coroutine frames and short-lived futures."""

import asyncio
import sys
from typing import Any

Messages = asyncio.Queue[dict[str, Any] | None]


async def produce(queue: Messages, count: int) -> None:
    for i in range(count):
        await queue.put({"id": i, "body": "x" * (i % 700)})
    await queue.put(None)


async def consume(queue: Messages) -> int:
    total = 0
    while (message := await queue.get()) is not None:
        total += len(message["body"])
    return total


async def pair(count: int) -> int:
    queue: Messages = asyncio.Queue(4)
    return (await asyncio.gather(produce(queue, count), consume(queue)))[1]


async def main(scale: float) -> None:
    print(sum(await asyncio.gather(*(pair(int(2400 * scale)) for _ in range(100)))))


asyncio.run(main(float(sys.argv[1]) if len(sys.argv) > 1 else 1.0))
