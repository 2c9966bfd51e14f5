"""The orders behind FastAPI, for uvicorn. Odd keys are served on the event loop, and even ones in its thread pool."""

from typing import Any

from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool

import orders

app = FastAPI()


async def show_order(key: int) -> Any:
    return orders.handle(key) if key % 2 else await run_in_threadpool(orders.handle, key)


app.add_api_route("/{key}", show_order)
