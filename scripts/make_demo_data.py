"""Rebuild the demo's data sets in picca/data/demo, whose README credits their authors.

apt-get install dataset-fashion-mnist librsvg2-bin
npm pack openmoji@17.0.0 && tar xzf openmoji-17.0.0.tgz
python scripts/make_demo_data.py package
"""

import gzip
import io
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import datasets
import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from picca.data.datasets import BUNDLED
from picca.data.prepare.preparation import CARD

Sample = tuple[Image.Image, int]

FASHION = Path("/usr/share/datasets/fashion-mnist")
GARMENTS = [
    "t-shirt",
    "pair of trousers",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
]
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
EMOJI_THEMES = {
    "face": ("face-",),
    "hand": ("hand",),
    "worker": ("person-role",),
    "athlete": ("person-sport", "person-activity"),
    "flag": ("country-flag",),
    "vehicle": ("transport-ground", "transport-air", "transport-water"),
    "building": ("place-building", "place-religious"),
    "clock": ("time",),
    "letter or number": ("alphanum", "keycap"),
    "meal": ("food-prepared", "food-asian", "food-sweet"),
}
THINGS = {
    "mammal": ("animal-mammal",),
    "bird": ("animal-bird",),
    "insect": ("animal-bug",),
    "fruit": ("food-fruit",),
    "drink": ("drink",),
    "piece of clothing": ("clothing",),
    "musical instrument": ("musical-instrument",),
    "tool": ("tool",),
    "book": ("book-paper",),
    "computer": ("computer",),
}


def main(openmoji: Path) -> None:
    train, test = per_class(fashion("train"), 0, 50), per_class(fashion("t10k"), 0, 30)
    write("demo_fashion", GARMENTS, "a photo of a {}.", train=train, test=test)

    digits = load_digits()
    pictures = [Image.fromarray((255 - pixels * 255 / 16).astype(np.uint8)) for pixels in digits.images]
    samples = shuffled(list(zip(pictures, digits.target.tolist(), strict=True)))
    train, test = per_class(samples, 30, 80), per_class(samples, 0, 30)
    write("demo_digits", DIGITS, "a handwritten digit {}.", train=train, test=test)

    samples = shuffled(emoji(openmoji, EMOJI_THEMES, 64))
    train, test = per_class(samples, 12, 60), per_class(samples, 0, 12)
    # Some emojis of a person and of a man or a woman are the same drawing.
    trained = {png(image)["bytes"] for image, _ in train}
    test = [(image, label) for image, label in test if png(image)["bytes"] not in trained]
    write("demo_emoji", list(EMOJI_THEMES), "an emoji of a {}.", train=train, test=test)

    test = per_class(shuffled(emoji(openmoji, THINGS, 128)), 0, 30)
    write("demo_things", list(THINGS), "a drawing of a {}.", test=test)


def emoji(openmoji: Path, classes: Mapping[str, tuple[str, ...]], size: int) -> list[Sample]:
    entries = json.loads((openmoji / "data/openmoji.json").read_bytes())
    distinct = [
        entry for entry in entries if not entry["skintone"] and "facing right" not in entry["annotation"]
    ]
    return [
        (draw(openmoji, entry, size), label)
        for label, subgroups in enumerate(classes.values())
        for entry in distinct
        if entry["subgroups"].startswith(subgroups)
    ]


def fashion(split: str) -> list[Sample]:
    pixels = np.frombuffer(
        gzip.decompress((FASHION / f"{split}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16
    )
    labels = gzip.decompress((FASHION / f"{split}-labels-idx1-ubyte.gz").read_bytes())[8:]
    return [
        (Image.fromarray(255 - image), label)
        for image, label in zip(pixels.reshape(-1, 28, 28), labels, strict=True)
    ]


def draw(openmoji: Path, entry: dict[str, str], size: int) -> Image.Image:
    svg = openmoji / "color/svg" / f"{entry['hexcode']}.svg"
    drawn = subprocess.check_output(["rsvg-convert", "-w", str(size), "-h", str(size), "-b", "white", svg])
    return Image.open(io.BytesIO(drawn)).convert("RGB").quantize(64)


def shuffled(samples: list[Sample]) -> list[Sample]:
    return [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]


def per_class(samples: list[Sample], start: int, stop: int) -> list[Sample]:
    labels = sorted({label for _, label in samples})
    return [sample for label in labels for sample in [s for s in samples if s[1] == label][start:stop]]


def png(image: Image.Image) -> dict[str, bytes | None]:
    file = io.BytesIO()
    image.save(file, "PNG", optimize=True)
    return {"bytes": file.getvalue(), "path": None}


def write(name: str, classes: Sequence[str], template: str, **splits: list[Sample]) -> None:
    folder = BUNDLED / name
    folder.mkdir(parents=True, exist_ok=True)
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=list(classes)))
    for split, samples in splits.items():
        images, labels = zip(*samples, strict=True)
        table = datasets.Dataset.from_dict(
            {"image": [png(image) for image in images], "label": list(labels)}, features
        )
        table.to_parquet(folder / f"{split}.parquet")
    (folder / CARD).write_text(
        json.dumps({"format_version": 1, "templates": [template]}) + "\n", encoding="utf-8"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
