"""Rebuild the JSON files in picca/data/protocol from the clip_benchmark package.

pip download --no-deps clip_benchmark==1.6.2
python scripts/make_protocol_data.py clip_benchmark-1.6.2-py2.py3-none-any.whl
"""

import ast
import json
import re
import sys
import zipfile
from pathlib import Path

from picca.data.protocol import FOLDER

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

# Caltech101's folders, by the protocol's name, where the two differ in more than case and underscores.
CALTECH_FOLDERS = {
    "off-center face": "Faces",
    "centered face": "Faces_easy",
    "leopard": "Leopards",
    "motorbike": "Motorbikes",
    "airplane": "airplanes",
    "side of a car": "car_side",
    "body of a cougar cat": "cougar_body",
    "face of a cougar cat": "cougar_face",
    "head of a crocodile": "crocodile_head",
    "head of a flamingo": "flamingo_head",
    "snoopy (cartoon beagle)": "snoopy",
    "yin and yang symbol": "yin_yang",
}
EUROSAT_FOLDERS = (
    *("AnnualCrop", "Forest", "HerbaceousVegetation", "Highway", "Industrial", "Pasture", "PermanentCrop"),
    *("Residential", "River", "SeaLake"),
)
MTIL_FLOWERS = {
    "globe flower": "globe-flower",
    "pink and yellow dahlia": "pink-yellow dahlia",
    "air plant": "ball moss",
}
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def templates(package: zipfile.ZipFile) -> dict[str, list[str]]:
    theirs = json.loads(package.read("clip_benchmark/datasets/en_zeroshot_classification_templates.json"))
    found = {ours: [text.replace("{c}", "{}") for text in theirs[name]] for ours, name in THEIR_NAMES.items()}
    # The two places where MTIL's code departs from CLIP's lists.
    found["food101"] = ["a photo of a {}, a type of food."]
    found["stanford_cars"].insert(0, "a photo of a {}, a type of car.")
    return found


def class_names(package: zipfile.ZipFile) -> dict[str, dict[str, str]]:
    names = json.loads(package.read("clip_benchmark/datasets/en_classnames.json"))
    builder = package.read("clip_benchmark/datasets/builder.py").decode()
    (wordnet_ids,) = map(ast.literal_eval, re.findall(r"^all_imagenet_wordnet_ids = (.*)", builder, re.M))
    caltech = [" ".join(name.split()) for name in names["caltech101"] if name != "background"]
    return {
        "caltech101": {CALTECH_FOLDERS.get(name, name.replace(" ", "_")): name for name in caltech},
        "eurosat": dict(zip(EUROSAT_FOLDERS, names["eurosat"], strict=True)),
        "flowers102": {name: MTIL_FLOWERS.get(name, name) for name in names["flowers"]},
        "imagenet": dict(zip(wordnet_ids, names["imagenet1k"], strict=True)),
        "mnist": {str(digit): f"{digit} - {word}" for digit, word in enumerate(DIGITS)},
    }


def main(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as package:
        licence = next(name for name in package.namelist() if name.endswith("LICENSE"))
        (FOLDER / "LICENSE.clip_benchmark").write_bytes(package.read(licence))
        for name, content in {"templates": templates(package), "class_names": class_names(package)}.items():
            (FOLDER / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
