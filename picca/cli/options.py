"""What the subcommands' parsers share."""

import argparse
import importlib
import os
from collections.abc import Callable
from pathlib import Path


def lazily(module: str) -> Callable[[argparse.Namespace], None]:
    """The `run` of that module of picca.cli, which is imported only when it is called."""
    return lambda options: importlib.import_module(f"picca.cli.{module}").run(options)


def path(text: str) -> Path:
    return Path(text).expanduser()


def add_root(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--root",
        type=path,
        default=os.environ.get("PICCA_DATA") or "data",
        help="where prepared data is kept (default: $PICCA_DATA, else ./data)",
    )
