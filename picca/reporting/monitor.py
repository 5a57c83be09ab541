"""Showing a run as it goes: the progress bar, the step log and W&B."""

import logging
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from picca.reporting.results import Evaluation
from picca.reporting.run_folder import RunFolder
from picca.reporting.step_log import StepLog
from picca.reporting.wandb_log import LoggerSettings, WandbLog

log = logging.getLogger(__name__)

TRAINING_COST = 4  # of an image, in evaluated images


class Work(NamedTuple):
    trained_images: int
    evaluated_images: int


class Monitor:
    """Shows nothing, as every process but the main one should."""

    def phase(self, description: str) -> None: ...

    def step(
        self, global_step: int, task: str, task_step: int, row: dict[str, float], images: int
    ) -> None: ...

    def evaluated(self, images: int) -> None: ...

    def evaluation(self, tasks_trained: int, evaluation: Evaluation) -> None: ...

    def results(self, results: dict[str, Any]) -> None: ...


class _MainMonitor(Monitor):
    def __init__(self, bar: tqdm, steps: StepLog, wandb: WandbLog) -> None:
        self._bar, self._steps, self._wandb = bar, steps, wandb
        self._evaluating = False

    def phase(self, description: str) -> None:
        self._evaluating = description.endswith("evaluating")
        self._bar.set_description_str(description, refresh=sys.stderr.isatty())

    def step(self, global_step: int, task: str, task_step: int, row: dict[str, float], images: int) -> None:
        entry = {"step": global_step, "task": task, "task_step": task_step, **row}
        self._steps.write(entry)
        self._wandb.log(entry)
        self._bar.set_postfix_str(f"loss {row['loss/task']:.3f}", refresh=False)
        self._advance(TRAINING_COST * images)

    def evaluated(self, images: int) -> None:
        if self._evaluating:
            self._advance(images)

    def evaluation(self, tasks_trained: int, evaluation: Evaluation) -> None:
        scores = {task: each["score"] for task, each in evaluation.scores.items()}
        title = f"After {list(scores)[tasks_trained - 1]}" if tasks_trained else "Zero-shot"
        log.info("%s: %s", title, ", ".join(f"{task} {score:.1f}" for task, score in scores.items()))
        row = {
            f"eval/{key}/{task}": value
            for task, each in evaluation.scores.items()
            for key, value in each.items()
        }
        row |= {f"eval/held_out/{name}": score for name, score in evaluation.held_out.items()}
        row |= {f"eval/{name}": value for name, value in evaluation.drift.items()}
        self._wandb.log(
            {"tasks_trained": tasks_trained, "eval/mean": statistics.fmean(scores.values()), **row}
        )

    def results(self, results: dict[str, Any]) -> None:
        self._wandb.results(results)

    def _advance(self, work: int) -> None:
        self._bar.update(min(work, self._bar.total - self._bar.n))


@contextmanager
def monitor_run(
    folder: RunFolder, logger: LoggerSettings, config: dict[str, Any], resumed_step: int, work: Work
) -> Iterator[Monitor]:
    steps, wandb = StepLog(folder.steps, resumed_step), WandbLog(logger, folder.path, config)
    live = sys.stderr.isatty()  # in a log file, the bar is a line every 30 seconds
    bar = tqdm(
        total=max(1, TRAINING_COST * work.trained_images + work.evaluated_images),
        bar_format="{desc:<28}{percentage:3.0f}% |{bar}| {elapsed}, {remaining} left{postfix}"
        + ("" if live else "\n"),
        smoothing=0,
        miniters=0,
        leave=False,
        mininterval=0.2 if live else 30,
    )
    failed = True
    try:
        with bar, logging_redirect_tqdm([logging.getLogger("picca")] if live else []):
            yield _MainMonitor(bar, steps, wandb)
        failed = False
    finally:
        wandb.finish(failed)
