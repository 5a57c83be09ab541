"""What the protocols expect of each data set."""

from dataclasses import dataclass, field

from picca.data.datasets import Dataset


@dataclass(frozen=True)
class Record:
    classes: int | None = None
    sizes: dict[str, int] = field(default_factory=dict)  # rows by split


def _record(classes: int, train: int, test: int, val: int | None = None) -> Record:
    return Record(classes, {"train": train, "test": test, **({"val": val} if val else {})})


RECORDS = {
    "aircraft": _record(100, 3_334, 3_333),
    "caltech101": _record(101, 6_941, 1_736),
    "cifar10": _record(10, 50_000, 10_000),
    "cifar100": _record(100, 50_000, 10_000),
    "dtd": _record(47, 1_880, 1_880),
    "eurosat": _record(10, 21_600, 5_400),
    "flowers102": _record(102, 1_020, 6_149),
    "food101": _record(101, 75_750, 25_250),
    "imagenet": Record(1_000, {"test": 50_000}),
    "mnist": _record(10, 60_000, 10_000),
    "oxford_pets": _record(37, 3_680, 3_669),
    "stanford_cars": _record(196, 8_144, 8_041),
    "sun397": _record(397, 87_003, 21_751),
}

# X-TAIL uses CoOp's splits.
XTAIL_RECORDS = {
    "aircraft": _record(100, 3_334, 3_333, val=3_333),
    "caltech101": _record(100, 4_128, 2_465, val=1_649),
    "dtd": _record(47, 2_820, 1_692, val=1_128),
    "eurosat": _record(10, 13_500, 8_100, val=5_400),
    "flowers102": _record(102, 4_093, 2_463, val=1_633),
    "food101": _record(101, 50_500, 30_300, val=20_200),
    "oxford_pets": _record(37, 2_944, 3_669, val=736),
    "stanford_cars": _record(196, 6_509, 8_041, val=1_635),
    "sun397": _record(397, 15_880, 19_850, val=3_970),
}


def departures(dataset: Dataset, track: str) -> list[str]:
    """How a data set differs from the track's protocol, as far as its sizes tell."""
    record = (XTAIL_RECORDS.get(dataset.name) if track == "xtail" else None) or RECORDS.get(dataset.name)
    if record is None:
        return []
    found = []
    if record.classes and record.classes != len(dataset.schema.classes):
        found.append(f"{len(dataset.schema.classes)} classes, not {record.classes}")
    for name, split in dataset.splits.items():
        if record.sizes.get(name, len(split)) != len(split):
            found.append(f"{len(split):,} {name} rows, not {record.sizes[name]:,}")
    return found
