"""Reading the tables that users write: CSV, TSV, JSON Lines and Parquet."""

import csv
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from picca.errors import PiccaError, first_line

Rows = Iterator[tuple[int, dict[str, Any]]]

DELIMITERS = (",", ";", "\t")
HEADER_SEARCH_LINES = 20  # spreadsheets often have a title above the header


def read_table(path: Path, required: Sequence[str]) -> Rows:
    """(line number, row) for each row that is not blank. Column names are lower-cased; cells stay text."""
    readers = {".jsonl": _json_lines, ".ndjson": _json_lines, ".parquet": _parquet}
    try:
        reader = readers.get(path.suffix.lower())
        for line, row in reader(path) if reader else _delimited(path, required):
            if missing := [column for column in required if column not in row]:
                raise PiccaError(f"Line {line} of {path} has no `{missing[0]}`, only: {', '.join(row)}.")
            yield line, row
    except UnicodeDecodeError as error:
        raise PiccaError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from error
    except (OSError, csv.Error, pa.ArrowException) as error:
        raise PiccaError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or first_line(error)}."
        ) from error


def _delimited(path: Path, required: Sequence[str]) -> Rows:
    with path.open(encoding="utf-8-sig", newline="") as file:
        header_line, delimiter, header = _find_header(path, file, required)
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True)
        for cells in reader:
            line, cells = header_line + reader.line_num, [cell.strip() for cell in cells]
            named = list(itertools.zip_longest(header, cells, fillvalue=""))
            if any(cells[len(header) :]):
                raise PiccaError(
                    f"Line {line} of {path} has {len(cells)} cells under {len(header)} columns. "
                    f"Put quotes around text that holds {delimiter!r}."
                )
            if any(cells):
                yield line, {column: cell for column, cell in named if column}


def _find_header(path: Path, lines: Iterable[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(itertools.islice(lines, HEADER_SEARCH_LINES), 1):
        for delimiter in DELIMITERS:
            header = [_column(cell) for cell in next(csv.reader([line], delimiter=delimiter), [])]
            if set(required) <= set(header):
                if repeated := [name for name in header if name and header.count(name) > 1]:
                    raise PiccaError(f"{path} has two columns called `{repeated[0]}`. Rename one.")
                return number, delimiter, header
    raise PiccaError(f"{path} needs a header line with the columns: {', '.join(required)}.")


def _json_lines(path: Path) -> Rows:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                try:
                    yield number, {_column(name): value for name, value in json.loads(line).items()}
                except (json.JSONDecodeError, AttributeError) as error:
                    raise PiccaError(f"Line {number} of {path} is not a JSON object.") from error


def _parquet(path: Path) -> Rows:
    rows = (row for batch in pq.ParquetFile(path).iter_batches(1024) for row in batch.to_pylist())
    for number, row in enumerate(rows, 1):
        yield number, {_column(name): value for name, value in row.items()}


def _column(name: str) -> str:
    return name.strip().lower()
