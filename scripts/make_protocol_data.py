"""Rebuild picca/data/protocol/templates.json from the clip_benchmark package.

pip download --no-deps clip_benchmark==1.6.2
python scripts/make_protocol_data.py clip_benchmark-1.6.2-py2.py3-none-any.whl
"""

import json
import sys
import zipfile
from pathlib import Path

from picca.data.prompts import PROTOCOL

THEIR_NAMES = {
    "aircraft": "fgvc_aircraft",
    "caltech101": "caltech101",
    "cifar10": "cifar10",
    "cifar100": "cifar100",
    "dtd": "dtd",
    "eurosat": "eurosat",
    "flowers102": "flowers",
    "food101": "food101",
    "imagenet": "imagenet1k",
    "mnist": "mnist",
    "oxford_pets": "pets",
    "stanford_cars": "cars",
    "sun397": "sun397",
}


def main(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as package:
        theirs = json.loads(package.read("clip_benchmark/datasets/en_zeroshot_classification_templates.json"))
        licence = next(name for name in package.namelist() if name.endswith("LICENSE"))
        (PROTOCOL / "LICENSE.clip_benchmark").write_bytes(package.read(licence))
    templates = {
        ours: [text.replace("{c}", "{}") for text in theirs[name]] for ours, name in THEIR_NAMES.items()
    }
    # The two places where MTIL's code departs from CLIP's lists.
    templates["food101"] = ["a photo of a {}, a type of food."]
    templates["stanford_cars"].insert(0, "a photo of a {}, a type of car.")
    (PROTOCOL / "templates.json").write_text(json.dumps(templates, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
