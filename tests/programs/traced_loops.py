"""Hot loops for Python's JIT to compile. Each line keeps a different amount, and `quiet` lines keep nothing."""

import functools
import time


def pair_of(i):
    return (i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i)


def work(count):
    kept = [None] * (4 * count)
    half = "x" * 150
    for i in range(count):  # quiet
        text = half + half
        len(kept)  # quiet
        row = pair_of(i)
        block = bytearray(1000)
        kept[4 * i], kept[4 * i + 1], kept[4 * i + 2] = text, row, block
        len(kept)  # quiet
    return kept


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        total = 0
        for i in range(100_000):
            total = total + i * 3 & 0xFFFF


def through_native_code():
    return functools.reduce(lambda _, count: work(count), [0, 60_000])


kept = through_native_code()
spin(0.2)
