"""`picca stress`."""

import logging
from argparse import Namespace

from picca.cli.opening import embedder_for
from picca.distributed.devices import choose_device
from picca.errors import PiccaError
from picca.evaluation.stress import stress
from picca.files import write_json
from picca.runs.fingerprint import Fingerprint, listed, opened_data
from picca.runs.folder import find_runs
from picca.tracks.track import build_track
from picca.training.config import build_experiment
from picca.training.finished_run import FinishedRun

log = logging.getLogger(__name__)


def run(options: Namespace) -> None:
    if not (folders := [folder for folder in find_runs(options.folders) if folder.finished]):
        raise PiccaError(f"There is no finished run in {', '.join(map(str, options.folders))}.")
    for folder in folders:
        if not folder.stress.exists():
            experiment = build_experiment(folder.read_config())
            if experiment.method.stores_class_texts:
                log.warning(
                    "Left out: %s. Its method stores its class texts, and reads no prompt.", folder.path
                )
                continue
            log.info("Stressing %s", folder.path)
            settings = experiment.settings
            track = build_track(settings.track, settings.order, settings.data, train=False)
            finished = FinishedRun(folder.path, choose_device(settings.trainer.accelerator), track.tasks)
            then = Fingerprint.of_results(finished.results)
            if changes := Fingerprint(data=opened_data(track.datasets)).changes_since(then):
                raise PiccaError(f"Changed since {folder.path} ran: {listed(changes)}. Put them back.")
            embedder = embedder_for(finished.model.encoder, settings.trainer)
            conditions = stress(
                track, embedder, finished.advance, finished.results["continual"], finished.method
            )
            write_json(folder.stress, {"format_version": 1, "conditions": conditions})
        print(folder.stress)
