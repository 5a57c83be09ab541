"""One process of a run: build the trainer, resume if there is a checkpoint, train, and report."""

import logging
import time
from contextlib import ExitStack
from typing import Any

from picca.distributed.devices import use_deterministic_kernels
from picca.distributed.signals import StopRequest, on_stop_signals
from picca.distributed.world import World
from picca.errors import PiccaError
from picca.evaluation.embedder import ShardedEmbedder
from picca.evaluation.evaluator import Evaluator
from picca.methods.base import MethodContext
from picca.models.backbones import load_backbone
from picca.models.encoder import DualEncoder, same_backbone
from picca.models.shortcuts.memo import MEMO
from picca.models.shortcuts.stock import modified_modules
from picca.runs.disclosure import declared
from picca.runs.folder import RunFolder
from picca.runs.monitor import Monitor, monitor_run
from picca.runs.provenance import provenance, reset_peak_memory
from picca.runs.results import described_data, summarise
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
    reset_peak_memory(world.device)
    backbone = load_backbone(settings.backbone)
    weights = backbone.fingerprint()
    learner = build_learner(experiment, track, world, DualEncoder(backbone, settings.adapter, settings.seed))
    embedder = ShardedEmbedder(
        learner.encoder,
        world,
        options.eval_batch_size,
        data_workers(options, world),
        options.eval_cache_gb,
        stop,
    )
    inputs: dict[str, Any] = {
        "data": track.fingerprints(),
        "templates": track.own_templates(),
        "backbone": learner.encoder.signature,
        "outside": learner.method.run.outside,
    }
    checkpoints = Checkpoints(folder.checkpoints)
    saved = checkpoints.load_latest()
    if earlier and not saved:
        inputs["code"] = experiment.code_versions(earlier.results.get("code", ()), earlier.path)
    else:
        inputs["code"] = experiment.code_versions(
            saved["inputs"].get("code", ()) if saved else (), folder.path
        )
    earlier_seconds = saved["seconds"] if saved else 0.0
    if earlier:
        earlier.check(track, learner.encoder.signature, saved["position"]["finished_tasks"] if saved else 0)

    def seconds() -> float:
        return earlier_seconds + time.perf_counter() - started

    def save(state: dict[str, Any], finished_tasks: int, step: int) -> None:
        checkpoints.save({**state, "inputs": inputs, "seconds": seconds()}, finished_tasks, step)

    evaluator = Evaluator(track, learner.method, embedder, settings.drift)
    trainer = Trainer(
        track, learner, embedder, evaluator, options, settings.seed, world, Monitor(), save, earlier
    )
    if saved:
        _check_same_inputs(saved["inputs"], inputs)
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
        results |= {"weights": weights, "outside_data": inputs["outside"]}
        results |= {"code": inputs["code"], "modified_modules": modified_modules(learner.encoder.model)}
        disclosure = declared(experiment.method, experiment.method_settings, track.protocol, settings.data)
        results["disclosure"] = disclosure | {"state_mb": list(map(history.state_mb.get, results["tasks"]))}
        results |= provenance(world.device, world.size, "bf16" if learner.encoder.bf16 else "fp32")
        if world.is_main:
            if (certificate := learner.method.certificate()) is not None:
                save_state(folder.certificate, certificate, CERTIFICATE_FORMAT_VERSION)
            folder.write_results(results)
            trainer.monitor.results(results)
    return results


def has_the_inputs_of(experiment: Experiment, results: dict[str, Any]) -> bool:
    """Whether its data, weights and code are now, by content, those that gave `results`."""
    settings, track = experiment.settings, open_track(experiment)
    weights = (backbone := load_backbone(settings.backbone)).fingerprint()
    encoder = DualEncoder(backbone, settings.adapter, settings.seed)
    outside = build_learner(experiment, track, World(encoder.device), encoder).method.run.outside
    now = {
        "data": described_data(track),
        "weights": weights,
        "outside_data": outside,
        "code": experiment.code_versions(),
    }
    return all(results.get(key) == value for key, value in now.items())


def build_learner(
    experiment: Experiment, track: Track, world: World, encoder: DualEncoder | None = None
) -> Learner:
    settings = experiment.settings
    encoder = encoder or DualEncoder(load_backbone(settings.backbone), settings.adapter, settings.seed)
    use_deterministic_kernels(settings.trainer.deterministic)
    encoder.to(world.device).use_precision(settings.trainer.precision)
    MEMO.budget_gb = settings.trainer.memo_gb
    if world.device.type == "cpu":
        keep_freed_memory()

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


def _check_same_inputs(saved: dict[str, Any], now: dict[str, Any]) -> None:
    changed = [name for name, fingerprints in now["data"].items() if saved["data"].get(name) != fingerprints]
    changed += [
        f"the templates of {name}"
        for name, templates in saved.get("templates", {}).items()
        if now["templates"][name] != templates
    ]
    changed += [name for name, it in saved.get("outside", {}).items() if now["outside"].get(name, it) != it]
    if not same_backbone(saved["backbone"], now["backbone"]):
        changed.append("the backbone's weights")
    if changed:
        raise PiccaError(
            f"Changed since this run began: {', '.join(changed)}. Put them back, or start a new run."
        )
