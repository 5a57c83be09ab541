"""The logic of `make gpu-check`, on a CPU."""

import pytest
import torch

from benchmarks import gpu_check
from benchmarks.speed.timing import Timing
from picca.methods.finetune import Finetune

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


def test_a_device_that_computes_otherwise_fails_and_the_rest_still_runs(processes, monkeypatch, capsys):
    steps = iter(range(100))
    monkeypatch.setattr(gpu_check, "resuming", lambda _: "left out")
    monkeypatch.setattr(Finetune, "losses", lambda _, step: {"off": step.scale * (next(steps) >= 9)})
    with pytest.raises(SystemExit, match=r"Failed: method=finetune$"):
        gpu_check.main([*ON_A_CPU, "--methods", "finetune", "--rounds", "0"])
    assert "ok      resuming" in capsys.readouterr().out


def test_without_a_gpu_it_says_so(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(SystemExit):
        gpu_check.main([])
    assert "sees no GPU" in capsys.readouterr().out
