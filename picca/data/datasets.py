"""Finding and opening prepared data sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from picca.data import catalog
from picca.data.pack import open_pack
from picca.data.preparation import Recipe, obstacle, prepare, read_card
from picca.data.schema import SPLITS, Schema, split_files
from picca.data.sources.downloads import offline
from picca.data.split import Split
from picca.errors import PiccaError, did_you_mean
from picca.settings import Settings

BUNDLED = Path(__file__).parent / "demo"


class DataSettings(Settings):
    root: Path = Path("data")
    download: bool = True
    skip_bad_images: bool = False
    reference_images: str = "imagenet_train"
    reference_texts: str = "conceptual_captions"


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
    """Open each named data set's splits, or fail with one list of everything that is missing or broken.

    Downloads start only when nothing else is wrong, so that nobody waits hours to be refused.
    """
    datasets, problems, downloads = {}, {}, {}
    for name, splits in needs.items():
        if recipe := _download_for(name, settings, track):
            downloads[name] = recipe
            continue
        try:
            datasets[name] = open_dataset(name, splits, settings, track)
        except PiccaError as error:
            problems[name] = str(error)
    if problems:
        problems |= dict.fromkeys(downloads, "missing, and downloads by itself once the rest is ready.")
        lines = (f"  {name}: {problem}" for name, problem in problems.items())
        raise PiccaError("\n".join([f"The data is not ready (data.root={settings.root}):", *lines]))
    for name, recipe in downloads.items():
        prepare(settings.root.expanduser() / name, recipe)
        datasets[name] = open_dataset(name, needs[name], settings, track)
    return {name: datasets[name] for name in needs}


def open_dataset(
    name: str, required: Sequence[str], settings: DataSettings, track: str, everything: bool = False
) -> Dataset:
    """A set that is only scored has just its test split opened, unless `everything` is asked for."""
    folder = find_folder(name, settings.root, track)
    if folder is None:
        key, root = catalog.key_for(name, track), settings.root.expanduser()
        similar = "" if key in catalog.RECORDS else did_you_mean(name, (it.name for it in root.glob("*/")))
        advice = obstacle(root / key) or f"{catalog.how_to_prepare(key)}, or set data.root to where it is."
        raise PiccaError(f"missing from {settings.root / key}.{similar} {advice}")
    wanted = SPLITS if everything or "train" in required else required
    files = {split: split_files(folder, split) for split in wanted}
    if missing := [f"{split}.parquet" for split in required if not files[split]]:
        raise PiccaError(f"{folder} lacks {' and '.join(missing)}.")
    packs = {split: open_pack(shards, settings.skip_bad_images) for split, shards in files.items() if shards}
    schema, *others = {pack.schema for pack in packs.values()}
    if others:
        raise PiccaError(f"the splits in {folder} differ in columns or class names. Prepare it again.")
    return Dataset(
        name, folder, schema, {split: Split.whole(pack) for split, pack in packs.items()}, read_card(folder)
    )


def _download_for(name: str, settings: DataSettings, track: str) -> Recipe | None:
    """How to get a missing data set without the user's help, if that is possible and allowed."""
    record = catalog.RECORDS.get(catalog.key_for(name, track))
    if record is None or record.download is None or not settings.download or offline():
        return None
    if find_folder(name, settings.root, track) or obstacle(settings.root.expanduser() / name):
        return None
    return Recipe(record, record.download)
