"""`picca export`."""

import logging
from argparse import Namespace
from pathlib import Path

from picca.cli.options import trust_of
from picca.errors import PiccaError
from picca.models.export import export
from picca.runs import exported
from picca.training.checkpoints import Checkpoints
from picca.training.finished_run import OWN_LOGITS, FinishedRun

log = logging.getLogger(__name__)


def run(options: Namespace) -> None:
    if options.out.is_file() or any(options.out.glob("*")):
        raise PiccaError(f"{options.out} is not an empty folder. Choose another, or remove it.")
    finished = FinishedRun(options.folder, trust=trust_of(options))
    config, (encoder, lacking) = finished.final_model().config, finished.as_stock()
    method, results = f"method={finished.results['method']}", finished.results
    carries_head = lacking == [OWN_LOGITS] and not options.encoders_only
    if lacking and not (options.encoders_only or carries_head):
        raise PiccaError(
            f"An export cannot carry what {method} added: {' and '.join(lacking)}. The run's folder has "
            "it all, for `picca eval` and `picca predict`. --encoders-only exports the rest."
        )
    caveat = None
    if carries_head:
        caveat = (
            f"The head of {method} is in {exported.RUN}/. Only picca reads it, "
            f"so {options.format} alone does not give the run's scores."
        )
    elif lacking:
        caveat = (
            f"This export of {method} lacks {' and '.join(lacking)}, so it does not give the run's scores."
        )

    def write_more(folder: Path) -> None:
        exported.write_card(folder, results, options.format, caveat)
        exported.write_classes(folder, results)
        if carries_head:
            last = Checkpoints(finished.folder.checkpoints).task_end(len(results["tasks"]))
            exported.write_run(folder, finished.folder, last)

    assert config is not None
    export(encoder, config, options.out, caveat, options.format, write_more)
    if caveat:
        log.warning(caveat)
    if options.format == "transformers":
        print(f"Load it with CLIPModel.from_pretrained({str(options.out)!r})")
    else:
        print(f"Load it with open_clip.create_model_and_transforms({f'local-dir:{options.out}'!r})")
