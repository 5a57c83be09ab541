"""Downloading a data set's files."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from picca.data.prepare.sources.base import library_failures
from picca.errors import PiccaError
from picca.files import cache_dir

RETRY = "Try again, or bring the files yourself and pass --from."


def offline() -> bool:
    """Whether HF_HUB_OFFLINE is set. picca applies it to every source."""
    return os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")


def from_hub(repository: str, folder: Path, patterns: list[str] | None = None) -> Path:
    """`folder`, with the repository's files. They bypass HF_HOME, and an interrupted download goes on."""
    from huggingface_hub import snapshot_download

    if offline():
        raise PiccaError(
            f"Cannot download {repository} while HF_HUB_OFFLINE is set. Unset it, or pass --from."
        )
    with library_failures(f"download {repository}", RETRY):
        snapshot_download(repository, repo_type="dataset", local_dir=folder, allow_patterns=patterns)
    return folder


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
