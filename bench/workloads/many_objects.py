"""Holds ROWS rows of four objects each. Then it spins, takes a census or ends, as its second argument says."""

import select
import sys
import time


class Order:
    def __init__(self, number: int) -> None:
        self.name = f"order {number:020}"
        self.price = number * 0.5
        self.tags = [self.name, None, None]


def longest_gap_until_input() -> float:
    longest, last = 0.0, time.perf_counter()
    while not select.select([sys.stdin], [], [], 0)[0]:
        for _ in range(1000):
            now = time.perf_counter()
            longest, last = max(longest, now - last), now
    return longest


def census_seconds() -> float:
    from guppy import hpy

    start = time.perf_counter()
    str(hpy().heap())
    return time.perf_counter() - start


ORDERS = [Order(number) for number in range(int(sys.argv[1]))]
if sys.argv[2] == "spin":
    print("ready", flush=True)
    print(longest_gap_until_input())
elif sys.argv[2] == "guppy":
    print(census_seconds())
