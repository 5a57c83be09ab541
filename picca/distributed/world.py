"""The processes of a run, and their collective operations."""

import os
import re
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from picca.errors import PiccaError, Stopped

# How gloo and NCCL word the loss of a connection. Any other error of a collective is this rank's own.
_LOST_PEER = re.compile(
    r"gloo/transport|(closed|reset) by (remote )?peer|broken pipe|ncclRemoteError|remote process exit", re.I
)


class PeerLostError(PiccaError):
    """Another rank failed. That rank, or the launcher, reports the cause."""


@dataclass
class Progress:
    """What a rank's watchdog tells the other ranks."""

    collectives: int = 0  # how many this rank has entered
    working_alone: bool = False


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1
    local_size: int = 1  # processes on this machine
    progress: Progress = field(default_factory=Progress, compare=False)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def shard(self, count: int, rank: int | None = None) -> slice:
        """A rank's shard of `count` items. Shards are in rank order, never padded, and may be empty."""
        rank = self.rank if rank is None else rank
        return slice(count * rank // self.size, count * (rank + 1) // self.size)

    def shard_sizes(self, count: int) -> list[int]:
        return [len(range(count)[self.shard(count, rank)]) for rank in range(self.size)]

    def gather(self, rows: Tensor, sizes: list[int]) -> Tensor:
        """Every process's rows, in rank order, without gradient."""
        if self.size == 1:
            return rows
        padded = rows.new_zeros(max(sizes), *rows.shape[1:], device=self.device)
        padded[: len(rows)] = rows.detach()
        parts = [torch.empty_like(padded) for _ in sizes]
        with self._together():
            dist.all_gather(parts, padded)
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)]).to(rows.device)

    def sum_(self, tensor: Tensor) -> None:
        """Replace `tensor` by its sum over all ranks. It may have any layout, and be on any device."""
        if self.size == 1:
            return
        tensor = tensor.detach()
        packed = tensor.to(self.device).contiguous()  # NCCL takes nothing else
        with self._together():
            dist.all_reduce(packed)
        if packed is not tensor:
            tensor.copy_(packed)

    @contextmanager
    def working_alone(self) -> Iterator[None]:
        """For slow work that the other ranks wait for, such as saving. The watchdog sees no hang in it."""
        before, self.progress.working_alone = self.progress.working_alone, True
        try:
            yield
        finally:
            self.progress.working_alone = before

    @contextmanager
    def leaving_together(self) -> Iterator[None]:
        """After a finish or a stop, wait for rank 0 to save. It may be killed once another has ended."""
        try:
            yield
        except Stopped:
            self.max(0)
            raise
        self.max(0)

    def own_cores(self) -> int:
        """This process's share of the cores. srun binds each task to its own, and torchrun binds none."""
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
        own = [(socket.gethostname(), core) for core in cores]
        sharers = Counter(core for theirs in self.gather_objects(own) for core in theirs)
        return int(sum(Fraction(1, sharers[core]) for core in own))

    def max(self, value: int) -> int:
        if self.size == 1:
            return value
        tensor = torch.tensor(value, device=self.device)
        with self._together():
            dist.all_reduce(tensor, dist.ReduceOp.MAX)
            return int(tensor)

    def any(self, flags: list[bool]) -> list[bool]:
        """The element-wise OR of `flags` over all ranks."""
        if self.size == 1:
            return flags
        self.sum_(counts := torch.tensor(flags, dtype=torch.int32, device=self.device))
        return counts.bool().tolist()

    def gather_objects(self, value: Any) -> list[Any]:
        found = [value] * self.size
        if self.size > 1:
            with self._together():
                dist.all_gather_object(found, value)
        return found

    def from_main(self, value: Any) -> Any:
        box = [value]
        if self.size > 1:
            with self._together():
                dist.broadcast_object_list(box, src=0)
        return box[0]

    @contextmanager
    def _together(self) -> Iterator[None]:
        self.progress.collectives += 1
        try:
            yield
        except RuntimeError as error:
            if _LOST_PEER.search(str(error)):
                raise PeerLostError(f"Rank {self.rank} stops: another rank is gone.\n{error}") from error
            if isinstance(error, dist.DistError):  # NCCL gives its cause in the last lines
                raise PiccaError(
                    f"Rank {self.rank} cannot exchange data with the others. "
                    f"Run with NCCL_DEBUG=INFO to see more.\n{error}"
                ) from error
            raise
