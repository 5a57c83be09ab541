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
        rows = self.rows(step)
        mine = range(len(rows))[self.world.share(len(rows))]
        return self.framing.stack(
            [self.framing.augmented(rows.image(at), *self.key(step), at) for at in mine]
        )
