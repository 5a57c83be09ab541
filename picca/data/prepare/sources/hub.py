"""Data sets on the Hugging Face hub, or local clones of them, through `datasets`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from picca.data.prepare.sources.base import Contents, Item, Place, Source, library_failures, positions_in
from picca.data.prepare.sources.downloads import RETRY, from_hub
from picca.data.prepare.sources.splitting import RandomSplit
from picca.errors import PiccaError
from picca.files import cache_dir

TRAIN_AND_TEST = {"train": "train", "test": "test"}


class Hub(Source):
    kind, marker, fixed_name, downloads = "hub", "README.md", True, True

    def __init__(
        self,
        repository: str,
        *,
        image: str = "image",
        label: str = "label",
        captions: Sequence[str] = (),
        year: str | None = None,
        splits: Mapping[str, str] | RandomSplit = TRAIN_AND_TEST,
        caveat: str | None = None,
    ) -> None:
        """`splits` maps our split names to the hub's, or is a rule for splitting its `train`.

        `caveat` says how the hub's splits differ from the published ones.
        """
        self.repository, self.origin, self.folders = repository, f"the hub's {repository}", (repository,)
        self._image, self._splits, self._caveat = image, splits, caveat
        self._label, self._captions, self._year = label, captions, year
        self._columns = [*(captions or [label]), *filter(None, [year])]

    def fetch(self) -> Contents:
        return self.fetch_into(cache_dir() / "downloads" / self.repository)

    def fetch_into(self, scratch: Path) -> Contents:
        return self.read(Place(from_hub(self.repository, scratch / "clone"), scratch=scratch))

    def read(self, place: Place) -> Contents:
        import datasets

        with library_failures(f"load {place.path}", RETRY):
            arrow = place.scratch and str(place.scratch / "arrow")
            loaded = datasets.load_dataset(str(place.path), cache_dir=arrow)
        rule = self._splits
        names = {"train": "train"} if isinstance(rule, RandomSplit) else rule
        parts = {ours: self._part(loaded, theirs) for ours, theirs in names.items()}
        classes = self._classes(parts["train"])
        dropped: Counter[str] = Counter()

        def items() -> Iterator[Item]:
            for split, part in parts.items():
                splits = rule(len(part)) if isinstance(rule, RandomSplit) else [split] * len(part)
                labels = positions_in(classes, self._classes(part), self.repository)
                images = part.select_columns(self._image).cast_column(
                    self._image, datasets.Image(decode=False)
                )
                for index, row in enumerate(part.select_columns(self._columns)):
                    if fields := self._fields(row, labels):
                        image = partial(self._image_bytes, images, index)
                        yield Item(splits[index], f"{names[split]}/{index}", image, fields)
                    else:
                        dropped[f"rows without a {self._columns[-1]}"] += 1

        own = isinstance(rule, RandomSplit)
        split = f"{rule}, of the hub copy's rows" if own else self._caveat or "as published"
        return Contents(
            items(), split, not (own or self._caveat), classes, sum(map(len, parts.values())), dropped
        )

    def _part(self, loaded: Any, split: str) -> Any:
        if split not in loaded:
            raise PiccaError(f"{self.repository} has no {split} split, only: {', '.join(loaded)}.")
        present = loaded[split].column_names
        if missing := [column for column in (self._image, *self._columns) if column not in present]:
            raise PiccaError(f"{self.repository} has no column `{missing[0]}`, only: {', '.join(present)}.")
        return loaded[split]

    def _classes(self, part: Any) -> list[str]:
        if self._captions:
            return []
        if not (names := getattr(part.features[self._label], "names", None)):
            raise PiccaError(f"{self.repository} does not name the classes of `{self._label}`.")
        return names

    def _fields(self, row: dict[str, Any], labels: list[int]) -> dict[str, Any] | None:
        if not self._captions:
            label = row[self._label]
            return None if label is None or label < 0 else {"label": labels[label]}  # -1 means unlabelled
        fields = {"captions": [row[column] or "" for column in self._captions]}
        if self._year is None:
            return fields
        return (
            {**fields, "year": int(row[self._year])} if (row[self._year] or 0) > 0 else None
        )  # a NaN year also fails the comparison

    def _image_bytes(self, images: Any, index: int) -> bytes:
        from datasets.utils.file_utils import xopen

        cell = images[index][self._image]
        if cell is None or cell["bytes"] is not None:
            return cell["bytes"] if cell else b""  # reported later, like any undecodable image
        with xopen(cell["path"], "rb") as file:
            return file.read()
