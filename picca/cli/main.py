"""The `picca` command, for all that is not training.

Each subcommand is a module with `add_parser`, which sets `run`. They import torch only once they run.
"""

import argparse
from collections.abc import Sequence

from picca import __version__
from picca.cli import data
from picca.cli.console import configure_logging, plain_failures

COMMANDS = (data,)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("picca", description="picca's tools. To train, use picca-train.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        command.add_parser(commands)
    options = parser.parse_args(arguments)
    configure_logging()
    with plain_failures():
        options.run(options)
