"""The learning rate over a task's steps, as a fraction of its peak."""

import math
from dataclasses import dataclass
from typing import Literal

Shape = Literal["cosine", "cosine_by_epoch", "one_cycle"]

# The defaults of torch's OneCycleLR.
RISING_FRACTION, FIRST_RATE, LAST_RATE = 0.3, 1 / 25, 1 / 25e4
LOW_MOMENTUM, HIGH_MOMENTUM = 0.85, 0.95


@dataclass(frozen=True)
class RateCurve:
    steps: int
    shape: Shape = "cosine"
    warmup: int = 0  # this and `floor` are the cosines' only
    floor: float = 0.0
    per_epoch: int = 1

    def rate(self, step: int) -> float:
        if self.shape == "one_cycle":
            return self._cycle(step, FIRST_RATE, 1, LAST_RATE)
        if step < self.warmup:
            return (step + 1) / self.warmup
        if self.shape == "cosine_by_epoch":
            step = max(step - step % self.per_epoch, self.warmup)
        return _anneal(1, self.floor, step - self.warmup, self.steps - self.warmup)

    def momentum(self, step: int) -> float | None:
        """One cycle also moves SGD's momentum, or Adam's β₁, against the rate."""
        if self.shape != "one_cycle":
            return None
        return self._cycle(step, HIGH_MOMENTUM, LOW_MOMENTUM, HIGH_MOMENTUM)

    def _cycle(self, step: int, first: float, middle: float, last: float) -> float:
        turn = RISING_FRACTION * self.steps - 1
        if step < turn:
            return _anneal(first, middle, step, turn)
        return _anneal(middle, last, step - turn, self.steps - 1 - turn)


def _anneal(start: float, end: float, step: float, steps: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * step / steps)) / 2
