"""Continual learning for CLIP-like models."""

import pkgutil
import sys
from typing import Any

__version__ = "0.1.0"

if sys.platform == "win32":  # it lacks the signals and the file calls that picca relies on
    raise SystemExit(
        "picca runs on Linux and macOS. On Windows, run `wsl --install`, and use picca inside WSL."
    )


def load(model: Any, accelerator: str = "auto") -> Any:
    """A `picca.inference.predictor.Predictor` of a finished run, an export or a backbone.

    Args:
        model: Its folder, or a name such as `vit_b32`.
        accelerator: `auto`, `cpu` or `cuda`.
    """
    # By name, so that importing picca does not import torch.
    return pkgutil.resolve_name("picca.cli.opening:open_predictor")(model, accelerator)
