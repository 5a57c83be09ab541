"""`picca predict`."""

import json
from argparse import Namespace

import pandas as pd

from picca.cli.opening import open_predictor
from picca.inference.image_files import find_images
from picca.report import formats


def run(options: Namespace) -> None:
    files = find_images(options.images)
    predictor = open_predictor(options.model)
    found = predictor.predict(files, options.classes, options.task, options.top, options.template)
    by_image = list(zip(map(str, files), found, strict=True))
    if options.format == "json":
        listed = [
            {"image": file, "classes": [{"class": name, "probability": value} for name, value in top]}
            for file, top in by_image
        ]
        print(json.dumps(listed, indent=2))
    elif options.format == "csv":
        rows = [(file, rank, *each) for file, top in by_image for rank, each in enumerate(top, 1)]
        print(formats.csv(pd.DataFrame(rows, columns=["image", "rank", "class", "probability"])), end="")
    else:
        for file, top in by_image:
            print(file, *(f"  {value:6.1%}  {name}" for name, value in top), sep="\n")
