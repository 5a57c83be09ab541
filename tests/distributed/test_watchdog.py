"""Two watchdogs in one process, on a fast clock. tests/slurm has real ranks."""

import itertools
import queue
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

from picca.distributed import watchdog
from picca.distributed.watchdog import Watchdog
from picca.distributed.world import PeerLostError, World
from picca.errors import PiccaError


@pytest.fixture
def endings(monkeypatch):
    found = queue.Queue()

    def end(self, cause):
        found.put(cause)
        self._done.set()

    monkeypatch.setattr(Watchdog, "_end", end)
    return found


@pytest.fixture
def pair(monkeypatch):
    monkeypatch.setattr(watchdog, "TICK", 0.05)
    monkeypatch.setattr(watchdog, "_JOBS", itertools.repeat(0))
    store, worlds = dist.HashStore(), [World(torch.device("cpu"), rank, 2) for rank in (0, 1)]
    return worlds, [Watchdog(world, store, 1) for world in worlds]


def test_a_rank_that_keeps_the_other_waiting_is_named_with_its_stack(pair, endings):
    (first, _), dogs = pair
    with dogs[0].watching(), dogs[1].watching():
        time.sleep(1.5)
        assert endings.empty()  # slow alike, as in a long evaluation
        first.progress.collectives += 1
        cause = endings.get(timeout=30)
    assert cause.startswith("Rank 1 has kept the others waiting for 1 s") and "test_watchdog.py" in cause


def test_a_slow_save_is_no_hang_but_a_hang_after_it_is(pair, endings):
    (saver, waiter), dogs = pair
    with dogs[0].watching(), dogs[1].watching():
        with saver.working_alone():
            waiter.progress.collectives += 1
            time.sleep(3)  # the timeout, and the grace after it, take 2 s
            assert endings.empty()
        assert endings.get(timeout=30).startswith("Rank 0 has kept the others waiting")


def test_a_rank_that_stops_reporting_is_named(pair, endings):
    _, dogs = pair
    with dogs[0].watching():
        with dogs[1].watching():
            time.sleep(0.3)
        assert endings.get(timeout=30).startswith("Rank 1 has stopped answering")


@pytest.mark.parametrize(
    ("other", "in_step"), [(PiccaError("diverged"), True), (PeerLostError("gone"), False)]
)
def test_a_sweep_goes_on_only_if_every_rank_failed(other, in_step, pair, endings):
    def fail(dog, error, after):
        with dog.watching(), dog.sharing_failures():
            time.sleep(after)
            raise error

    _, dogs = pair
    with ThreadPoolExecutor(2) as ranks:
        ranks.submit(fail, dogs[0], PiccaError("diverged"), 0)
        second = ranks.submit(fail, dogs[1], other, 0 if in_step else 0.3)
    assert [dog.in_step for dog in dogs] == [in_step] * 2 and "diverged" in str(second.exception())
