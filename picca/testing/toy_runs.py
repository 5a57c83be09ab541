"""Silent, real runs of a tiny random backbone on made-up data."""

import io
import json
import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from picca.cli.composition import compose_config
from picca.cli.job import run_job
from picca.errors import PiccaError
from picca.methods.base import Method
from picca.runs.folder import RunFolder
from picca.testing import toy_data
from picca.training.config import build_experiment

TRACKS = {
    "mtil": ["track.tasks=[warm,cool,mild]"],
    "xtail": ["track.tasks=[warm,cool,mild]"],
    "cil": ["track.tasks=[warm,cool,mild]", "track.steps=1"],
    "vlcl": ["track.tasks=[photos,sketches,paintings]"],
    "mixed": ["track.tasks=[warm,photos,swaps]"],
}
OVERRIDES = (
    *("backbone=debug", "logger=none", "track.held_out=[unseen]", "adapter.dropout=0"),
    *("trainer.accelerator=cpu", "trainer.batch_size=8", "trainer.steps_per_task=3"),
    *("trainer.checkpoint_every=1", "trainer.weight_decay=0", "trainer.early_stopping=false"),
    *("trainer.lr_image=1e-2", "trainer.lr_text=1e-2"),
)


@dataclass
class ToyRuns:
    method: type[Method]
    folder: Path
    common: list[str]
    config_dir: Path | None

    def run(self, name: str, *more: str) -> RunFolder:
        overrides = list({it.partition("=")[0]: it for it in (*self.common, *more)}.values())
        run_job(compose_config(overrides, self.config_dir), self.folder / name, overrides)
        return RunFolder(self.folder / name)


@contextmanager
def toy_runs(
    method: str | type[Method],
    overrides: Sequence[str],
    config_dir: Path | None = None,
    track: str | None = None,
) -> Iterator[ToyRuns]:
    chosen = [f"method={method}"]
    if not isinstance(method, str):
        chosen = ["method=finetune", f"method._target_={method.__module__}.{method.__qualname__}"]
    track, method_class = _first_track([track] if track else list(TRACKS), [*chosen, *overrides], config_dir)
    with _workshop() as folder:
        toy_data.write_all(folder / "data")
        common = [*chosen, f"track={track}", *TRACKS[track], f"data.root='{folder / 'data'}'", *OVERRIDES]
        yield ToyRuns(method_class, folder, [*common, *method_class.checked_with, *overrides], config_dir)


def logged_steps(run: RunFolder) -> list[dict[str, Any]]:
    """Without their times."""
    rows = map(json.loads, run.steps.read_text(encoding="utf-8").splitlines())
    return [{key: value for key, value in row.items() if "seconds" not in key} for row in rows]


def _first_track(
    tracks: list[str], overrides: list[str], config_dir: Path | None
) -> tuple[str, type[Method]]:
    """The first of `tracks` that the method does not refuse, and its class."""
    refusals = []
    for track in tracks:
        try:
            return track, build_experiment(compose_config([f"track={track}", *overrides], config_dir)).method
        except PiccaError as error:
            refusals.append(error)
    raise refusals[0]


@contextmanager
def _workshop() -> Iterator[Path]:
    """A temporary folder, with nothing printed and nothing left in the user's cache."""
    logger = logging.getLogger("picca")
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, PICCA_CACHE=folder),
        mock.patch.multiple(logger, handlers=[], propagate=False),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        yield Path(folder)
