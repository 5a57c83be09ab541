"""Heads that know some of a test's classes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from picca.tracks.classification import Classification
from picca.tracks.task import ClassId, Task


class Entries(NamedTuple):
    """The K entries that a head has for some of C columns, in the order of the columns."""

    rows: Tensor  # [K], each entry's row in the head's state
    columns: Tensor  # [K], each entry's column
    known: Tensor  # [C], whether a column has an entry
    members: Tensor  # [known columns, most entries], positions among the K, padded with K

    def pooled(self, scores: Tensor, reduce: Callable[..., Tensor], padding: float = -torch.inf) -> Tensor:
        """[..., known columns], from the entries' scores [..., K]. `reduce` is such as `torch.amax`."""
        return reduce(pad(scores, (0, 1), value=padding)[..., self.members], -1)


class ClassTable:
    """Numbers the distinct classes in the order in which they are learnt. Fill it in `grow`.

    It also numbers *entries*: one for each class of each task, so that a class that comes again has several.
    They serve a head that fits each task's classes apart, and pools a class's scores when it is asked.
    """

    def __init__(self) -> None:
        self.names: list[str] = []  # of each class, as it was first spelt
        self.entry_classes: list[ClassId] = []
        self._numbers: dict[ClassId, int] = {}
        self._entries: dict[ClassId, list[int]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def ids(self) -> list[ClassId]:
        return list(self._numbers)

    def add(self, task: Task) -> None:
        for class_id, name, _ in task.own_candidates if isinstance(task, Classification) else ():
            if class_id not in self._numbers:
                self._numbers[class_id] = len(self)
                self.names.append(name)
            self._entries[class_id].append(len(self.entry_classes))
            self.entry_classes.append(class_id)

    def numbers(self, classes: Sequence[ClassId], device: torch.device) -> Tensor:
        """A class that is not in the table gets its length."""
        numbers = [self._numbers.get(each, len(self)) for each in classes]
        return torch.tensor(numbers, dtype=torch.long, device=device)

    def names_of(self, classes: Sequence[ClassId]) -> list[str]:
        return [self.names[self._numbers[class_id]] for class_id in classes]

    def entries(self, classes: Sequence[ClassId], fitted: int, device: torch.device) -> Entries:
        """Those of the first `fitted` entries that belong to `classes`."""
        rows, columns, members = list[int](), list[int](), list[list[int]]()
        for column, class_id in enumerate(classes):
            if own := [row for row in self._entries.get(class_id, ()) if row < fitted]:
                members.append(list(range(len(rows), len(rows) + len(own))))
                rows += own
                columns += [column] * len(own)
        width = max(map(len, members), default=1)
        padded = [own + [len(rows)] * (width - len(own)) for own in members]
        known = torch.zeros(len(classes), dtype=torch.bool)
        known[columns] = True
        indices = partial(torch.tensor, dtype=torch.long, device=device)
        return Entries(indices(rows), indices(columns), known.to(device), indices(padded).view(-1, width))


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
