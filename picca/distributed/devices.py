"""Choosing a process's device, and saying what to install if torch cannot use it."""

import logging
import os
import re
import warnings
from importlib import metadata

import torch

from picca.errors import PiccaError, first_line

log = logging.getLogger(__name__)

# torch's build for drivers before 580 and for GPUs before Turing. It has no kernels past Hopper.
OLDER_BUILD = "https://download.pytorch.org/whl/cu126"


def choose_device(accelerator: str, local_rank: int = 0) -> torch.device:
    gpus = torch.cuda.device_count()
    if accelerator == "auto" and not gpus and os.environ.get("SLURM_GPUS_ON_NODE"):
        log.warning("This job has GPUs, but torch %s sees none, and uses the CPU.", torch.__version__)
    if accelerator == "cpu" or (accelerator == "auto" and not gpus):
        return torch.device("cpu")
    if not gpus:
        raise PiccaError("trainer.accelerator=cuda, but torch sees no GPU. Check the driver, or use cpu.")
    device = torch.device("cuda", local_rank % gpus)  # Slurm may show each task only its own GPU
    with warnings.catch_warnings(action="ignore"):  # torch warns of the same faults, without a fix
        _require_usable(device)
    torch.cuda.set_device(device)
    return device


def use_deterministic_kernels(wanted: bool) -> None:
    if wanted:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    if wanted != torch.are_deterministic_algorithms_enabled():  # the call imports torch's compiler
        torch.use_deterministic_algorithms(wanted)


def _require_usable(device: torch.device) -> None:
    """`device_count` asks the driver alone, and so counts GPUs that this build cannot run on."""
    build = f"torch {torch.__version__}, built for CUDA {torch.version.cuda},"
    try:
        major, minor = torch.cuda.get_device_capability(device)
    except RuntimeError as error:
        if "driver" not in str(error).lower():
            raise PiccaError(f"Cannot open {device}: {first_line(error)}") from error
        raise PiccaError(
            f"{build} does not work with this machine's NVIDIA driver. CUDA 13 needs version 580, and "
            f"CUDA 12 needs 525. Update the driver or, for an H100 or an older GPU, {_install(OLDER_BUILD)}"
        ) from error
    built = [int(it) for it in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    too_old = bool(built) and 10 * major + minor < min(built)
    if too_old or (built and major > max(built) // 10 and "compute_" not in torch.cuda.get_arch_list()[-1]):
        raise PiccaError(
            f"{build} has no kernels for the {torch.cuda.get_device_name(device)}. "
            f"To use it, {_install(OLDER_BUILD if too_old else None)}"
        )


def _install(index: str | None) -> str:
    pins = (f"{name}=={metadata.version(name).partition('+')[0]}" for name in ("torch", "torchvision"))
    command = f"pip install --force-reinstall {' '.join(pins)}" + (f" --index-url {index}" if index else "")
    return f"run `{command}`. Or set trainer.accelerator=cpu."
