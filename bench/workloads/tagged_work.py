"""Work with tags and tasks. The argument names one piece, which prints its figure."""

import asyncio
import os
import socket
import statistics
import sys
import threading
import time
import timeit
from pathlib import Path
from typing import Any

import heaptide

REQUEST = b"GET /orders/7?limit=5 HTTP/1.1\r\nHost: shop\r\n\r\n"


def tag() -> float:
    """The nanoseconds of an empty block."""
    times = timeit.repeat('with tag(route="/orders"): pass', globals={"tag": heaptide.tag}, number=100_000, repeat=9)
    return statistics.median(times) * 1e4


async def middleware() -> float:
    """The CPU time of a request to FastAPI under uvicorn, with the middleware over without it.

    The two take turns within one process, and so meet the same noise. Only the servers' thread is timed.
    """
    import uvicorn
    from fastapi import FastAPI

    app = FastAPI()

    async def order(number: int, limit: int = 10) -> dict[str, Any]:
        return {"number": number, "items": [{"name": "pen", "count": count} for count in range(limit)]}

    for name in [*(f"other{number}" for number in range(9)), "orders"]:
        app.get(f"/{name}/{{number}}")(order)

    servers = [uvicorn.Server(uvicorn.Config(one, port=0, log_level="error")) for one in (app, heaptide.asgi(app))]
    tasks = [asyncio.create_task(server.serve()) for server in servers]
    while not all(server.started for server in servers):
        await asyncio.sleep(0.01)
    addresses = [server.servers[0].sockets[0].getsockname() for server in servers]
    ratios = await asyncio.to_thread(take_turns, addresses, time.pthread_getcpuclockid(threading.get_ident()))
    for server in servers:
        server.should_exit = True
    await asyncio.gather(*tasks)
    return statistics.median(ratios)


def take_turns(addresses: list[tuple[str, int]], servers_clock: int) -> list[float]:
    def seconds_for(client: socket.socket) -> float:
        start = time.clock_gettime(servers_clock)
        for _ in range(20):
            client.sendall(REQUEST)
            while not client.recv(65536).endswith(b"]}"):
                pass
        return time.clock_gettime(servers_clock) - start

    with socket.create_connection(addresses[0]) as plain, socket.create_connection(addresses[1]) as tagged:
        turns = ([seconds_for(client) for client in (plain, tagged, tagged, plain)] for _ in range(250))
        return [(second + third) / (first + last) for first, second, third, last in turns]


def parents_cpu_seconds() -> float:
    threads = Path(f"/proc/{os.getppid()}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


async def suspended() -> float:
    """The share of a core that `heaptide run` uses while 10,000 tasks wake once in about two seconds each."""

    async def client(number: int) -> None:
        for _ in range(4):
            await asyncio.sleep(1.5 + number / 10_000)

    tasks = asyncio.gather(*map(client, range(10_000)))
    await asyncio.sleep(1.5)
    before = parents_cpu_seconds()
    await asyncio.sleep(4)
    share = (parents_cpu_seconds() - before) / 4
    await tasks
    return share


if sys.argv[1] == "tag":
    print(tag())
else:
    print(asyncio.run(middleware() if sys.argv[1] == "middleware" else suspended()))
