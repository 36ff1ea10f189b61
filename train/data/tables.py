"""The metadata and Parquet files of Hugging Face data sets, and other files of records."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from ivcot_core.errors import IVCoTError
from ivcot_core.files import decode_text, read_prompt_lines, read_text

from .samples import Blob

Record = dict[str, Any]
_CAPTION_COLUMNS = ("text", "caption", "captions", "prompt")


@dataclass(frozen=True)
class Row:
    place: str
    picture: str
    captions: list[str]
    sketch: str


def json_records(path: Path) -> Iterator[tuple[str, Record]]:
    """The objects of a JSON array or of JSON lines, each with its place in the file, for messages."""
    return _json_records(read_text(path), str(path))


def _json_records(text: str, path: str) -> Iterator[tuple[str, Record]]:
    decoder, place = json.JSONDecoder(), path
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


def parquet_records(path: Path | str, content: bytes | None = None) -> Iterator[tuple[str, Record]]:
    """The rows of a Parquet file, or of its `content`, each with its place in the file, for messages."""
    from pyarrow import ArrowException, parquet  # slow to import, and seldom needed

    try:
        file = parquet.ParquetFile(path if content is None else io.BytesIO(content))
        rows = (row for batch in file.iter_batches(64) for row in batch.to_pylist())
        yield from ((f"{path}, row {number}", row) for number, row in enumerate(rows, start=1))
    except ArrowException as error:
        raise IVCoTError(f"{path} is cut short or is not a Parquet file ({error}). Download it again.") from error


def text_field(place: str, record: Record, name: str) -> str:
    if not isinstance(record.get(name), str):
        raise IVCoTError(f"{place} has no text under {name!r}.")
    return record[name]


def read_prompt_list(path: Path) -> dict[str, str]:
    """By their places: the `prompt` column of a table or of JSON such as GenEval's, or else the file's lines."""
    if (suffix := path.suffix.lower()) in (".json", ".jsonl"):
        rows = json_records(path)
    elif suffix in (".csv", ".tsv"):
        rows = _csv_records(read_text(path), str(path), "prompt")
    elif suffix == ".parquet":
        rows = parquet_records(path)
    else:
        return read_prompt_lines(path)
    prompts = {place: text for place, row in rows if (text := text_field(place, by_column(row), "prompt").strip())}
    if not prompts:
        raise IVCoTError(f"{path} holds no prompts.")
    return prompts


def _column_name(cell: str) -> str:
    return "_".join(cell.lower().replace("-", " ").split()).replace("filename", "file_name")


def _csv_records(text: str, path: str, key: str = "file_name") -> Iterator[tuple[str, Record]]:
    """The header is the first row with a `key` cell, and the separator is the one that sets that cell apart."""
    for separator, least in [*product(",;\t|", [2]), (",", 1)]:
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            header = next((row for row in rows if len(row) >= least and key in map(_column_name, row)), None)
        except csv.Error:
            continue
        if header is None:
            continue
        try:
            for row in rows:
                place = f"{path}, line {rows.line_num}"
                if any(cell.strip() for cell in row[len(header) :]):
                    raise IVCoTError(f"{place} has more cells than the header. Quote texts that hold {separator!r}.")
                if any(cell.strip() for cell in row) and row != header:
                    yield place, dict(zip(header, row + [""] * len(header), strict=False))
        except csv.Error as error:
            raise IVCoTError(f"{path}, line {rows.line_num}, has a misplaced quotation mark ({error}).") from error
        return
    raise IVCoTError(f"{path} has no header with a {key} column.")


def by_column(cells: Record) -> Record:
    return {_column_name(name): "" if value is None else value for name, value in cells.items()}


def _caption_columns(record: Record, chosen: str | None) -> list[str]:
    return [name for name in ([_column_name(chosen)] if chosen else _CAPTION_COLUMNS) if name in record]


def captions_in(place: str, record: Record, column: str | None, required: bool) -> list[str]:
    """The cell holds one caption, a list of them or none. Unless it is `required`, the column may be missing."""
    found = _caption_columns(record, column)
    if len(found) > 1 or (required and not found):
        raise IVCoTError(
            f"{place} has the columns {', '.join(record)}. Say which holds the caption with --caption-column."
        )
    cell = record[found[0]] if found else []
    return [
        text.strip() for text in (cell if isinstance(cell, list) else [cell]) if isinstance(text, str) and text.strip()
    ]


def read_metadata(table: Blob, caption_column: str | None) -> Iterator[Row]:
    name, content = table.name, table.read()
    if name.lower().endswith(".parquet"):
        rows = parquet_records(name, content)
    else:
        rows = (_csv_records if name.lower().endswith(".csv") else _json_records)(decode_text(content, name), name)
    records = [(place, by_column(cells)) for place, cells in rows if any(cells.values())]
    in_no_row = not any(_caption_columns(record, caption_column) for _, record in records)
    for place, record in records:
        captions = captions_in(place, record, caption_column, required=in_no_row)
        record = {"sketch_file_name": ""} | record
        picture, sketch = (text_field(place, record, column).strip() for column in ("file_name", "sketch_file_name"))
        yield Row(place, picture, captions, sketch)
