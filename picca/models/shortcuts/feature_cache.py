"""A disk cache of the output of a ViT's frozen lower blocks for each image and view, shared by all runs."""

import hashlib
from collections.abc import Callable
from importlib import metadata
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from picca.data.crops import Crops, Views
from picca.disk_cache import FEATURES, DiskCache

LAYOUT = 3  # part of every key: raise it when decoding, cropping or the frozen pass changes
LIBRARIES = ("torch", "torchvision", "pillow", "open_clip_torch")
# A matrix product's rounding depends on its shape. With a fixed chunk size, an image's features do not depend
# on which other images missed the cache, so a warm run equals a cold one bit for bit.
CHUNK = {"cpu": 16, "cuda": 128}


class Lookup(NamedTuple):
    """A batch's cached features, and the pixels of its misses. Loader workers build it without a model."""

    features: Tensor  # [N, ...], unset in the missing rows
    missing: dict[int, str]  # their keys, by row
    pixels: Tensor  # of the missing rows


Images = Tensor | Lookup  # uint8 pixels, or a lookup


class FeatureCache:
    def __init__(self, label: str, identity: str, example: Tensor, cap_gb: float) -> None:
        """`identity` identifies the frozen layers and preprocessing. `example` is one image's features."""
        self._disk = DiskCache(FEATURES, cap_gb)
        self._shape, self._dtype, self._chunk = example.shape, example.dtype, CHUNK[example.device.type]
        arithmetic = (
            torch.cuda.get_device_name(example.device)
            if example.is_cuda
            else torch.backends.cpu.get_cpu_capability()
        )
        versions = [metadata.version(library) for library in LIBRARIES]
        self._group = f"{label}-{_sha256(repr([LAYOUT, identity, arithmetic, versions]))[:16]}"

    def look_up(self, views: Views) -> Lookup:
        features, missing = torch.empty(len(views.rows), *self._shape, dtype=self._dtype), {}
        for position, row in enumerate(_as_bytes(features)):
            name = _sha256(views.name(position))
            key = f"{self._group}/{name[:2]}/{name[2:]}"
            if (content := self._disk.get(key)) is None:
                missing[position] = key
            else:
                row[:] = content
        return Lookup(features, missing, views.pixels(missing))

    def complete(self, lookup: Lookup, freeze: Callable[[Tensor], Tensor]) -> Tensor:
        """The features of the whole batch. `freeze` computes the missing rows, which are then stored."""
        positions = list(lookup.missing)
        for start in range(0, len(positions), self._chunk):
            chunk = positions[start : start + self._chunk]
            padded = lookup.pixels[start + torch.arange(self._chunk).clamp(max=len(chunk) - 1)]
            lookup.features[chunk] = computed = freeze(padded)[: len(chunk)].cpu()
            rows = zip(chunk, _as_bytes(computed), strict=True)
            self._disk.put({lookup.missing[position]: row.tobytes() for position, row in rows})
        return lookup.features


def load_images(cache: FeatureCache | None, crops: Crops) -> Images:
    """A batch's pixels or cache lookup. Only images that are not in the cache are decoded."""
    return cache.look_up(crops) if cache and isinstance(crops, Views) else crops.pixels()


def _as_bytes(rows: Tensor) -> NDArray[np.uint8]:
    return rows.flatten(1).contiguous().view(torch.uint8).numpy()


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
