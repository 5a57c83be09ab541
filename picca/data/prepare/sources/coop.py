"""The folders and split files of CoOp (Zhou et al., IJCV 2022), which X-TAIL uses."""

from pathlib import Path

from picca.data.prepare.sources.base import Contents, Item, Place, Source, read_json
from picca.data.schema import SPLITS
from picca.errors import PiccaError


class CoOp(Source):
    kind, origin = "coop", "CoOp's folder"

    def __init__(self, title: str, images: str, *folders: str) -> None:
        self.marker, self.folders, self._images = f"split_zhou_{title}.json", folders, images

    def read(self, place: Place) -> Contents:
        file = place.path / self.marker
        lists = read_json(file, dict[str, list[tuple[str, int, str]]])
        if missing := [split for split in SPLITS if split not in lists]:
            raise PiccaError(f"{file} has no `{missing[0]}` list. Copy it again.")
        numbered = sorted({(label, name) for split in SPLITS for _, label, name in lists[split]})
        if [label for label, _ in numbered] != list(range(len(numbered))):
            raise PiccaError(f"The labels in {file} do not count from 0 with one name each. Copy it again.")
        images = place.images or place.path / self._images
        items = [
            Item(split, path, images / path, {"label": label})
            for split in SPLITS
            for path, label, _ in lists[split]
        ]
        return Contents(items, f"CoOp's {self.marker}", True, [name for _, name in numbered], len(items))


class CoOpAircraft(Source):
    """CoOp keeps FGVC-Aircraft's own text lists, so this split is MTIL's too."""

    kind, origin, marker = "coop", "CoOp's folder", "images_variant_test.txt"
    folders = ("fgvc_aircraft", "aircraft")

    def read(self, place: Place) -> Contents:
        classes, items = _lines(place.path / "variants.txt"), []
        images = place.image_folder("images")
        for split in SPLITS:
            file = place.path / f"images_variant_{split}.txt"
            for line in _lines(file):
                number, _, name = line.partition(" ")
                if name not in classes:
                    raise PiccaError(f"{line!r}, in {file}, names no class of variants.txt. Copy both again.")
                items.append(
                    Item(split, f"{number}.jpg", images / f"{number}.jpg", {"label": classes.index(name)})
                )
        return Contents(items, "as published", True, classes, len(items))


def _lines(file: Path) -> list[str]:
    return [line.strip() for line in file.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
