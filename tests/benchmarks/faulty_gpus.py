"""`make gpu-check` in a process that has emulated GPUs."""

import io
import re
from contextlib import redirect_stdout

import torch.distributed as dist

from benchmarks import gpu_check
from picca.distributed.world import World
from picca.methods.finetune import Finetune


def check(methods):
    """Return what it says of each check, and then its summary, if any fails."""
    with redirect_stdout(io.StringIO()) as output:
        try:
            gpu_check.main(["--rounds", "0", "--methods", *methods])
            summary = []
        except SystemExit as failure:
            summary = [str(failure)]
    return re.split(r"\n(?=ok  |FAILED  )", output.getvalue()) + summary


def check_with_faults():
    """Here, tensors reach NCCL in any layout, and fine-tuning has another loss on a GPU."""
    World.sum_ = lambda world, tensor: world.size > 1 and dist.all_reduce(tensor)
    Finetune.losses = lambda _, step: {"off": step.scale * step.image.is_cuda}
    gpu_check.resuming = lambda _: "left out"
    return check(["picca_plus", "finetune", "zero_shot"])
