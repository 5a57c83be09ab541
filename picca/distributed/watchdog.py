"""Ending every rank when one fails, dies or hangs. NCCL alone would leave the others waiting for an hour.

Each rank reports through the group's store, from a thread, so its reports go on while its work is stuck.
"""

import itertools
import json
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, NoReturn

import torch.distributed as dist

from picca.distributed.world import PeerLostError, World
from picca.errors import PiccaError

# Times are counted in ticks and not read from a clock, so a job that Slurm suspends is not taken for dead.
TICK = 1.0  # seconds
SILENCE = 60  # ticks without a report, after which a rank is dead
GRACE = 5  # ticks that a failed rank waits for the others to fail too
_JOBS = itertools.count()  # those of a sweep share a store


class Report(NamedTuple):
    beat: int = 0
    collectives: int = 0
    failure: str | None = None


class Watchdog:
    def __init__(self, world: World, store: dist.Store, hang_timeout: int) -> None:
        self.in_step = True  # False once the ranks may be in different collectives
        self._world, self._timeout = world, hang_timeout
        self._store = dist.PrefixStore(f"watchdog/{next(_JOBS)}", store)
        self._reports, self._done = [Report()] * world.size, threading.Event()
        self._failure: str | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        # Two threads, since the store blocks if its host is frozen.
        threads = [threading.Thread(target=it, daemon=True) for it in (self._exchange, self._judge)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._done.set()
            threads[0].join(GRACE * TICK)

    @contextmanager
    def sharing_failures(self) -> Iterator[None]:
        """Tell the others of this rank's exception. A lost peer's takes the place of the loss itself."""
        try:
            yield
        except PeerLostError as lost:
            self.in_step = False
            if causes := self._causes():
                raise PeerLostError(causes[0]) from lost
            raise
        except Exception as error:
            self._failure = f"failed: {error if isinstance(error, PiccaError) else traceback.format_exc()}"
            for _ in range(GRACE):
                if len(self._causes()) < self._world.size:
                    self._done.wait(TICK)
            self.in_step = len(self._causes()) == self._world.size
            self._done.wait(2 * TICK)  # the store's host stays until the others have read the last report
            raise

    def _causes(self) -> list[str]:
        return [f"Rank {rank} {it.failure}" for rank, it in enumerate(self._reports) if it.failure]

    def _exchange(self) -> None:
        keys = list(map(str, range(self._world.size)))
        for beat in itertools.count(1):
            with suppress(RuntimeError):  # a store that is gone shows as silence
                own = Report(beat, self._world.progress.collectives, self._failure)
                self._store.set(keys[self._world.rank], json.dumps(own))
                if self._store.check(keys):
                    self._reports = [Report(*json.loads(it)) for it in self._store.multi_get(keys)]
            if self._done.wait(TICK):
                return

    def _judge(self) -> None:
        before, rank = self._reports, self._world.rank
        silent, lagging, failed = [0] * self._world.size, 0, 0
        while not self._done.wait(TICK):
            now = self._reports
            silent = [
                (ticks + 1) * (a.beat == b.beat) for ticks, a, b in zip(silent, now, before, strict=True)
            ]
            behind = before[rank].collectives == now[rank].collectives < max(it.collectives for it in now)
            # A rank that waits for one that works alone is never behind, so each rank can excuse itself.
            lagging = lagging + 1 if behind and not self._world.progress.working_alone else 0
            failed, before = failed + bool(self._causes()), now
            if lagging * TICK > self._timeout and not self._failure:
                self._failure = self._hang()
            if failed > 4 * GRACE:
                self._end(self._causes()[0])
            if max(silent) > min(SILENCE, self._timeout / TICK) and not failed:
                self._end(
                    f"Rank {silent.index(max(silent))} has stopped answering. It was killed or is frozen."
                )

    def _hang(self) -> str:
        stack = traceback.format_stack(sys._current_frames()[threading.main_thread().ident or 0], 6)
        return (
            f"has kept the others waiting for {self._timeout} s. "
            f"If it is only slow, raise trainer.hang_timeout. It is in:\n{''.join(stack)}"
        )

    def _end(self, cause: str) -> NoReturn:
        print(f"Error: Rank {self._world.rank} stops. {cause}", file=sys.stderr)
        exit_at_once()


def exit_at_once() -> NoReturn:
    """With status 1 and no clean-up. Closing an NCCL group waits for ranks that are in a collective."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1)
