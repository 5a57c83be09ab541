"""A trained model as a folder that stock open_clip or transformers loads."""

import json
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from picca.errors import PiccaError, first_line
from picca.models import transformers_format
from picca.models.adapters import lora_update, merged
from picca.models.attention import SplitAttention
from picca.models.encoder import DualEncoder
from picca.models.shortcuts.stock import modified_modules


def export(
    encoder: DualEncoder,
    config: dict[str, Any],
    out: Path,
    caveat: str | None = None,
    library: str = "open_clip",
    write_more: Callable[[Path], object] = lambda folder: None,
) -> None:
    """Write the model to `out` atomically. `config` is open_clip's description of the backbone."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent) as workshop:
            (folder := Path(workshop, "model")).mkdir()
            if library == "transformers":
                transformers_format.save(stock_weights(encoder), config, encoder.preprocess, folder)
            else:
                _save_open_clip(encoder, config, folder)
            write_more(folder)
            if caveat:
                (folder / "NOT_CARRIED.txt").write_text(caveat + "\n", encoding="utf-8")
            for file in folder.rglob("*.safetensors"):  # safetensors ignores the umask
                file.chmod(folder.stat().st_mode & 0o666)
            folder.replace(out)
    except (OSError, safetensors.SafetensorError) as error:
        raise PiccaError(f"Cannot write {out}: {first_line(error)}.") from error


def stock_weights(encoder: DualEncoder) -> dict[str, Tensor]:
    """The state dict for stock open_clip: adapters merged, and q, k and v fused into one matrix again."""
    if changed := modified_modules(encoder.model):
        raise PiccaError(f"A method has changed {changed[0]}, which stock open_clip cannot hold.")
    with merged(encoder.model):
        weights = encoder.model.state_dict()
    for name, layer in encoder.model.named_modules():
        if isinstance(layer, SplitAttention):
            for kind in ("weight", "bias"):
                if f"{name}.q_proj.{kind}" in weights:
                    parts = [weights.pop(f"{name}.{side}_proj.{kind}") for side in "qkv"]
                    weights[f"{name}.in_proj_{kind}"] = torch.cat(parts)
    return weights


def _save_open_clip(encoder: DualEncoder, config: dict[str, Any], folder: Path) -> None:
    description = {"model_cfg": config, "preprocess_cfg": encoder.model.visual.preprocess_cfg}
    (folder / "open_clip_config.json").write_text(json.dumps(description, indent=2))
    _save(stock_weights(encoder), folder / "open_clip_model.safetensors")
    if hasattr(encoder.tokenizer, "save_pretrained"):
        encoder.tokenizer.save_pretrained(folder)
    _save_adapter(encoder, folder / "adapter")


def _save_adapter(encoder: DualEncoder, folder: Path) -> None:
    """Save one peft adapter. Updates that were merged during training are concatenated along its rank."""
    updates, weights, rank = [*encoder.absorbed, lora_update(encoder.model)], {}, 0
    for name in updates[-1]:
        ups, downs = zip(*(update[name] for update in updates), strict=True)
        weights[f"base_model.model.{name}.lora_B.weight"] = torch.cat(ups, 1)
        weights[f"base_model.model.{name}.lora_A.weight"] = torch.cat(downs)
        rank = sum(map(len, downs))
    if weights:
        targets = "|".join(map(re.escape, updates[-1]))
        peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=targets).save_pretrained(str(folder))
        _save(weights, folder / "adapter_model.safetensors")


def _save(weights: dict[str, Tensor], file: Path) -> None:
    safetensors.torch.save_file(
        {name: it.detach().contiguous().clone() for name, it in weights.items()}, file
    )
