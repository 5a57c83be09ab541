"""`check_method`: real runs of a tiny random backbone on made-up data, on a CPU."""

import io
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from picca.cli.composition import compose_config
from picca.cli.job import run_job
from picca.cli.opening import open_scorer
from picca.distributed.world import World
from picca.errors import PiccaError
from picca.methods.base import Method
from picca.models.backbones import load_backbone
from picca.models.encoder import DualEncoder
from picca.runs.folder import RunFolder
from picca.testing import toy_data
from picca.training.checkpoints import Checkpoints
from picca.training.config import build_experiment
from picca.training.run import build_learner, open_track

TRACKS = {
    "mtil": ["track.tasks=[warm,cool,mild]"],
    "xtail": ["track.tasks=[warm,cool,mild]"],
    "cil": ["track.tasks=[warm,cool,mild]", "track.steps=1"],
    "vlcl": ["track.tasks=[photos,sketches,paintings]"],
    "mixed": ["track.tasks=[warm,photos,swaps]"],
}
OVERRIDES = (
    *(
        "backbone=debug",
        "logger=none",
        "track.held_out=[unseen]",
        "adapter.dropout=0",
        "trainer.accelerator=cpu",
    ),
    *(
        "trainer.batch_size=8",
        "trainer.steps_per_task=3",
        "trainer.checkpoint_every=1",
        "trainer.weight_decay=0",
    ),
    *("trainer.lr_image=1e-2", "trainer.lr_text=1e-2", "trainer.early_stopping=false"),
)
_STATE_ADVICE = "Keep all state in parameters and buffers, and make modules in modify_model or grow."


def check_method(
    method: str | type[Method],
    *overrides: str,
    config_dir: str | Path | None = None,
    track: str | None = None,
    idle: Sequence[str] = (),
    continues: bool = True,
    tolerance: float = 5e-3,
) -> None:
    """Raise AssertionError unless the method keeps the contract.

    Its parameters train. One process agrees with two, and with micro-batches. A resumed run is identical,
    and so is a continued one. `picca eval` gives the run's scores.

    Args:
        method: The name of its config, or its class, in a module that other processes can import.
        overrides: As for `picca-train`, after the method's `checked_with`. Turn off any dropout inside a
            tower: its masks depend on the devices.
        config_dir: The folder that holds `method/NAME.yaml`.
        track: mtil, xtail, cil, vlcl or mixed. By default, the first of these that the method takes.
        idle: Patterns of parameter names that a run of nine steps may leave untrained, as in "*.experts.*".
        continues: False if its earlier training depends on the tasks to come.
        tolerance: Relative, on each step's loss and gradient norm, between processes and micro-batches.
    """
    if track not in (*TRACKS, None):
        raise ValueError(f"track must be one of {', '.join(TRACKS)}.")
    chosen = [f"method={method}"]
    if not isinstance(method, str):
        chosen = ["method=finetune", f"method._target_={method.__module__}.{method.__qualname__}"]
    directory = Path(config_dir) if config_dir else None
    track, method_class = _first_track([track] if track else list(TRACKS), [*chosen, *overrides], directory)
    with _workshop() as folder:
        toy_data.write_all(folder / "data")
        common = [
            *chosen,
            f"track={track}",
            *TRACKS[track],
            f"data.root='{folder / 'data'}'",
            *OVERRIDES,
            *method_class.checked_with,
            *overrides,
        ]
        runs = _Runs(folder, common, directory)
        reference = runs.run("reference")
        _check_parameters_train(reference, [*method_class.may_idle, *idle])
        _check_resuming(runs, reference)
        _check_eval(reference)
        _check_same_losses(
            runs.run("micro", "trainer.micro_batch_size=3"), reference, "With micro-batches", tolerance
        )
        _check_same_losses(runs.run("two", "trainer.devices=2"), reference, "On two processes", tolerance)
        if continues and reference.read_results()["continual"]:
            tasks = reference.read_config()["track"]["tasks"]
            shorter = runs.run("shorter", f"track.tasks=[{','.join(tasks[:-1])}]")
            _check_identical(
                runs.run("continued", f"continue_from='{shorter.path}'"), reference, "A continued run"
            )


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


