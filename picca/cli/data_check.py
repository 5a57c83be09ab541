"""`picca data check`."""

from argparse import Namespace

import pandas as pd

from picca.cli import data_target
from picca.data.datasets import DataSettings
from picca.data.prepare.checking import Finding, check
from picca.data.schema import SPLITS
from picca.errors import PiccaError
from picca.printing import valid_text


def run(options: Namespace) -> None:
    """Print each data set's status, and fail if any is missing or broken, as training would."""
    target, settings = data_target.resolve(options.target), DataSettings(root=options.root)
    findings = [
        check(name, splits, settings, target.track, options.quick) for name, splits in target.needs.items()
    ]
    table = pd.DataFrame(map(_row, findings), [finding.name for finding in findings])
    print(table.to_string())
    for finding in findings:
        if finding.notes:
            print(f"\n{finding.name}:", *map(valid_text, finding.notes), sep="\n  ")
    if unusable := [finding.name for finding in findings if finding.status in ("missing", "broken")]:
        raise PiccaError(f"Not ready in {options.root}: {', '.join(unusable)}.")


def _row(finding: Finding) -> dict[str, str]:
    counts: dict[str, int] = {}
    if dataset := finding.dataset:
        counts = {"classes": len(dataset.schema.classes), **{k: len(v) for k, v in dataset.splits.items()}}
    cells = {key: f"{counts[key]:,}" if counts.get(key) else "-" for key in ("classes", *SPLITS)}
    return {"status": finding.status, **cells}
