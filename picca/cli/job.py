"""One Hydra job: settle its folder and config, start its processes, and print its table."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from picca.cli.composition import has_option, with_module_dirs
from picca.cli.console import configure_logging
from picca.config_keys import key_of
from picca.distributed.cluster import assigned_job, assigned_rank, idle_tasks
from picca.distributed.devices import choose_device
from picca.distributed.spawn import spawn
from picca.distributed.world import World
from picca.errors import PiccaError, Stopped
from picca.runs.folder import RunFolder
from picca.runs.resuming import check_same_experiment, continued_config, resumed_config
from picca.runs.table import closing_table
from picca.runs.twins import Twins, copy_run
from picca.training.config import build_experiment
from picca.training.continuation import hand_over
from picca.training.experiment import Experiment
from picca.training.run import has_the_inputs_of, run_experiment

log = logging.getLogger(__name__)


def run_job(
    config: dict[str, Any], output_dir: Path, overrides: list[str], config_dirs: Sequence[Path] = ()
) -> float | None:
    """Returns the objective, if the run has it. The user's own modules are sought around `config_dirs`."""
    rank_info = assigned_rank()
    is_main = rank_info is None or rank_info.rank == 0
    configure_logging(is_main)
    with ExitStack() as stack:
        stack.callback(_remove_if_empty, output_dir)
        path = Path(str(config["resume"] or output_dir)).expanduser().absolute()
        if config["resume"]:
            config = resumed_config(RunFolder(path), config, overrides)
        elif config.get("continue_from"):
            earlier = Path(str(config["continue_from"])).expanduser().resolve()
            if path.resolve().is_relative_to(earlier):
                raise PiccaError(f"Continuing leaves {earlier} untouched. Choose a hydra.run.dir outside it.")
            config = continued_config(earlier, config, overrides)
        experiment = build_experiment(with_module_dirs(config, config_dirs))
        if (tuned := config.get("choices", {}).get("tuned")) not in (None, "none") and has_option(
            "tuned", tuned
        ):
            log.info(
                "With the settings of configs/tuned/%s.yaml. tuned=none gives the published ones.", tuned
            )
        trainer = experiment.settings.trainer
        if "trainer.epochs" in map(key_of, overrides) and (trainer.steps_per_task or trainer.task_epochs):
            log.warning(
                "trainer.epochs gives way to trainer.steps_per_task and task_epochs, which this run sets."
            )
        world = rank_info and stack.enter_context(
            assigned_job(rank_info, trainer.accelerator, trainer.hang_timeout)
        )
        if not world and trainer.devices == 1 and (idle := idle_tasks()):
            log.warning("This Slurm job has %d more tasks. Start picca with srun to use them.", idle)
        folder = RunFolder(world.from_main(path) if world else path)

        scale = config.get("scale")
        twins = Twins(Path(scale["out"], scale["name"])) if scale and is_main else None
        if is_main:
            stack.enter_context(folder.claimed())
            _settle_config(folder, experiment, config.get("choices", {}))
        twin = twins and not folder.has_progress and twins.find(experiment.config())
        if twin and has_the_inputs_of(experiment, twin.read_results()):
            log.info("Copied from %s, which is the same run", twin.path)
            copy_run(twin, folder, experiment.settings.label)
        if world.from_main(folder.finished) if world else folder.finished:
            log.info("%s is already finished", folder.path)
            results = folder.read_results()
            experiment.code_versions(results.get("code", ()), folder.path)  # warns of a change
        else:
            results = _launch(experiment, folder, world)
        if twins and (twin or not twins.find(experiment.config())):
            twins.add(folder, experiment.config())

    if is_main:
        print(f"\n{closing_table(results)}\n\nResults: {folder.results}", flush=True)
    return results["metrics"].get(experiment.settings.objective)


def _settle_config(folder: RunFolder, experiment: Experiment, choices: dict[str, Any]) -> None:
    config = experiment.config()
    if folder.has_progress:
        check_same_experiment(folder, build_experiment(folder.read_config()).config(), config)
    if not folder.finished:
        # Absolute, so that the run resumes from any working directory.
        config["data"]["root"] = str(experiment.settings.data.root.expanduser().absolute())
        folder.write_config({**config, "choices": choices})
    if experiment.settings.continue_from and not folder.has_progress:
        hand_over(RunFolder(experiment.settings.continue_from), folder)


def _launch(experiment: Experiment, folder: RunFolder, world: World | None) -> dict[str, Any]:
    trainer = experiment.settings.trainer
    log.info("Run folder: %s", folder.path)
    try:
        if world is None and trainer.devices > 1:
            work = partial(_run_spawned, experiment, folder)
            return spawn(work, trainer.devices, trainer.accelerator, trainer.hang_timeout)
        return run_experiment(experiment, folder, world or World(choose_device(trainer.accelerator)))
    except Stopped as stopped:
        log.warning("Stopped by %s. To go on, run with resume=%s", stopped.signal.name, folder.path)
        raise


def _run_spawned(experiment: Experiment, folder: RunFolder, world: World) -> dict[str, Any]:
    configure_logging(world.is_main)
    return run_experiment(experiment, folder, world)


def _remove_if_empty(folder: Path) -> None:
    """Hydra makes a folder for every job, even one that is refused or goes on elsewhere."""
    with suppress(OSError):
        folder.rmdir()
