"""Fitting a small head to fixed features, between tasks. Every process does the same."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor


def shuffled_batches(rows: int, size: int, steps: int) -> list[Tensor]:
    """Each step's positions among `rows`, epoch after epoch."""
    batches: list[Tensor] = []
    while len(batches) < steps:
        batches += torch.randperm(rows).split(size)
    return batches[:steps]


def minimise(
    loss: Callable[[Tensor], Tensor],
    optimiser: torch.optim.Optimizer,
    batches: Iterable[Tensor],
    rate: Callable[[int], float],
) -> None:
    """One step on each batch, at `rate(step)` times the optimiser's own. Its parameters may be frozen."""
    (group,) = optimiser.param_groups
    peak, frozen = group["lr"], [parameter for parameter in group["params"] if not parameter.requires_grad]
    for parameter in frozen:
        parameter.requires_grad_(True)
    for step, batch in enumerate(batches):
        group["lr"] = peak * rate(step)
        with torch.enable_grad():
            loss(batch).backward(inputs=group["params"])
        optimiser.step()
        optimiser.zero_grad()
    for parameter in frozen:
        parameter.requires_grad_(False)
