"""Trains a small model on a DataLoader's batches, one for every other line of input."""

import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

LEAK = os.environ.get("LEAK")
kept: list[torch.Tensor] = []


class Samples:
    def __init__(self, count: int) -> None:
        self.features = torch.randn(count, 2048)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, index: int) -> torch.Tensor:
        if LEAK == "samples":
            kept.append(self.features[index].repeat(2))  # Planted: samples
        return self.features[index] * 2


def batches(epoch_steps: int) -> Iterator[torch.Tensor]:
    loader = torch.utils.data.DataLoader(Samples(8 * epoch_steps), batch_size=8, shuffle=True, num_workers=2)
    while True:
        yield from loader


def train(epoch_steps: int) -> None:
    torch.set_num_threads(1)
    model = torch.nn.Linear(2048, 8)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    Path("ready").touch()
    for _, batch in zip(itertools.islice(sys.stdin, 0, None, 2), batches(epoch_steps), strict=False):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        if LEAK == "tensors":
            kept.append(batch.clone())  # Planted: tensors


train(int(sys.argv[1]))
