"""Fitting a small head to fixed features, between tasks. Every process does the same."""

from collections.abc import Callable, Iterator
from itertools import islice

import torch
from torch import Tensor


def minimise(
    loss: Callable[[Tensor], Tensor],
    optimiser: torch.optim.Optimizer,
    rows: int,
    batch_size: int,
    steps: int,
    rate: Callable[[int], float],
) -> None:
    """`loss` gets a shuffled batch's positions among `rows`. The optimiser's parameters may be frozen."""
    (group,) = optimiser.param_groups
    peak, frozen = group["lr"], [parameter for parameter in group["params"] if not parameter.requires_grad]
    for parameter in frozen:
        parameter.requires_grad_(True)
    for step, positions in enumerate(islice(_batches(rows, batch_size), steps)):
        group["lr"] = peak * rate(step)
        with torch.enable_grad():
            loss(positions).backward(inputs=group["params"])
        optimiser.step()
        optimiser.zero_grad()
    for parameter in frozen:
        parameter.requires_grad_(False)


def _batches(rows: int, size: int) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(rows).split(size)
