"""Telling a user's own data sets from those of picca's catalogue."""

from collections.abc import Iterable
from functools import cache

from picca.data.datasets import BUNDLED
from picca.data.prepare.catalog import RECORDS
from picca.data.schema import Kind
from picca.tracks.task import Task


@cache
def is_own_set(name: str, kind: Kind) -> bool:
    """False for the catalogue's sets and the demo's. Classes called `pets` are not VLCL's captions."""
    if record := RECORDS.get(name):
        return bool(record.classes) != (kind == "classification")
    return name not in {folder.name for folder in BUNDLED.iterdir()}


def has_own_sets(tasks: Iterable[Task]) -> bool:
    return any(is_own_set(task.dataset, task.kind) for task in tasks)
