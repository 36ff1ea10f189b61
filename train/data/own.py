"""Users' own layouts: pictures with text files, Hugging Face image folders and Parquet files, and WebDataset tars."""

import os
import posixpath
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Generic, TypeVar

from ivcot_core.errors import IVCoTError
from ivcot_core.files import decode_text

from .files import Listing, Spool, is_container, is_picture, is_tar, tar_members, zip_members
from .samples import Blob, Sample, Samples, Skipped
from .tables import by_column, captions_in, parquet_records, read_metadata

_T = TypeVar("_T")
_SKETCH = ".sketch"
_CAPTION_SUFFIXES = (".txt", ".caption")
_TABLES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


class _ByName(Generic[_T]):
    """Finds a file by its exact name or else as Windows and macOS would, ignoring case, if that leaves no doubt."""

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, _T]] = {}

    def _alike(self, name: str) -> dict[str, _T]:
        return self._entries.setdefault(unicodedata.normalize("NFC", name).casefold(), {})

    def add(self, name: str, value: _T) -> None:
        self._alike(name)[name] = value

    def get(self, name: str) -> _T | None:
        alike = self._alike(name)
        return next(iter(alike.values())) if len(alike) == 1 else alike.get(name)


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _is_sketch(name: str) -> bool:
    return is_picture(name) and _stem(name).lower().endswith(_SKETCH)


def _paired_with_text(files: Callable[[], Iterable[Blob]], keep: Callable[[Blob], Blob] = lambda blob: blob) -> Samples:
    """NAME.jpg with NAME.txt and perhaps NAME.sketch.png. It takes two passes, as the files may come in any order."""
    captions: _ByName[Blob] = _ByName()
    sketches: _ByName[Blob] = _ByName()
    unused: dict[str, None] = {}
    pictures: Counter[str] = Counter()
    for file in files():
        if file.name.lower().endswith(_CAPTION_SUFFIXES):
            captions.add(_stem(file.name) + file.name[len(_stem(file.name)) :].lower(), file)
            unused[file.name] = None
        elif _is_sketch(file.name):
            sketches.add(_stem(_stem(file.name)), keep(file))
        elif is_picture(file.name):
            pictures[_stem(file.name)] += 1
        else:
            yield Skipped(file.name, "other kind of file")
    for file in files():
        if not is_picture(file.name) or _is_sketch(file.name):
            continue
        stem = _stem(file.name)
        # NAME.jpg.txt is this picture's alone, so it comes first where NAME.txt would be ambiguous.
        bases = (file.name, stem) if pictures[stem] > 1 else (stem, file.name)
        found = [
            (base, blob) for base in bases for suffix in _CAPTION_SUFFIXES if (blob := captions.get(base + suffix))
        ]
        if not found:
            yield Skipped(file.name, "no caption", f"expected {posixpath.basename(stem)}.txt or a metadata row")
            continue
        base, caption = found[0]
        unused.pop(caption.name, None)
        if pictures[stem] > 1 and base == stem:
            yield Skipped(file.name, "ambiguous caption", f"another picture would take {caption.name} too")
            continue
        try:
            text = decode_text(caption.read(), caption.name)
        except (IVCoTError, OSError) as error:
            yield Skipped(file.name, "unreadable caption", str(error))
        else:
            yield Sample(file, text, sketches.get(stem))
    yield from (Skipped(name, "no picture", "or its picture has another caption") for name in unused)


def _is_table(name: str) -> bool:
    return posixpath.basename(name).lower() in _TABLES


def _captioned(picture: Blob, captions: list[str], sketch: Blob | None, table: str) -> Samples:
    yield from (Sample(picture, caption, sketch) for caption in captions)
    if not captions:
        yield Skipped(picture.name, "no caption", f"its row in {table} has none")


def _folder_samples(blobs: Iterable[Blob], caption_column: str | None) -> Samples:
    """A picture that a metadata file lists takes its caption from there."""
    loose = {blob.name: blob for blob in blobs}
    files: _ByName[Blob] = _ByName()
    for name, file in loose.items():
        files.add(name, file)
    for table in [loose.pop(name) for name in list(loose) if _is_table(name)]:
        for row in read_metadata(table, caption_column):
            paths = [f"{table.name}/../" + name.replace("\\", "/") for name in (row.picture, row.sketch)]
            names = list(map(posixpath.normpath, paths))
            picture, sketch = files.get(names[0]), files.get(names[1]) if row.sketch else None
            if not row.picture:
                yield Skipped(row.place, "no picture", "its file_name is empty")
            elif picture is None or (row.sketch and sketch is None):
                yield Skipped(names[0], "no picture", f"{table.name} names {row.sketch if picture else row.picture!r}")
            else:
                yield from _captioned(picture, row.captions, sketch, table.name)
            for used in filter(None, (picture, sketch)):
                loose.pop(used.name, None)
    yield from _paired_with_text(loose.values)


def _parquet_samples(name: str, path: Path, caption_column: str | None) -> Samples:
    """A cell holds a picture's file as it is, or under `bytes`, as Hugging Face's data sets have it."""
    without_picture = 0
    for number, (place, cells) in enumerate(parquet_records(path), start=1):
        record = by_column(cells)
        contents = {column: cell.get("bytes") if isinstance(cell, dict) else cell for column, cell in record.items()}
        files = {c: Blob(f"{name}/{number}", partial(bytes, v)) for c, v in contents.items() if isinstance(v, bytes)}
        sketch = files.pop("sketch", None)
        if "image" in record or len(files) != 1:
            picture = files.get("image")
        else:
            (picture,) = files.values()
        if picture:
            yield from _captioned(picture, captions_in(place, record, caption_column, required=True), sketch, name)
        else:
            without_picture += 1
    if without_picture:
        yield Skipped(name, "no picture", f"{without_picture:,} rows hold no picture's bytes in a column named image")


def may_hold_sketches(path: Path) -> bool:
    """A tar archive's names tell, and so does a Parquet file's first row. Other files are cheap to read whole."""
    if not os.path.isfile(path) or _is_table(path.name):
        return True
    if is_tar(path.name):
        return any(_is_sketch(file.name) for file in tar_members(path.name, path))
    if path.suffix.lower() == ".parquet":
        return any("sketch" in by_column(cells) for _, cells in islice(parquet_records(path), 1))
    return True


def own_samples(listing: Listing, caption_column: str | None) -> Samples:
    """Any mixture of the layouts. A zip archive is read as a folder is. Every file is used or reported."""
    files = {name: path for name, path in listing.items() if os.path.isfile(path)}
    yield from (Skipped(name, "dead link or unreadable folder") for name in listing if name not in files)
    containers = {name: path for name, path in files.items() if is_container(path.name) and not _is_table(name)}
    loose = [Blob(name, path.read_bytes) for name, path in files.items() if name not in containers]
    yield from _folder_samples(loose, caption_column)
    for name, path in containers.items():
        if is_tar(path.name):
            yield from _paired_with_text(partial(tar_members, name, path), Spool().keep)
        elif path.suffix.lower() == ".zip":
            yield from _folder_samples(zip_members(name, path), caption_column)
        else:
            yield from _parquet_samples(name, path, caption_column)
