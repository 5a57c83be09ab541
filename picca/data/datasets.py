"""Finding and opening prepared data sets."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from picca.data.pack import open_pack
from picca.data.schema import SPLITS, Schema, split_files
from picca.data.split import Split
from picca.errors import PiccaError, did_you_mean
from picca.settings import Settings

BUNDLED = Path(__file__).parent / "demo"
CARD = "dataset.json"


class DataSettings(Settings):
    root: Path = Path("data")
    download: bool = True
    skip_bad_images: bool = False


@dataclass(frozen=True)
class Dataset:
    name: str
    folder: Path
    schema: Schema
    splits: dict[str, Split]
    card: dict[str, Any]  # dataset.json, if the folder has one: source, split, templates


def find_folder(name: str, root: Path, track: str) -> Path | None:
    """A track's own copy wins, since X-TAIL and MTIL split the same data sets differently."""
    root = root.expanduser()
    return next(
        (base / name for base in (root / track, root, BUNDLED) if any((base / name).glob("*.parquet"))), None
    )


def open_datasets(
    needs: Mapping[str, Sequence[str]], settings: DataSettings, track: str
) -> dict[str, Dataset]:
    """Open each named data set's splits, or fail with one list of everything that is missing or broken."""
    datasets, problems = {}, []
    for name, splits in needs.items():
        try:
            datasets[name] = open_dataset(name, splits, settings, track)
        except PiccaError as error:
            problems.append(f"  {name}: {error}")
    if problems:
        raise PiccaError("\n".join([f"The data is not ready (data.root={settings.root}):", *problems]))
    return datasets


def open_dataset(name: str, required: Sequence[str], settings: DataSettings, track: str) -> Dataset:
    folder = find_folder(name, settings.root, track)
    if folder is None:
        present = (path.name for path in settings.root.expanduser().glob("*/"))
        raise PiccaError(
            f"missing from {settings.root / name}.{did_you_mean(name, present)} "
            f"Run `picca data prepare {name}`, or set data.root to where it is."
        )
    files = {
        split: split_files(folder, split) for split in SPLITS if "train" in required or split in required
    }
    if missing := [f"{split}.parquet" for split in required if not files[split]]:
        raise PiccaError(f"{folder} lacks {' and '.join(missing)}.")
    packs = {split: open_pack(shards, settings.skip_bad_images) for split, shards in files.items() if shards}
    schema, *others = {pack.schema for pack in packs.values()}
    if others:
        raise PiccaError(f"the splits in {folder} differ in columns or class names. Prepare it again.")
    return Dataset(
        name, folder, schema, {split: Split.whole(pack) for split, pack in packs.items()}, _card(folder)
    )


def _card(folder: Path) -> dict[str, Any]:
    if not (folder / CARD).exists():
        return {}
    try:
        return dict(json.loads((folder / CARD).read_bytes()))
    except (ValueError, TypeError) as error:
        raise PiccaError(f"{folder / CARD} is not a JSON object ({error}).") from error
