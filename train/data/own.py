"""Users' own layouts: pictures with .txt captions, Hugging Face image folders and WebDataset tars."""

import posixpath
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Generic, TypeVar

from .files import Listing, Spool, archive_members, is_archive, is_picture
from .samples import Blob, Sample, Samples, Skipped
from .tables import read_metadata

_T = TypeVar("_T")
_SKETCH = ".sketch"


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
        if file.name.lower().endswith(".txt"):
            captions.add(_stem(file.name), file)
            unused[file.name] = None
        elif _is_sketch(file.name):
            sketches.add(_stem(_stem(file.name)), keep(file))
        elif is_picture(file.name):
            pictures[_stem(file.name)] += 1
    for file in files():
        if not is_picture(file.name) or _is_sketch(file.name):
            continue
        stem = _stem(file.name)
        if (caption := captions.get(stem)) is None:
            yield Skipped(file.name, "no caption", f"expected {posixpath.basename(stem)}.txt or a metadata row")
            continue
        unused.pop(caption.name, None)
        if pictures[stem] > 1:
            yield Skipped(file.name, "ambiguous caption", f"another picture would take {caption.name} too")
            continue
        try:
            text = caption.read().decode("utf-8-sig")
        except (UnicodeDecodeError, OSError) as error:
            yield Skipped(file.name, "unreadable caption", f"save {caption.name} as UTF-8 ({error})")
        else:
            yield Sample(file, text.replace("\r\n", "\n"), sketches.get(stem))
    yield from (Skipped(name, "no picture") for name in unused)


def own_samples(listing: Listing, caption_column: str | None) -> Samples:
    """Any mixture of the three layouts. A picture that a metadata file lists takes its caption from there."""
    loose = {name: Blob(name, path.read_bytes) for name, path in listing.items() if not is_archive(name)}
    files: _ByName[Blob] = _ByName()
    for name, file in loose.items():
        files.add(name, file)
    for table in [name for name in listing if posixpath.basename(name).lower() in ("metadata.csv", "metadata.jsonl")]:
        for row in read_metadata(listing[table], caption_column):
            names = [posixpath.normpath(f"{table}/../" + name.replace("\\", "/")) for name in (row.picture, row.sketch)]
            picture, sketch = files.get(names[0]), files.get(names[1]) if row.sketch else None
            if picture is None or (row.sketch and sketch is None):
                yield Skipped(names[0], "no picture", f"{table} names {row.sketch if picture else row.picture!r}")
            else:
                yield Sample(picture, row.caption, sketch)
            for used in filter(None, (picture, sketch)):
                loose.pop(used.name, None)
    yield from _paired_with_text(loose.values)
    for name, path in listing.items():
        if is_archive(name):
            yield from _paired_with_text(partial(archive_members, name, path), Spool().keep)