@dataclass
class _Runs:
    folder: Path
    common: list[str]
    config_dir: Path | None

    def run(self, name: str, *more: str) -> RunFolder:
        overrides = list({it.partition("=")[0]: it for it in (*self.common, *more)}.values())
        run_job(compose_config(overrides, self.config_dir), self.folder / name, overrides)
        return RunFolder(self.folder / name)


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


def _check_parameters_train(reference: RunFolder, idle: Sequence[str]) -> None:
    experiment = build_experiment(reference.read_config())
    if misspelt := experiment.method.misspelt_hooks():
        raise AssertionError(f"These look like hooks, and picca never calls them: {misspelt}.")
    settings, track = experiment.settings, open_track(experiment)
    encoder = DualEncoder(load_backbone(settings.backbone), settings.adapter, settings.seed)
    stock, moved = set(encoder.model.parameters()), set()
    learner = build_learner(experiment, track, World(torch.device("cpu")), encoder)
    trainable: dict[torch.nn.Parameter, str] = {}
    for finished in range(1, len(track.tasks) + 1):
        learner.grow_to(finished)
        parameters = learner.parameters()
        before = {parameter: parameter.detach().clone() for parameter in parameters.values()}
        learner.load_state_dict(Checkpoints(reference.checkpoints).load_task_end(finished))
        moved |= {parameter for parameter, value in before.items() if not torch.equal(parameter, value)}
        trainable |= {parameter: name for name, parameter in parameters.items()}
    own = trainable.keys() - stock
    still = sorted(
        trainable[it] for it in own - moved if not any(fnmatch(trainable[it], each) for each in idle)
    )
    if still:
        raise AssertionError(f"These parameters never changed: {', '.join(still)}. Does a loss reach them?")
    if learner.method.trains and not (moved or encoder.absorbed):
        raise AssertionError("Training changed nothing.")


def _check_resuming(runs: _Runs, reference: RunFolder) -> None:
    """From the end of the first task, and from inside the last."""
    names = [path.name for path in Checkpoints(reference.checkpoints).paths()]
    for last in ["task-01-end.safetensors", *[name for name in names if "-step-" in name][:1]]:
        copy = RunFolder(Path(shutil.copytree(reference.path, runs.folder / f"from-{last}")))
        copy.results.unlink()
        for name in names[names.index(last) + 1 :]:
            (copy.checkpoints / name).unlink()
        _check_identical(runs.run(copy.path.name), reference, f"A run resumed from {last}")


def _check_eval(reference: RunFolder) -> None:
    experiment = build_experiment(reference.read_config())
    track = open_track(experiment)
    scorer = open_scorer(str(reference.path), experiment.settings.trainer, track)
    scores = [scorer.test(task)["score"] for task in track.protocol.scored(track.tasks, len(track.tasks))]
    if scores != (own := reference.read_results()["matrix"][-1]):
        raise AssertionError(f"`picca eval` gives {scores}, and the run gave {own}. {_STATE_ADVICE}")


def _check_same_losses(run: RunFolder, reference: RunFolder, circumstance: str, tolerance: float) -> None:
    for ours, theirs in zip(_steps(run), _steps(reference), strict=True):
        for key in ("loss/total", "grad_norm"):
            if abs(ours[key] - theirs[key]) > tolerance * abs(theirs[key]):
                raise AssertionError(
                    f"{circumstance}, {key} at step {ours['step']} is {ours[key]:g}, not {theirs[key]:g}. "
                    "A module in a tower sees only part of the batch. See encoder.emit."
                )


def _check_identical(run: RunFolder, reference: RunFolder, subject: str) -> None:
    ours, theirs = (Checkpoints(each.checkpoints).load_latest() or {} for each in (run, reference))
    message = f"{subject} ends in another state. {_STATE_ADVICE}\n{{}}".format
    for part in ("weights", "absorbed", "method"):
        torch.testing.assert_close(ours[part], theirs[part], rtol=0, atol=0, msg=message)
    if run.read_results()["matrix"] != reference.read_results()["matrix"] or _steps(run) != _steps(reference):
        raise AssertionError(f"{subject} has other scores or losses. {_STATE_ADVICE}")


def _steps(run: RunFolder) -> list[dict[str, Any]]:
    rows = map(json.loads, run.steps.read_text(encoding="utf-8").splitlines())
    return [{key: value for key, value in row.items() if "seconds" not in key} for row in rows]
