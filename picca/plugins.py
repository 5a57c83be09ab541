"""Importing the user's own methods and protocols, which a config names."""

import importlib
import importlib.util
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from picca.errors import PiccaError, first_line

Base = TypeVar("Base")


def folders_around(config_dir: Path) -> list[Path]:
    return [config_dir / "method", config_dir / "track", config_dir, config_dir.absolute().parent]


def find_modules(config: Mapping[str, Any], first: Iterable[Path] = ()) -> list[str]:
    """Make the config's own modules importable, and return their folders.

    Each is sought in `first`, then where the config says that it was, and then in the working directory.
    """
    targets = config["method"].get("_target_", ""), config["track"].get("protocol") or ""
    candidates, found = [*first, *map(Path, config.get("module_dirs", ())), Path.cwd()], set()
    for top in {target.partition(".")[0] for target in targets if "." in target} - {"picca"}:
        holding = (it for it in candidates if (it / f"{top}.py").is_file() or any((it / top).glob("*.py")))
        if folder := next(holding, None):
            _make_importable(top, folder.resolve())
            found.add(str(folder.resolve()))
    return sorted(found)


def _make_importable(top: str, folder: Path) -> None:
    """The folder goes last on the path, so that no file of the user's hides an installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()
    origin = getattr(importlib.util.find_spec(top), "origin", None)  # None for a folder without __init__.py
    if origin and not Path(origin).resolve().is_relative_to(folder):
        raise PiccaError(
            f"The module {top} in {folder} is hidden by another of that name, {origin}. "
            "Rename one of them, or open runs of different folders with separate commands."
        )


def import_class(target: str, base: type[Base], key: str) -> type[Base]:
    module, _, name = target.rpartition(".")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        absent = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        advice = " Put it beside its config and pass --config-dir, or put it on PYTHONPATH." if absent else ""
        raise PiccaError(f"Cannot import {key}={target}: {first_line(error)}.{advice}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise PiccaError(f"{key}={target} must be a subclass of {base.__module__}.{base.__name__}.")
    return found
