"""Finding a user's files, whatever system saved them."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePath

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff", ".ppm")
CLUTTER = {
    *("__macosx", "icon\r", "network trash folder", "temporary items"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("lost+found", "__pycache__"),
    *("@eadir", "@tmp", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "@__thumb", "~snapshot"),
}


def is_clutter(path: PurePath) -> bool:
    """Whether any part of a relative path is hidden, or is an operating system's or a NAS's own."""
    return any(
        part.lower() in CLUTTER or part.startswith((".", "~$")) or part.endswith(":Zone.Identifier")
        for part in path.parts
        if part != ".."
    )


def is_image(file: PurePath) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def shallow_files(folder: Path, pattern: str, depths: int = 3) -> list[Path]:
    found = (file for depth in range(depths) for file in folder.glob("*/" * depth + pattern))
    return sorted(file for file in found if not is_clutter(file.relative_to(folder)) and file.is_file())


class Walk:
    """The entries under `root`, by name and without clutter. No link leads to anything a second time."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.skipped_links: set[Path] = set()
        self._first_link = {_real(root): root}  # by target

    def entries(self, folder: Path) -> list[Path]:
        found = (entry for entry in sorted(folder.iterdir()) if not is_clutter(PurePath(entry.name)))
        return [entry for entry in found if not entry.is_symlink() or self._follows(entry)]

    def folders(self, folder: Path) -> list[Path]:
        return [entry for entry in self.entries(folder) if entry.is_dir()]

    def files(self, folder: Path | None = None) -> Iterator[Path]:
        for entry in self.entries(folder or self.root):
            yield from self.files(entry) if entry.is_dir() else [entry]

    def _follows(self, link: Path) -> bool:
        target = _real(link)
        loops = any(_real(folder).is_relative_to(target) for folder in (link.parent, self.root))
        read_elsewhere = any(
            parent in self._first_link and not is_clutter(target.relative_to(parent))
            for parent in target.parents
        )
        if loops or read_elsewhere or self._first_link.setdefault(target, link) != link:
            self.skipped_links.add(link)
        return link not in self.skipped_links


def find_file(folder: Path, name: str) -> Path | None:
    """`folder / name`, in either Unicode form: macOS stores é as e and an accent, and tables as one."""
    # os.path's functions, since Path's raise on a name that is too long.
    if not os.path.isfile(file := folder / name):  # noqa: PTH113
        file = folder
        for part in PurePath(name).parts:
            forms = (file / unicodedata.normalize(form, part) for form in ("NFC", "NFD"))
            file = next(filter(os.path.exists, forms), file / part)
    return file if os.path.isfile(file) else None  # noqa: PTH113


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a link to itself
