"""A task's batches. Each, with its augmentation, is a function of (seed, task, step) and nothing else."""

import math
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from picca.data.images import Framing
from picca.data.split import Positions, Split
from picca.seeds import numpy_generator
from picca.tracks.task import Task
from picca.training.world import World


@dataclass
class Batches:
    task: Task
    batch_size: int
    framing: Framing
    seed: int
    world: World
    _shuffled: tuple[int, Positions] | None = field(default=None, init=False)

    @property
    def per_epoch(self) -> int:
        return math.ceil(len(self.task.splits.train) / self.batch_size)

    def key(self, step: int) -> tuple[int | str, ...]:
        return self.seed, self.task.name, step

    def size(self, step: int) -> int:
        return min(self.batch_size, len(self.task.splits.train) - step % self.per_epoch * self.batch_size)

    def rows(self, step: int) -> Split:
        """The global batch. An epoch's last one may be smaller."""
        epoch, position = divmod(step, self.per_epoch)
        train = self.task.splits.train
        if self._shuffled is None or self._shuffled[0] != epoch:
            order = np.arange(len(train), dtype=np.uint32)
            numpy_generator(self.seed, self.task.name, "epoch", epoch).shuffle(order)
            self._shuffled = epoch, order
        return train.select(self._shuffled[1][position * self.batch_size :][: self.batch_size])

    def pixels(self, step: int) -> Tensor:
        """This process's share of the batch."""
        return augmented_share(self.rows(step), self.framing, self.world, self.key(step))


def augmented_share(rows: Split, framing: Framing, world: World, key: tuple[int | str, ...]) -> Tensor:
    mine = range(len(rows))[world.share(len(rows))]
    return framing.stack([framing.augmented(rows.image(at), *key, at) for at in mine])
