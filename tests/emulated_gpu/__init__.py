"""An emulated CUDA device, so that the code for GPUs and NCCL is tested on machines without them.

Its tensors are plain tensors whose device really is cuda:0, over host memory. So `is_cuda`, autocast's rules,
`Module.to` and autograd's device checks are torch's own. Each kernel runs on the CPU, unless `rules.py` says
that CUDA would refuse it. The device says nothing of speed, memory, streams, TF32 or cuSOLVER's rounding.

It needs a CUDA build of torch, such as PyPI's for Linux, and uses private functions of the version in
constraints.txt. It cannot be removed from a process, so tests reach it through `call`.
"""

from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

from picca.distributed import spawn
from tests.emulated_gpu import driver, rules

required = pytest.mark.skipif(
    torch.version.cuda is None or torch.cuda.is_available(),
    reason="the emulated GPU needs a CUDA build of torch, and no real GPU",
)
_run_rank = spawn._run_rank


def call(processes, function, *arguments, gpus=2):
    """Return `function(*arguments)` from a new process that has `gpus` emulated GPUs."""
    with ProcessPoolExecutor(1, processes, _plug_in, (gpus,)) as pool:
        return pool.submit(function, *arguments).result()


def _plug_in(gpus):
    driver.install(gpus)
    # A forked rank inherits the device, and does not import torch again.
    spawn.START_METHOD, spawn._run_rank = "fork", _run_emulated_rank


def _run_emulated_rank(*arguments):
    rules.initialise_cuda()  # as in a rank that was spawned. Its data workers are still refused
    torch.cuda.device_count = lambda: 1  # each rank has cuda:0, as when Slurm shows it only its own GPU
    _run_rank(*arguments)
