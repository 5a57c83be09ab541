"""Convert a source into a prepared folder, which is created atomically."""

import logging
import re
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from tqdm import tqdm

from picca.data import protocol
from picca.data.datasets import CARD, FORMAT_VERSION, read_card
from picca.data.prepare import review, sampling
from picca.data.prepare.catalog import Record
from picca.data.prepare.class_names import in_words, protocol_names
from picca.data.prepare.shards import move_shards, write_shards
from picca.data.prepare.sources.base import Item, Place, Source, is_missing
from picca.data.schema import SPLITS, read_schema
from picca.errors import PiccaError, first_line
from picca.files import write_json

log = logging.getLogger(__name__)

WORKSHOP = ".preparing"  # beside the prepared folders, so that the last step is a rename


@dataclass(frozen=True)
class Recipe:
    record: Record
    source: Source
    place: Place | None = None  # None: the source downloads
    sample: int | None = None  # rows in each of train and test
    templates: Sequence[str] = ()  # in place of the record's
    sample_side: int = sampling.SHORTER_SIDE  # pixels

    @property
    def origin(self) -> str:
        return self.source.origin + (f" in {self.place.path}" if self.place else "")


def prepare(folder: Path, recipe: Recipe, overwrite: bool = False) -> None:
    """Write `folder` from `recipe`. Without `overwrite`, skip it if it is prepared, as by another rank."""
    folder = folder.resolve()
    work = folder.parent / WORKSHOP / folder.name
    if problem := obstacle(folder):
        raise PiccaError(problem)
    if recipe.place and recipe.place.path.resolve().is_relative_to(folder):
        raise PiccaError(f"The source lies in {folder}, where the result would go. Choose another --root.")
    if recipe.place and not recipe.record.sources and folder.is_relative_to(recipe.place.path.resolve()):
        raise PiccaError(f"{folder} would become part of its own source. Choose a --root outside it.")
    try:
        work.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(work.parent / f".{folder.name}.lock"):
            if overwrite or not is_prepared(folder):
                log.info("Preparing %s from %s", folder.name, recipe.origin)
                work.mkdir(exist_ok=True)
                whole = _build(work, recipe)
                if folder.exists():
                    folder.rename(whole.with_name("replaced"))
                whole.rename(folder)
                shutil.rmtree(work)
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}" if error.filename else first_line(error)
        raise PiccaError(
            f"Cannot prepare {folder}: {cause}. Mend that, and run it again to go on."
        ) from error
    except sqlite3.OperationalError as error:
        raise PiccaError(f"Cannot prepare {folder}: {error}. Set TMPDIR to a folder with room.") from error
    except UnicodeError as error:
        raise PiccaError(f"{recipe.origin} holds a text or a name that is not UTF-8: {error}.") from error


def is_prepared(folder: Path) -> bool:
    return any(folder.glob("*.parquet"))


def obstacle(folder: Path) -> str | None:
    """Why `folder` must not be overwritten, or None. A raw download often has the prepared set's name."""
    others = [folder] if folder.is_file() else [it for it in sorted(folder.glob("*")) if not _is_ours(it)]
    if not others:
        return None
    return f"{others[0]} is in the way, and is not picca's. Keep prepared data under a root of its own."


def _is_ours(file: Path) -> bool:
    """Whether a file is prepared data. Reads it, since raw data is often named `train.parquet` too."""
    if not re.fullmatch(rf"({'|'.join(SPLITS)})([-_]\d[-\w]*)?\.parquet|{re.escape(CARD)}", file.name):
        return file.name == ".DS_Store"
    with suppress(PiccaError):
        if "format_version" in read_card(file.parent):
            return True
    with suppress(PiccaError):  # with no card, or with one of the user's making
        return any(map(read_schema, file.parent.glob("*.parquet") if file.name == CARD else [file]))
    return False


def _build(work: Path, recipe: Recipe) -> Path:
    source, place, scratch = recipe.source, recipe.place, work / "source"
    contents = source.read(place._replace(scratch=scratch)) if place else source.fetch_into(scratch)
    own = recipe.place.path if recipe.place and not recipe.record.sources else None
    if own:
        classes = list(map(in_words, contents.classes))
        review.review_classes(classes, own)
    else:
        classes = protocol_names(recipe.record.names, contents.classes)
    if recipe.templates and not classes:
        raise PiccaError("--template is for class names, and this data has captions. Leave it out.")
    templates = recipe.templates or (review.templates_beside(own) if own and classes else [])
    items: Iterable[Item] = _with_captions(contents.items, contents.dropped)
    if own:
        items = review.with_classes_compared(items, classes, own)
    if recipe.sample:
        if recipe.sample < len(classes):
            raise PiccaError(
                f"--sample {recipe.sample} would leave out some of the {len(classes):,} classes."
            )
        scanned = tqdm(items, f"Sampling {work.name}", contents.total, leave=False, delay=1, unit=" rows")
        items = sampling.sample(scanned, recipe.sample, contents.dropped, recipe.sample_side)
    total = None if recipe.sample else contents.total
    with tqdm(desc=f"Writing {work.name}", total=total, leave=False, delay=1, unit=" rows") as bar:
        origin = f"{recipe.origin} {recipe.sample}" + (f" {recipe.sample_side}" if recipe.sample else "")
        shards = write_shards(work, items, classes, origin, bar.update)

    dropped = dict(+contents.dropped)
    if contents.has_test and not shards.rows["test"]:
        found = "".join(f", {count:,} {what}" for what, count in dropped.items())
        raise PiccaError(
            f"{recipe.origin} gives no test rows ({shards.rows.total():,} other rows{found}). "
            "Check where the images are, or add more."
        )
    if own:
        review.review_overlap(shards)
        review.review_unused_files(own, contents.tables)
    card: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "source": recipe.origin,
        "split": contents.split,
        "official": contents.official and not recipe.sample,
        "sample": recipe.sample
        and {"rows": recipe.sample, "seed": sampling.SEED, "side": recipe.sample_side},
        "rows": {split: shards.rows[split] for split in SPLITS if shards.rows[split]},
        "dropped": dropped,
        "templates": list(templates or protocol.templates().get(work.name, [])),
    }
    if own and not shards.rows["test"]:
        log.warning("Each class of %s has one image, which is kept for training. It gets no score.", own)
        card |= {"split": "all for training", "untested": True}
    for leftover in ("whole", "replaced"):
        shutil.rmtree(work / leftover, ignore_errors=True)
    (whole := work / "whole").mkdir()
    move_shards(shards, whole)
    write_json(whole / CARD, card)
    return whole


def _with_captions(items: Iterable[Item], dropped: Counter[str]) -> Iterator[Item]:
    for item in items:
        if "captions" not in item.fields:
            yield item
        elif captions := [caption.strip() for caption in item.fields["captions"] if not is_missing(caption)]:
            yield item._replace(fields=item.fields | {"captions": captions})
        else:
            dropped["images without a caption"] += 1
