"""A user's images as rows, so that they take the same path as a test split."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image, ImageOps

from picca.data.images import as_viewed, decode_image
from picca.data.pack import Pack
from picca.data.prepare.sources.walking import Walk, is_image
from picca.data.split import Split
from picca.errors import PiccaError

ImageSource = str | PathLike[str] | Image.Image


class _Rows(Split):
    """Its pack is a list of images. It has no labels, and no bytes for the feature cache to key on."""

    def image(self, position: int) -> Image.Image:
        source = cast(Sequence[ImageSource], self.pack)[self.rows[position]]
        if isinstance(source, Image.Image):
            return as_viewed(ImageOps.exif_transpose(source))
        try:
            return decode_image(Path(source).expanduser().read_bytes(), str(source), advice="")
        except OSError as error:
            raise PiccaError(f"Cannot read the image {source}: {error.strerror}.") from error


def as_rows(images: ImageSource | Iterable[ImageSource]) -> Split:
    listed = [images] if isinstance(images, str | PathLike | Image.Image) else list(images)
    return _Rows(cast(Pack, listed), np.arange(len(listed)))


def find_images(paths: Iterable[Path]) -> list[Path]:
    """Files as given. A folder gives its images at any depth, by name, without clutter."""
    found = []
    for path in paths:
        if not path.exists():
            raise PiccaError(f"{path} does not exist.")
        inside = list(filter(is_image, Walk(path).files())) if path.is_dir() else []
        if path.is_dir() and not inside:
            raise PiccaError(f"There is no image in {path}.")
        found += inside or [path]
    return found
