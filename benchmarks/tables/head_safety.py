"""The head's mean gain over zero-shot, for each set and shape of counts."""

import json
from statistics import fmean

from benchmarks.head_safety import DRAWS, FILE, KEPT_OUT, SHAPES
from benchmarks.tables.cells import Tables, table


def head_safety() -> str:
    stored = json.loads(FILE.read_bytes())
    sets = {f"{name} (kept out)" if name in KEPT_OUT else name: each for name, each in stored["sets"].items()}
    lines = [
        {"Training rows of each class": shape}
        | {name: f"{round(fmean(shapes[shape]['gain']), 1) + 0:+.1f}" for name, shapes in sets.items()}
        for shape in SHAPES
    ]
    return table(lines, f"Means of {DRAWS} draws, with {stored['backbone']} on a {stored['hardware']}.")


TABLES: Tables = {"head_safety": head_safety}
