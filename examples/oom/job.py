"""Finds the ten slowest requests of each day of a month. docs/guides/oom.md looks at its memory."""

import numpy as np
from numpy.typing import NDArray

import memory_limit


def load(day: int) -> NDArray[np.float64]:
    rng = np.random.default_rng(day)
    return rng.exponential(size=2_000_000)


def slowest(latencies: NDArray[np.float64]) -> NDArray[np.float64]:
    latencies.partition(-10)
    return latencies[-10:]


def main() -> None:
    worst = {}
    for day in range(1, 31):
        worst[day] = slowest(load(day))
        memory_limit.enforce()
    print(f"{len(worst)} days done")


if __name__ == "__main__":
    main()
