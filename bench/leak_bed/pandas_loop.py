"""Summarises a chunk of sales for each line of input, and keeps a rolling window of them."""

import os
import sys
from collections import deque
from pathlib import Path

import numpy as np
import pandas as pd

generator = np.random.default_rng(1)
window: deque[pd.DataFrame] = deque(maxlen=15)
kept: list[pd.DataFrame] = []
shops = pd.DataFrame({"shop": np.arange(200_000), "area": generator.random(200_000)})


def summarise() -> None:
    chunk = pd.DataFrame({"shop": generator.integers(0, 50, 5_000), "amount": generator.random(5_000)})
    window.append(chunk)
    chunk.groupby("shop")["amount"].sum()
    if os.environ.get("LEAK"):
        kept.append(chunk[chunk["amount"] > 0.5])  # Planted: frames


Path("ready").touch()
for number, _ in enumerate(sys.stdin):
    if number % 3 == 0:
        summarise()
