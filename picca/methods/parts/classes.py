"""Heads that know some of a test's classes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from picca.tracks.classification import Classification
from picca.tracks.task import ClassId, Task


class ClassTable:
    """Numbers the classes in the order in which they are learnt. Fill it in `grow`."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers: dict[ClassId, int] = {}

    def __len__(self) -> int:
        return len(self.names)

    def add(self, task: Task) -> None:
        if isinstance(task, Classification):
            self._numbers |= {each: number for number, each in enumerate(task.class_ids, len(self))}
            self.names += task.classes

    def numbers(self, classes: Sequence[ClassId], device: torch.device) -> Tensor:
        """A class that is not in the table gets its length."""
        numbers = [self._numbers.get(each, len(self)) for each in classes]
        return torch.tensor(numbers, dtype=torch.long, device=device)


def class_means(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """[classes, d]. A class with no rows gets zeros."""
    return torch.stack([rows.sum(0) / max(len(rows), 1) for rows in by_class(features, labels, classes)])


def by_class(features: Tensor, labels: Tensor, classes: int) -> list[Tensor]:
    order = labels.argsort(stable=True).to(features.device)
    return list(features[order].split(labels.bincount(minlength=classes).tolist()))


def familiar(scores: Tensor, seen: Tensor) -> Tensor:
    """[N]: the images whose best class, and any that ties with it, has been seen."""
    return ~((scores == scores.amax(1, keepdim=True)) & ~seen).any(1)


def decided_among_seen(scores: Tensor, seen: Tensor, head: Tensor) -> Tensor:
    """`scores`, except that `head`, [N, seen classes], chooses for the familiar images."""
    chosen = head.new_full(scores.shape, -torch.inf)
    chosen[:, seen] = head
    return chosen.where(familiar(scores, seen)[:, None], scores.to(head))
