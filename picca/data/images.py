"""From an image file's bytes to the pixels that a model takes."""

import io
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from open_clip.transform import PreprocessCfg, image_transform_v2
from PIL import Image, ImageOps
from torch import Tensor
from torchvision import transforms

from picca.errors import PiccaError, first_line
from picca.seeds import seeded

MAX_ASPECT = 1000  # the shorter side is enlarged to the model's, and the longer with it
SKIP_ADVICE = " Replace it, or leave such images out with data.skip_bad_images=true. Either needs a new run."


class BadImageError(PiccaError):
    pass


def decode_image(content: bytes, name: str, advice: str = SKIP_ADVICE) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, and on white where it is transparent."""
    try:
        image: Image.Image = Image.open(io.BytesIO(content))
        if max(image.size) > MAX_ASPECT * min(image.size):
            raise ValueError(
                f"it is {image.width:,} x {image.height:,}, and the limit is {MAX_ASPECT:,} to 1"
            )
        image.load()  # a truncated file opens, and fails only here
    except Exception as error:  # Pillow's decoders raise anything from OSError to struct.error
        cause = "not an image file" if isinstance(error, Image.UnidentifiedImageError) else first_line(error)
        raise BadImageError(f"Cannot decode the image {name}: {cause}.{advice}") from error
    with suppress(Exception):  # broken EXIF. Pillow turns the image before it rewrites the tags
        ImageOps.exif_transpose(image, in_place=True)
    return as_viewed(image)


def as_viewed(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # convert() would clip these at 255, not rescale them
        white = 1.0 if image.mode == "F" else 65535
        image = Image.fromarray((np.asarray(image) / white * 255).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


@dataclass(frozen=True)
class ImageTransform:
    """Resizes and crops to the model's input."""

    preprocess: PreprocessCfg
    crop_scale: tuple[float, float] = (0.9, 1.0)
    views: int | None = None  # fixed crops of each training image; None: a fresh one every time
    flip: bool = False  # flips corrupt digits and spatial captions

    def centred(self, image: Image.Image) -> Image.Image:
        return self._test_transform(image)

    def augmented(self, image: Image.Image, *key: int | str) -> Image.Image:
        bicubic = transforms.InterpolationMode.BICUBIC
        crop = transforms.RandomResizedCrop(self.preprocess.size, self.crop_scale, interpolation=bicubic)
        with seeded(*key):
            return transforms.RandomHorizontalFlip()(crop(image)) if self.flip else crop(image)

    def stack(self, images: list[Image.Image]) -> Tensor:
        """uint8 [N, 3, H, W], channels last in memory. The model's device does the conversion to floats."""
        _, height, width = self.preprocess.input_size
        pixels = np.array([np.asarray(image) for image in images], np.uint8).reshape(-1, height, width, 3)
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)

    @cached_property
    def _test_transform(self) -> transforms.Compose:
        *geometry, _to_tensor, _normalise = image_transform_v2(self.preprocess, is_train=False).transforms
        return transforms.Compose(geometry)
