"""The metadata.jsonl and metadata.csv of Hugging Face image folders, and other files of records."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ivcot_core.errors import IVCoTError
from ivcot_core.files import read_text

Record = dict[str, Any]
_CAPTION_COLUMNS = ("text", "caption", "prompt")


@dataclass(frozen=True)
class Row:
    picture: str
    caption: str
    sketch: str


def json_records(path: Path) -> Iterator[tuple[str, Record]]:
    """The objects of a JSON array or of JSON lines, each with its place in the file, for messages."""
    text, decoder, place = read_text(path), json.JSONDecoder(), str(path)
    try:
        if text.lstrip().startswith("["):
            for number, record in enumerate(decoder.decode(text), start=1):
                yield (place := f"{path}, record {number}"), dict(record)
        else:
            for number, line in enumerate(text.split("\n"), start=1):
                place = f"{path}, line {number}"
                if line.strip():
                    yield place, dict(decoder.decode(line))
    except (ValueError, TypeError) as error:
        raise IVCoTError(f"{place} is not a JSON object ({error}).") from error


def parquet_records(path: Path) -> Iterator[tuple[str, Record]]:
    """The rows of a Parquet file, each with its place in the file, for messages."""
    from pyarrow import ArrowException, parquet  # slow to import, and needed by one command

    try:
        rows = (row for batch in parquet.ParquetFile(path).iter_batches(64) for row in batch.to_pylist())
        yield from ((f"{path}, row {number}", row) for number, row in enumerate(rows, start=1))
    except ArrowException as error:
        raise IVCoTError(f"{path} is cut short or is not a Parquet file ({error}). Download it again.") from error


def text_field(place: str, record: Record, name: str) -> str:
    if not isinstance(record.get(name), str):
        raise IVCoTError(f"{place} has no text under {name!r}.")
    return record[name]


def _column_name(cell: str) -> str:
    return "_".join(cell.lower().replace("-", " ").split()).replace("filename", "file_name")


def _csv_records(path: Path) -> Iterator[tuple[str, Record]]:
    """The header is the first row with a file_name cell, and the separator is the one that sets that cell apart."""
    text = read_text(path)
    for separator in ",;\t|":
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            header = next((row for row in rows if len(row) > 1 and "file_name" in map(_column_name, row)), None)
        except csv.Error:
            continue
        if header is None:
            continue
        try:
            for row in rows:
                place = f"{path}, line {rows.line_num}"
                if any(cell.strip() for cell in row[len(header) :]):
                    raise IVCoTError(f"{place} has more cells than the header. Quote captions that hold {separator!r}.")
                if any(cell.strip() for cell in row) and row != header:
                    yield place, dict(zip(header, row + [""] * len(header), strict=False))
        except csv.Error as error:
            raise IVCoTError(f"{path}, line {rows.line_num}, has a misplaced quotation mark ({error}).") from error
        return
    raise IVCoTError(f"{path} has no header with a file_name column and a caption column.")


def read_metadata(path: Path, caption_column: str | None) -> Iterator[Row]:
    wanted = [_column_name(caption_column)] if caption_column else _CAPTION_COLUMNS
    for place, cells in _csv_records(path) if path.suffix.lower() == ".csv" else json_records(path):
        record = {_column_name(name): "" if value is None else value for name, value in cells.items()}
        found = [name for name in wanted if name in record]
        if len(found) != 1:
            raise IVCoTError(
                f"{place} has the columns {', '.join(cells)}. Say which holds the caption with --caption-column."
            )
        record.setdefault("sketch_file_name", "")
        yield Row(*(text_field(place, record, name).strip() for name in ("file_name", found[0], "sketch_file_name")))
