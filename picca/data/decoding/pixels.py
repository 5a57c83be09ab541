"""Turning decoded pixels of any mode and depth into 8-bit RGB."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

STRIP_PIXELS = 2**21  # large images are converted in strips, so that no step copies the whole of one
OVERSHOOT = 0.1  # resampling leaves floats a little outside their range
SCALE_ADVICE = "Scale it to 0-255 and save it with 8 bits"


def to_rgb(image: Image.Image, reduction: int = 1) -> Image.Image:
    """The image in 8-bit RGB, on white where it is transparent, with each side divided by `reduction`."""
    if image.mode == "RGB" and not image.has_transparency_data:
        return image.reduce(reduction) if reduction > 1 else image
    white = _white_level(image) if image.mode.startswith(("I", "F")) else None
    result = Image.new("RGB", (math.ceil(image.width / reduction), math.ceil(image.height / reduction)))
    for top, strip in _strips(image, reduction):
        if white:  # convert() would clip these modes at 255, and not rescale them
            levels = (np.nan_to_num(np.asarray(strip), nan=0) / white).clip(0, 1)
            strip = Image.fromarray((levels * 255).round().astype(np.uint8))
        if strip.has_transparency_data:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
        result.paste(strip.convert("RGB").reduce(reduction), (0, top // reduction))
    return result


def _white_level(image: Image.Image) -> int:
    """The value that stands for white in a deep grey image. Files seldom say, so the values decide."""
    is_float = image.mode == "F"
    lowest, highest, widened = math.inf, -math.inf, not is_float
    for _, strip in _strips(image):
        values = np.asarray(strip)
        if (values := values[np.isfinite(values)]).size:
            lowest, highest = min(lowest, values.min().item()), max(highest, values.max().item())
            widened = widened and not (values % 257).any()  # 8 bits become 16 when multiplied by 257
    if lowest > highest:
        raise ValueError("none of its pixels is a finite number")
    whites = (1, 255, 4095, 65535) if is_float else (65535,) if widened else (255, 4095, 65535)
    slack = OVERSHOOT if is_float else 0
    white = next((white for white in whites if highest <= white * (1 + slack)), None)
    # Floats that only reach 5, or 0.001, are in some other unit, and would come out black.
    is_black = is_float and white and 0 < highest < white / (16 if white == 255 else 255)
    if white is None or lowest < -white * slack or is_black:
        raise ValueError(
            f"its values run from {lowest:g} to {highest:g}, which is no usual range. {SCALE_ADVICE}"
        )
    return white


def _strips(image: Image.Image, multiple: int = 1) -> Iterator[tuple[int, Image.Image]]:
    """Each strip's top row and pixels. All but the last have a height that `multiple` divides."""
    rows = math.ceil(STRIP_PIXELS / image.width / multiple) * multiple
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height)))
