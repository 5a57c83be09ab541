"""Which of a task's rows a run trains on, validates on and tests on."""

import math
from collections.abc import Callable
from dataclasses import replace

from picca.data.split import NO_ROWS
from picca.tracks.settings import TrackSettings
from picca.tracks.task import Splits, Task

VALIDATION_FRACTION = 0.1
MAX_VALIDATION_ROWS = 10_000
TUNING_FRACTION = 0.25


def choose_rows(
    task: Task, settings: TrackSettings, seed: int, validates: Callable[[int], bool] | None
) -> Task:
    splits = _without_test(task.name, task.splits) if settings.score_on == "val" else task.splits
    return replace(task, splits=_chosen(task.name, splits, settings, seed, validates))


def _without_test(name: str, splits: Splits) -> Splits:
    """Replace the test split with validation rows, the same for every seed."""
    train = splits.train
    if len(splits.val):
        return Splits(train, NO_ROWS, splits.val)
    val = train.sample(min(math.ceil(TUNING_FRACTION * len(train)), MAX_VALIDATION_ROWS), "tuning", name)
    return Splits(train.without(val), NO_ROWS, val)


def _chosen(
    name: str, splits: Splits, settings: TrackSettings, seed: int, validates: Callable[[int], bool] | None
) -> Splits:
    test = splits.test.sample(settings.max_test, "test", name)  # no seed: every run scores the same rows
    if not len(available := splits.train):
        return Splits(NO_ROWS, NO_ROWS, test)
    train = available.per_class(settings.shots, seed, "shots", name) if settings.shots else available
    if not validates:
        return Splits(train, NO_ROWS, test)
    if len(splits.val):
        return Splits(train, splits.val, test)
    if not validates(len(train)):
        return Splits(train, NO_ROWS, test)
    # With shots, validate only on rows outside them, so that n shots stay n.
    count = min(int(VALIDATION_FRACTION * len(available)), MAX_VALIDATION_ROWS)
    spare = available.without(train) if settings.shots else available
    val = spare.sample(count, seed, "validation", name)
    return Splits(train.without(val), val, test)
