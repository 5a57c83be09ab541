"""Opening a run's data, and refusing what would not train as asked, before any weights are loaded."""

import logging

from picca.data.prepare.catalog import RECORDS
from picca.errors import PiccaError, did_you_mean
from picca.tracks.track import Track, build_track
from picca.training.continuation import EarlierRun
from picca.training.experiment import Experiment
from picca.training.schedule import task_steps

log = logging.getLogger(__name__)

FEW_STEPS = 10


def open_track(experiment: Experiment, earlier: EarlierRun | None = None) -> Track:
    settings, trains = experiment.settings, experiment.method.trains
    options, learns = settings.trainer, trains or experiment.method.fits
    for name, hook in experiment.method.misspelt_hooks().items():
        log.warning("picca never calls %s.%s. Did you mean %s?", experiment.method.__name__, name, hook)
    track = build_track(
        settings.track,
        settings.order,
        settings.data,
        settings.seed,
        learns,
        options.validates if trains and options.early_stopping else None,
        earlier.tasks if earlier else (),
    )
    if unfit := next((task for task in track.tasks if task.kind not in experiment.method.kinds), None):
        raise PiccaError(
            f"{unfit.name} is a {unfit.kind} task, which method={experiment.method_settings.name} is not for."
        )
    names = [task.name for task in track.tasks]
    for key, known in ("task_lr_scale", names), ("task_epochs", names), ("unaugmented", settings.track.tasks):
        for name in getattr(options, key):  # a schedule may name data sets that this run leaves out
            if name not in known and name not in RECORDS:
                raise PiccaError(f"trainer.{key} names no task `{name}`.{did_you_mean(name, known)}")
    if departures := track.departures():
        log.warning("Scores will not be comparable with published ones:\n  %s", "\n  ".join(departures))
    steps = {task.name: task_steps(task, options) for task in track.tasks[track.inherited :] if trains}
    if few := [f"{name} ({count})" for name, count in steps.items() if count < FEW_STEPS]:
        log.warning(
            "Few updates on %s. trainer.steps_per_task or a smaller batch gives more.", ", ".join(few)
        )
    return track
