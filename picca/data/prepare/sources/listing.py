"""Validate and split a user's rows. They are held in SQLite on disk, as there may be millions."""

import itertools
import json
import logging
import os
import sqlite3
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from picca.data.names import spelling
from picca.data.prepare.sources.base import Contents, Item, LazyImage, refuse_to_mix_splits
from picca.data.prepare.sources.splitting import draw
from picca.errors import PiccaError

log = logging.getLogger(__name__)

DEFAULT_TEST_FRACTION = 0.2
MAX_CLASSES = 100_000

_TABLES = """
CREATE TABLE images (id INTEGER PRIMARY KEY, name TEXT UNIQUE, split TEXT, stratum TEXT, place TEXT, image);
CREATE TABLE texts (image INTEGER, fields TEXT);
CREATE INDEX texts_by_image ON texts (image);
"""
_DRAW_TEST_IMAGES = """
UPDATE images SET split = 'test' WHERE id IN (
    SELECT id FROM (
        SELECT id, ROW_NUMBER() OVER (PARTITION BY stratum ORDER BY draw(name)) AS rank,
               COUNT(*) OVER (PARTITION BY stratum) AS size
        FROM images
    ) WHERE rank <= test_images(size)
)
"""


class Listing:
    def __init__(self, source: Path) -> None:
        self.dropped: Counter[str] = Counter()
        self._source = source
        self._classes: dict[str, tuple[str, str]] = {}  # normalised name -> (name, where first seen)
        self._database = sqlite3.connect("")  # a temporary file
        self._database.executescript(_TABLES)
        weakref.finalize(self, self._database.close)

    def add(self, item: Item, place: str) -> None:
        """Add a row, whose label is a class name. `place` locates the row in error messages."""
        if "label" in item.fields:
            self._add_class(item.fields["label"], place)
        query = "SELECT id, split, stratum, place FROM images WHERE name = ?"
        if known := self._database.execute(query, [item.name]).fetchone():
            number, split, stratum, first = known
            differences = [(split, item.split)] + [(stratum, str(item.group))] * (
                "concept" not in item.fields
            )
            for before, now in differences:
                if before != now:
                    raise PiccaError(
                        f"In {self._source}, {item.name} is under {before!r} at {first} and under {now!r} "
                        f"at {place}. Keep one of the two."
                    )
            if "label" in item.fields:
                self.dropped["repeated rows"] += 1
                return
        else:
            image = str(item.image) if isinstance(item.image, Path) else item.image()
            values = item.name, item.split, str(item.group), place, image
            number = self._database.execute(
                "INSERT INTO images VALUES (NULL, ?, ?, ?, ?, ?)", values
            ).lastrowid
        self._database.execute("INSERT INTO texts VALUES (?, ?)", (number, json.dumps(item.fields)))

    def contents(self, test_fraction: float | None, seed: int, tables: Sequence[Path] = ()) -> Contents:
        classes = sorted(name for name, _ in self._classes.values())
        (total,) = self._database.execute("SELECT COUNT(*) FROM images").fetchone()
        if not total:
            raise PiccaError(f"{self._source} lists no images.")
        split = self._settle_split(test_fraction, seed, tables)
        has_test = not classes or "test" in self._splits()  # a class's only image is for training
        return Contents(self._items(classes), split, False, classes, total, self.dropped, has_test, tables)

    def _add_class(self, name: str, place: str) -> None:
        known, first = self._classes.setdefault(spelling(name), (name, place))
        if known != name:
            raise PiccaError(
                f"In {self._source}, the class {known!r} at {first} is {name!r} at {place}. Spell it one way."
            )
        if len(self._classes) > MAX_CLASSES:
            raise PiccaError(f"{self._source} has over {MAX_CLASSES:,} classes. Are its labels captions?")

    def _splits(self) -> set[str]:
        return {split for (split,) in self._database.execute("SELECT DISTINCT split FROM images")}

    def _settle_split(self, test_fraction: float | None, seed: int, tables: Sequence[Path]) -> str:
        if (given := self._splits()) != {"train"}:
            if test_fraction is not None:
                raise PiccaError(f"{self._source} has a split of its own. Leave out --test-fraction.")
            if "test" in given:
                return "as given"
            log.warning("%s has no test split, so its val split is used as one", self._source)
            self._database.execute("UPDATE images SET split = 'test' WHERE split = 'val'")
            return "as given, with val as test"
        if test_fraction is None:
            names = (name for (name,) in self._database.execute("SELECT name FROM images"))
            refuse_to_mix_splits(names, self._source)
            refuse_to_mix_splits((os.path.relpath(it, self._source) for it in tables), self._source)
        fraction = DEFAULT_TEST_FRACTION if test_fraction is None else test_fraction

        def test_images(size: int) -> int:
            return size if fraction == 1 else min(max(1, round(fraction * size)), size - 1)

        self._database.create_function("test_images", 1, test_images)
        self._database.create_function("draw", 1, partial(draw, seed, "split"))
        self._database.execute(_DRAW_TEST_IMAGES)
        return f"{100 * fraction:g}% test, at random by image within each class, year or concept, seed {seed}"

    def _items(self, classes: list[str]) -> Iterator[Item]:
        labels = {name: label for label, name in enumerate(classes)}
        rows = self._database.execute(
            "SELECT id, name, split, CASE typeof(images.image) WHEN 'text' THEN images.image END, fields "
            "FROM images JOIN texts ON texts.image = id ORDER BY id, texts.rowid"
        )
        for (number, name, split, path), group in itertools.groupby(rows, lambda row: row[:-1]):
            image: LazyImage = Path(path) if path else partial(self._embedded_image, number)
            texts: list[dict[str, Any]] = [json.loads(row[-1]) for row in group]
            if "label" in texts[0]:
                texts = [{"label": labels[texts[0]["label"]]}]
            elif "captions" in texts[0]:  # retrieval must know that these captions share an image
                texts = [texts[0] | {"captions": [text for fields in texts for text in fields["captions"]]}]
            yield from (Item(split, name, image, fields) for fields in texts)

    def _embedded_image(self, number: int) -> bytes:
        return self._database.execute("SELECT image FROM images WHERE id = ?", [number]).fetchone()[0]
