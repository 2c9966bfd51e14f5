"""What every Python service of the test bed does for a request. LEAK names the leak to plant, if any.

The healthy part has what is often taken for a leak: a table that is loaded at the start, a bounded cache, a module that
is imported late, a batch that is flushed now and then, and garbage in cycles.
"""

import importlib
import itertools
import json
import mmap
import os
from collections import OrderedDict
from typing import Any

LEAK = os.environ.get("LEAK")
CACHE_ENTRIES = int(os.environ.get("CACHE_ENTRIES", "25"))

PRICES = {f"item-{number}": [number * 0.5, str(number) * 8] for number in range(20_000)}
pages: OrderedDict[int, bytes] = OrderedDict()
outbox: list[str] = []
kept: list[object] = []
request_numbers = itertools.count(1)


def render(key: int, size: int) -> bytes:
    return key.to_bytes(8, "little") * (size // 8)


def cached_page(key: int) -> bytes:
    if key not in pages:
        pages[key] = render(key, 48_000)
        if len(pages) > CACHE_ENTRIES:
            pages.popitem(last=False)
    return pages[key]


def price_order(key: int) -> dict[str, Any]:
    order: dict[str, Any] = {"key": key}
    order["lines"] = [{"order": order, "price": PRICES[f"item-{(key + n) % 20_000}"][0]} for n in range(20)]
    return {"key": key, "total": sum(line["price"] for line in order["lines"])}


def send_later(answer: dict[str, Any]) -> None:
    outbox.append(json.dumps(answer) * 200)
    if len(outbox) == 20:
        outbox.clear()


def leak(key: int) -> None:
    if LEAK == "objects":
        kept.append([{"key": key, "step": f"step {n} of {key}"} for n in range(100)])  # Planted: objects
    elif LEAK == "buffers":
        kept.append(bytearray(b"body" * 7_000))  # Planted: buffers
    elif LEAK == "helper":
        kept.append(render(key, 24_000))  # Planted: helper
    elif LEAK == "rare" and key % 10 == 0:
        kept.append(b"traceback" * (35_000 + key % 7))  # Planted: rare
    elif LEAK == "shared":
        segment = mmap.mmap(-1, 128 * 1024)  # Planted: shared
        segment.write(bytes(len(segment)))
        kept.append(segment)


def handle(key: int) -> dict[str, Any]:
    if next(request_numbers) == 60:
        importlib.import_module("xml.dom.minidom")
    answer = price_order(key) | {"bytes": len(cached_page(key))}
    send_later(answer)
    leak(key)
    return answer
