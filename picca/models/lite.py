"""`lite`: a zero-shot model that trains on two CPU cores. It is not CLIP.

A ResNet-18's classifier rows say where each ImageNet class lies among its features. Regressing MiniLM's
embeddings of the class names onto those rows aligns the two towers without a single image.
"""

import json
import logging
import zlib
from functools import reduce
from pathlib import Path

import open_clip
import safetensors.torch
import timm
import torch
import transformers
from filelock import FileLock
from torch import Tensor
from torch.nn.functional import normalize

from picca.errors import PiccaError
from picca.files import cache_dir, make_folder, writable_cache, write_atomically
from picca.models.hub_failures import why_not_loaded

log = logging.getLogger(__name__)

TEMPLATES = ("a photo of a {}.", "{}", "a picture of a {}.", "an image showing a {}.")
RIDGE = 3.0
CHECKSUM = ".crc32"


def lite_folder() -> Path:
    """An open_clip model folder in the cache, built on first use."""
    if _is_whole(folder := cache_dir() / "lite-1"):
        return folder
    folder = writable_cache() / folder.name
    if any(folder.glob("[!.]*")) and not any((folder / mark).exists() for mark in (CHECKSUM, ".lock")):
        raise PiccaError(f"{folder} is in the way, and is not picca's. Move it, or set another PICCA_CACHE.")
    make_folder(folder)
    with FileLock(folder / ".lock"):
        if not _is_whole(folder):
            log.info("Building the lite backbone, once (a 140 MB download)")
            write_atomically(folder / "open_clip_model.safetensors", safetensors.torch.save(_build(folder)))
            write_atomically(folder / CHECKSUM, _checksum(folder))
    return folder


def _is_whole(folder: Path) -> bool:
    try:
        return (folder / CHECKSUM).read_bytes() == _checksum(folder)
    except OSError:
        return False


def _checksum(folder: Path) -> bytes:
    return b"%d" % reduce(
        lambda crc, file: zlib.crc32(file.read_bytes(), crc), sorted(folder.glob("[!.]*")), 0
    )


@torch.no_grad()
def _build(folder: Path) -> dict[str, Tensor]:
    config = open_clip.get_model_config("picca-lite")
    transformers.logging.set_verbosity_error()  # or it warns of MiniLM's unused pooler
    transformers.logging.disable_progress_bar()
    try:
        resnet = timm.create_model(config["vision_cfg"]["timm_model_name"], pretrained=True)
        model = open_clip.CustomTextCLIP(**config).eval()
        tokenizer = open_clip.get_tokenizer("picca-lite")
    except Exception as error:  # the hub client's errors share no base class
        raise PiccaError(
            f"Cannot load the lite backbone's two towers. {why_not_loaded(error)} "
            "backbone=debug needs no weights."
        ) from error

    trunk = {name: value for name, value in resnet.state_dict().items() if not name.startswith("fc.")}
    model.visual.trunk.load_state_dict(trunk)

    projection, model.text.proj = model.text.proj, torch.nn.Identity()
    prompts = [template.format(name) for template in TEMPLATES for name in open_clip.IMAGENET_CLASSNAMES]
    names = torch.cat([model.encode_text(part, normalize=True) for part in tokenizer(prompts, 20).split(250)])
    rows = normalize(resnet.fc.weight - resnet.fc.weight.mean(0)).repeat(len(TEMPLATES), 1)
    # open_clip's text projection has no bias to centre the names with. It needs none: the targets are
    # centred, so the regression itself removes the names' common direction.
    gram = names.mT @ names + RIDGE * torch.eye(names.shape[1])
    projection.weight.copy_(torch.linalg.solve(gram, names.mT @ rows).mT)
    model.text.proj = projection

    preprocess = {key: resnet.pretrained_cfg[key] for key in ("mean", "std")}
    description = json.dumps({"model_cfg": config, "preprocess_cfg": preprocess}, indent=2)
    write_atomically(folder / "open_clip_config.json", description.encode())
    tokenizer.save_pretrained(folder)
    return model.state_dict()
