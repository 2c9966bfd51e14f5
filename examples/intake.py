"""One line parses every order, and two holders keep them. The README shows how heaptide tells the two apart."""

import json
from typing import Any

CACHE: dict[int, Any] = {}


class Audit:
    def __init__(self) -> None:
        self.refunds: list[Any] = []


def parse(text: str) -> Any:
    return json.loads(text)


audit = Audit()
for number in range(4000):
    order = parse(json.dumps({"id": number, "note": "x" * 10_000}))
    if number % 4 == 0:
        audit.refunds.append(order)
    else:
        CACHE[number] = order
