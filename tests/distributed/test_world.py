"""Collectives under NCCL's rules, and their errors."""

import pytest
import torch
import torch.distributed as dist

from picca.distributed.devices import explaining_memory_errors
from picca.distributed.spawn import spawn
from picca.distributed.world import PeerLostError, World
from picca.errors import PiccaError
from tests import emulated_gpu
from tests.distributed import ranks

NCCL = "NCCL error in: NCCLUtils.cpp:77, unhandled system error, NCCL version 2.27.5\n{}\nLast error:\n{}"


@emulated_gpu.required
def test_a_tensor_of_any_layout_and_device_is_summed_and_gathered(processes):
    found = emulated_gpu.call(processes, ranks.on_two_gpus, ranks.exchange_odd_layouts)
    assert list(found.values()) == [([[0, 11, 22], [33, 44, 55]], [[0, 10, 20], [30, 40, 50]])] * 4


@emulated_gpu.required
def test_the_emulated_nccl_refuses_what_the_real_one_does(processes):
    with pytest.raises(RuntimeError, match="all_reduce needs contiguous CUDA tensors"):
        emulated_gpu.call(processes, ranks.on_two_gpus, ranks.reduce_a_column_major_tensor_directly)


def test_ranks_that_differ_by_more_than_rounding_are_stopped(processes):
    found = spawn(ranks.compare_replicas, 2, "cpu")
    assert [name for name, message in found.items() if not message] == ["same", "rounded", "same inputs"]
    assert "Ranks 0 and 1 hold different values of weight after dtd." in found["negated"]
    assert "Ranks 0 and 1 differ in their data." in found["stale data"]


@pytest.mark.parametrize(
    ("error", "kind", "message"),
    [
        (RuntimeError("Connection closed by peer [127.0.0.1]:4"), PeerLostError, "another rank is gone"),
        (dist.DistBackendError(NCCL.format("ncclRemoteError", "")), PeerLostError, "another rank is gone"),
        (
            dist.DistBackendError(NCCL.format("ncclSystemError", "No space left in /dev/shm/nccl-a")),
            PiccaError,
            "(?s)NCCL_DEBUG=INFO.*No space left in /dev/shm",
        ),
        (torch.OutOfMemoryError("CUDA out of memory."), PiccaError, "Lower trainer.micro_batch_size"),
        (RuntimeError("CUDA error: an illegal memory access"), RuntimeError, "illegal memory access"),
    ],
)
def test_only_a_lost_connection_is_blamed_on_another_rank(error, kind, message, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(dist, "all_reduce", fail)
    with pytest.raises(kind, match=message) as raised, explaining_memory_errors():
        World(torch.device("cpu"), 0, 2).sum_(torch.ones(1))
    assert raised.type is kind


def test_a_cpu_that_is_out_of_memory_gets_the_same_advice():
    with pytest.raises(PiccaError, match=r"Lower trainer\.micro_batch_size"), explaining_memory_errors():
        torch.empty(2**60, dtype=torch.uint8)
