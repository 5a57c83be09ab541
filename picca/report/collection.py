"""Sorting runs into those that can share a table, and those that can be averaged."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from picca.config_keys import defining
from picca.errors import PiccaError
from picca.reporting.run_folder import RunFolder, find_runs

Item = TypeVar("Item")

SEED_KEYS = ("seed", "method.sketch_seed")  # the only ones in which averaged runs may differ
CHOICES = ("backbone", "adapter", "trainer", "order")  # another name explains that group's other differences


@dataclass(frozen=True, eq=False)
class Run:
    folder: RunFolder
    results: dict[str, Any]

    @property
    def label(self) -> str:
        return self.results["config"]["label"] or self.results["method"]

    @property
    def seeds(self) -> tuple[Any, ...]:
        return tuple(map(defining(self.results["config"]).get, SEED_KEYS))

    @property
    def settings(self) -> dict[str, str]:
        values = defining(self.results["config"]) | {
            "trainer.precision": self.results["hardware"]["precision"]
        }
        return {key: str(value) for key, value in values.items() if key not in SEED_KEYS}

    @property
    def test(self) -> str:
        """Equal for runs that were scored on the same things."""
        track = {**self.results["config"]["track"], "tasks": sorted(self.results["tasks"])}
        data = {name: each["fingerprints"].get("test") for name, each in self.results["data"].items()}
        return json.dumps([track, data], sort_keys=True)

    @property
    def training_data(self) -> str:
        return json.dumps(
            {name: it["fingerprints"] for name, it in self.results["data"].items()}, sort_keys=True
        )


class Row(NamedTuple):
    name: str
    runs: list[Run]

    @property
    def first(self) -> dict[str, Any]:
        return self.runs[0].results

    def values(self, metric: str) -> list[float]:
        return [run.results["metrics"][metric] for run in self.runs if metric in run.results["metrics"]]

    def mean(self, pick: Callable[[dict[str, Any]], Any]) -> Any:
        return np.array([pick(run.results) for run in self.runs], float).mean(0)


class Comparison(NamedTuple):
    rows: list[Row]
    across_orders: list[Row]  # the same runs, with those that differ only in their order together


class Collection(NamedTuple):
    comparisons: list[Comparison]
    notes: list[str]


def collect(folders: Sequence[Path]) -> Collection:
    runs, notes = [], []
    for folder in find_runs(folders):
        if not folder.finished:
            notes.append(f"Unfinished, and left out: {folder.path}")
            continue
        try:
            runs.append(Run(folder, folder.read_results()))
        except PiccaError as error:
            notes.append(f"Left out: {error}")

    comparisons = []
    for scored_alike in grouped(runs, lambda run: run.test):
        distinct = []
        for first, *repeats in grouped(scored_alike, lambda run: (_identity(run), run.seeds)):
            distinct.append(first)
            notes += [f"Counted once: {run.folder.path} repeats {first.folder.path}" for run in repeats]
        rows = _named(grouped(distinct, _identity))
        notes += [
            f"Not averaged, as their settings or data differ: {'; '.join(row.name for row in namesakes)}"
            for namesakes in grouped(rows, lambda row: row.runs[0].label)
            if len(namesakes) > 1
        ]
        comparisons.append(
            Comparison(rows, _named(grouped(distinct, lambda run: _identity(run, "order.")), "order."))
        )
    return Collection(comparisons, notes)


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _identity(run: Run, ignored: str = " ") -> Hashable:
    settings = frozenset(item for item in run.settings.items() if not item[0].startswith(ignored))
    return run.label, run.training_data, settings


def _named(groups: list[list[Run]], ignored: str = " ") -> list[Row]:
    """Each by its label, and by whatever sets it apart from the others of that label."""
    rows = []
    for namesakes in grouped(groups, lambda runs: runs[0].label):
        settings = [runs[0].settings for runs in namesakes]
        keys = [key for key in {key: 0 for each in settings for key in each} if not key.startswith(ignored)]
        counts = {key: Counter(each.get(key) for each in settings).most_common() for key in keys}
        # A value that most of them have goes without saying.
        usual = {key: count[0][0] for key, count in counts.items() if 2 * count[0][1] > len(settings)}
        named = []
        for runs, own in zip(namesakes, settings, strict=True):
            differing = [key for key in keys if key in own and own[key] != usual.get(key)]
            chosen = tuple(f"{group}." for group in CHOICES if f"{group}.name" in differing)
            shown = [f"{group[:-1]}={own[f'{group}name']}" for group in chosen]
            shown += [
                f"{key.removeprefix('method.')}={own[key]}" for key in differing if not key.startswith(chosen)
            ]
            named.append(Row(runs[0].label + (f" ({', '.join(shown)})" if shown else ""), runs))
        for same in grouped(named, lambda row: row.name):
            rows += [Row(f"{row.name} #{n}", row.runs) for n, row in enumerate(same, 1)] if same[1:] else same
    several = len({runs[0].results["backbone"] for runs in groups}) > 1
    for position, (name, runs) in enumerate(rows):
        if several and "backbone=" not in name:
            rows[position] = Row(f"{name} on {runs[0].results['backbone']}", runs)
    return sorted(
        rows,
        key=lambda row: [
            part.zfill(20) if part.isdecimal() else part for part in re.split(r"(?<![.\d])(\d+)", row.name)
        ],
    )
