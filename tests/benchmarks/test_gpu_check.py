"""The logic of `make gpu-check`, on a CPU and on emulated GPUs."""

import pytest
import torch

from benchmarks import gpu_check
from benchmarks.speed.timing import Timing
from tests import emulated_gpu
from tests.benchmarks import faulty_gpus

ON_A_CPU = ["--accelerator", "cpu", "--backbone", "debug", "--batch", "8"]


def test_it_passes_and_halves_a_batch_that_does_not_fit(processes, monkeypatch, capsys):
    def in_this_process(sides, rounds, warm_up):
        ((name, side),) = sides.items()
        if name == "ordinary" and "trainer.batch_size=8" in side.args[0]:
            raise torch.OutOfMemoryError
        side()(0)()
        return {name: Timing([0.5], 1.0)}

    monkeypatch.setattr(gpu_check, "interleave", in_this_process)
    gpu_check.main([*ON_A_CPU, "--methods", "rail"])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["ok"] * 8
    assert "16 images a second" in lines[-2] and "8 images a second, 0.50 s a step of 4" in lines[-1]


@emulated_gpu.required
def test_it_runs_methods_on_all_the_gpus_that_it_finds(processes):
    lines = emulated_gpu.call(processes, faulty_gpus.check, ["picca_plus"], gpus=3)
    assert [line.split()[0] for line in lines] == ["ok"] * 5
    assert "3 x Emulated GPU" in lines[0] and "method=picca_plus: on 3 device(s)" in lines[3]


@emulated_gpu.required
def test_a_method_that_fails_or_computes_otherwise_on_gpus_is_named_and_the_rest_still_runs(processes):
    *_, crashed, wrong, right, _, summary = emulated_gpu.call(processes, faulty_gpus.check_with_faults)
    assert crashed.startswith("FAILED  method=picca_plus") and "needs contiguous CUDA tensors" in crashed
    assert wrong.startswith("FAILED  method=finetune: a step's loss is off")
    assert right.startswith("ok      method=zero_shot")
    assert summary == "Failed: method=picca_plus, method=finetune"


def test_without_a_gpu_it_says_so(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(SystemExit):
        gpu_check.main([])
    assert "sees no GPU" in capsys.readouterr().out
