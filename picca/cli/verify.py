"""`picca verify`."""

import math
from argparse import Namespace

import pandas as pd

from picca.cli.opening import embedder_for, open_backbone
from picca.data import catalog
from picca.data.datasets import DataSettings, find_folder, open_dataset
from picca.errors import PiccaError
from picca.models.backbones import BackboneSettings
from picca.report.published import ZERO_SHOT
from picca.tracks.task import Splits
from picca.tracks.track import make_task
from picca.training.settings import TrainerSettings

TOLERANCE = 0.5


def run(options: Namespace) -> None:
    """A data set that departs from the published one is scored, and not judged."""
    data = DataSettings(root=options.root)
    present = [name for name in ZERO_SHOT if find_folder(name, data.root, "mtil")]
    if not present:
        raise PiccaError(f"{data.root} has none of the data sets. Run `picca data prepare mtil` first.")
    datasets = [open_dataset(name, ["test"], data, "mtil") for name in present]
    encoder = open_backbone(BackboneSettings(pretrained=options.weights, quick_gelu=True))
    embedder, rows = embedder_for(encoder, TrainerSettings(precision="fp32")), []
    for dataset in datasets:
        test = dataset.splits["test"]
        scores = embedder.score(make_task(dataset.name, dataset, Splits(test, test, test)))
        departures = "; ".join(catalog.departures(dataset, "mtil"))
        for key, published in ZERO_SHOT[dataset.name].items():
            verdict = "ok" if abs(scores[key] - published) <= TOLERANCE else "WRONG"
            verdict = f"not judged: {departures}" if departures else verdict
            rows.append((dataset.name, key, scores[key], published, verdict))
    rows += [(name, "", math.nan, math.nan, "not prepared") for name in ZERO_SHOT if name not in present]

    table = pd.DataFrame(rows, columns=["data set", "metric", "ours", "published", "verdict"])
    print(table.to_string(index=False, float_format="{:.2f}".format, na_rep=""))
    if wrong := dict.fromkeys(table["data set"][table["verdict"] == "WRONG"]):
        raise PiccaError(
            f"More than {TOLERANCE} points off on {', '.join(wrong)}. Run `picca data check` on each."
        )
    if not (table["verdict"] == "ok").any():
        raise PiccaError("Nothing was verified: no data set here is the published one.")
