"""Downloading a data set's files."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from picca.data.prepare.sources.base import Place, library_failures
from picca.errors import PiccaError
from picca.files import cache_dir

RETRY = "Try again, or bring the files yourself and pass --from."
# The commit that is downloaded of each repository. Of any other it is the latest, which the card records.
REVISIONS = {
    "ethz/food101": "83488de741c1bd1ce27aa6a2b33e19c7bdf92ca9",
    "tanganke/stanford_cars": "9abf6cf7d6dfa7b95152a0d6e791ea9435b47a40",
    "timm/oxford-iiit-pet": "089695c834a7deb60505b7cc506672db1c31a6aa",
    "uoft-cs/cifar10": "0b2714987fa478483af9968de7c934580d0bb9a2",
    "uoft-cs/cifar100": "aadb3af77e9048adbea6b47c21a81e47dd092ae5",
    "ylecun/mnist": "77f3279092a1c1579b2250db8eafed0ad422088c",
    "zh-plus/tiny-imagenet": "5a77092c28e51558c5586e9c5eb71a7e17a5e43f",
}


def offline() -> bool:
    """Whether HF_HUB_OFFLINE is set. picca applies it to every source."""
    return os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")


def from_hub(repository: str, place: Place, patterns: list[str] | None = None) -> Place:
    """The repository's files, inside `place.path`. They bypass HF_HOME, and a cut download goes on."""
    from huggingface_hub import dataset_info, snapshot_download

    if offline():
        raise PiccaError(
            f"Cannot download {repository} while HF_HUB_OFFLINE is set. Unset it, or pass --from."
        )
    with library_failures(f"download {repository}", RETRY):
        pinned = None if place.revision else REVISIONS.get(repository)
        commit = pinned or str(dataset_info(repository, revision=place.revision).sha)
        folder = place.path / commit  # A download that goes on must not mix two commits' files.
        snapshot_download(
            repository, repo_type="dataset", revision=commit, local_dir=folder, allow_patterns=patterns
        )
    return place._replace(path=folder, revision=commit)


def downloaded(name: str, download: Callable[[Path], object]) -> Path:
    """The folder that `download` fills. It appears atomically, as torchvision accepts partial archives."""
    folder = cache_dir() / "downloads" / name
    partial = folder.with_name(f"{name}.partial")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f"{name}.lock")):
        if not folder.exists():
            if offline():
                raise PiccaError(
                    f"Cannot download {name} while HF_HUB_OFFLINE is set. Unset it, or pass --from."
                )
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            with library_failures(f"download {name}", f"{RETRY} `--source hub` may have a copy."):
                download(partial)
            partial.rename(folder)
    return folder
