"""One process of a run: build the trainer, resume if there is a checkpoint, train, and report."""

import logging
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from picca.distributed.devices import use_deterministic_kernels
from picca.distributed.signals import StopRequest, on_stop_signals
from picca.distributed.world import World
from picca.errors import PiccaError
from picca.evaluation.embedder import ShardedEmbedder
from picca.evaluation.evaluator import Evaluator
from picca.methods.base import MethodContext
from picca.models.backbones import load_backbone
from picca.models.encoder import DualEncoder
from picca.models.shortcuts.memo import MEMO
from picca.models.shortcuts.stock import modified_modules
from picca.runs.disclosure import declared
from picca.runs.fingerprint import Fingerprint, listed, opened_data
from picca.runs.folder import RunFolder
from picca.runs.monitor import Monitor, monitor_run
from picca.runs.provenance import provenance, reset_peak_memory
from picca.runs.results import summarise
from picca.seeds import seeded
from picca.storage import save_state
from picca.tracks.task import Task
from picca.tracks.track import Track
from picca.training.allocator import keep_freed_memory
from picca.training.checkpoints import Checkpoints
from picca.training.continuation import open_earlier_run
from picca.training.experiment import Experiment
from picca.training.learner import Learner
from picca.training.preflight import open_track
from picca.training.schedule import task_steps
from picca.training.settings import TrainerSettings
from picca.training.trainer import Trainer

log = logging.getLogger(__name__)

CERTIFICATE_FORMAT_VERSION = 1


def run_experiment(experiment: Experiment, folder: RunFolder, world: World) -> dict[str, Any]:
    """Returns what it writes to results.json."""
    started, stop = time.perf_counter(), StopRequest(world)
    settings, options = experiment.settings, experiment.settings.trainer
    earlier = open_earlier_run(experiment.settings.continue_from, folder)
    track = open_track(experiment, earlier)
    checkpoints = Checkpoints(folder.checkpoints)
    saved = checkpoints.load_latest()
    began_in = saved["precision"] if saved else earlier and earlier.results["hardware"]["precision"]
    reset_peak_memory(world.device)
    if world.device.type == "cpu":
        keep_freed_memory()
    backbone = load_backbone(settings.backbone)
    weights = backbone.fingerprint()
    encoder = DualEncoder(backbone, settings.adapter, settings.seed)
    learner = build_learner(_with_precision(experiment, began_in), track, world, encoder)
    embedder = ShardedEmbedder(
        learner.encoder,
        world,
        options.eval_batch_size,
        data_workers(options, world),
        options.eval_cache_gb,
        stop,
    )
    fingerprint = replace(
        experiment.fingerprint(),
        data=opened_data(track.datasets),
        outside_data=learner.method.run.outside,
        weights=weights,
        signature=learner.encoder.signature,
    )
    if saved:
        fingerprint = _going_on(fingerprint, Fingerprint.of_checkpoint(saved), folder.path)
    elif earlier:
        earlier.check_data(track, fingerprint)
        fingerprint = _going_on(fingerprint, earlier.fingerprint(), earlier.path)
    precision = "bf16" if learner.encoder.bf16 else "fp32"
    earlier_seconds = saved["seconds"] if saved else 0.0

    def seconds() -> float:
        return earlier_seconds + time.perf_counter() - started

    def save(state: dict[str, Any], finished_tasks: int, step: int) -> None:
        checkpoints.save(
            state | {"fingerprint": fingerprint.state_dict(), "precision": precision, "seconds": seconds()},
            finished_tasks,
            step,
        )

    evaluator = Evaluator(track, learner.method, embedder, settings.drift)
    trainer = Trainer(
        track, learner, embedder, evaluator, options, settings.seed, world, Monitor(), save, earlier
    )
    if saved:
        trainer.load_state_dict(saved)

    with ExitStack() as stack:
        stack.enter_context(on_stop_signals(stop.set))
        if world.is_main:
            logged = max(trainer.position.global_step, earlier.total_steps if earlier else 0)
            monitor = monitor_run(folder, settings.logger, experiment.config(), logged, trainer.images_left())
            trainer.monitor = stack.enter_context(monitor)
            embedder.on_images = trainer.monitor.evaluated
        history = trainer.run()
        summary = earlier.summarise if earlier else summarise
        results = summary(history, track, experiment.config(), seconds(), learner.method.continual)
        earlier_outside = earlier.other_outside_data(fingerprint) if earlier else {}
        results |= {"weights": weights, "outside_data": {**earlier_outside, **fingerprint.outside_data}}
        results["code"] = [version._asdict() for version in fingerprint.code]
        results["modified_modules"] = modified_modules(learner.encoder.model)
        disclosure = declared(experiment.method, experiment.method_settings, track.protocol, settings.data)
        results["disclosure"] = disclosure | {"state_mb": list(map(history.state_mb.get, results["tasks"]))}
        results |= provenance(world.device, world.size, precision)
        if world.is_main:
            if (certificate := learner.method.certificate()) is not None:
                save_state(folder.certificate, certificate, CERTIFICATE_FORMAT_VERSION)
            folder.write_results(results)
            trainer.monitor.results(results)
    return results


def build_learner(
    experiment: Experiment, track: Track, world: World, encoder: DualEncoder | None = None
) -> Learner:
    settings = experiment.settings
    encoder = encoder or DualEncoder(load_backbone(settings.backbone), settings.adapter, settings.seed)
    use_deterministic_kernels(settings.trainer.deterministic)
    encoder.to(world.device).use_precision(settings.trainer.precision)
    MEMO.budget_gb = settings.trainer.memo_gb

    def steps_for(task: Task) -> int:
        return task_steps(task, settings.trainer)

    with seeded(settings.seed, "method"):
        run = MethodContext(
            encoder, track, settings.data, settings.seed, steps_for, settings.trainer.batch_size
        )
        learner = Learner(
            encoder, experiment.method(experiment.method_settings, run), settings.trainer, world
        )
    learner.modify_model()
    return learner


def data_workers(trainer: TrainerSettings, world: World) -> int:
    """The number of loader processes. On a CPU it is 0: the model needs the cores."""
    if trainer.workers != "auto":
        return trainer.workers
    return 0 if world.device.type == "cpu" else min(16, max(1, world.own_cores() - 1))


def _with_precision(experiment: Experiment, began_in: str | None) -> Experiment:
    """`auto` is resolved once, so that all of a run is trained in the precision that it records."""
    if began_in is None or experiment.settings.trainer.precision != "auto":
        return experiment
    trainer = experiment.settings.trainer.model_copy(update={"precision": began_in})
    return replace(experiment, settings=experiment.settings.model_copy(update={"trainer": trainer}))


def _going_on(now: Fingerprint, then: Fingerprint, run: Path) -> Fingerprint:
    """The fingerprint of a run that goes on from `then`. Only its code may have changed, and is recorded."""
    changes = now.changes_since(then)
    if refused := [change for change in changes if change.part != "code"]:
        raise PiccaError(f"Changed since {run} began: {listed(refused)}. Put them back, or start a new run.")
    if changes:
        log.warning("The code has changed since %s began. The results will record each version.", run)
    return replace(now, code=now.code_after(then))
