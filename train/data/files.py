"""Walking folders and tar archives, with nothing unpacked."""

import os
import tarfile
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath

from PIL import Image

from ivcot_core.errors import IVCoTError

from .samples import Blob

# A source's files, by the name that reports use: the source's own name, then the path within it.
Listing = dict[str, Path]

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF")
_PICTURE_SUFFIXES = tuple(suffix for suffix, name in Image.registered_extensions().items() if name in _FORMATS)


def is_picture(name: str) -> bool:
    return name.lower().endswith(_PICTURE_SUFFIXES)


def is_archive(name: str) -> bool:
    return name.lower().endswith((".tar", ".tar.gz", ".tgz"))


def _is_system_file(part: str) -> bool:
    return part.startswith(".") or part in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def list_folder(folder: Path, label: str, ignored: Path) -> Listing:
    """Every file below `folder` and outside the `ignored` one. Linked folders are followed, each once."""
    listing: Listing = {}
    visited = {folder.resolve(), ignored.resolve()}
    for parent, folders, files in os.walk(folder, followlinks=True):
        targets = {Path(parent, name).resolve(): name for name in sorted(folders) if not _is_system_file(name)}
        folders[:] = [name for target, name in targets.items() if target not in visited]
        visited |= targets.keys()
        prefix = PurePosixPath(label, Path(parent).relative_to(folder).as_posix())
        listing |= {f"{prefix}/{name}": Path(parent, name) for name in sorted(files) if not _is_system_file(name)}
    return listing


def archive_members(name: str, path: Path) -> Iterator[Blob]:
    """The files of a tar archive, in one pass from start to end."""
    seen = set()
    try:
        with tarfile.open(path) as archive:
            stream = archive.fileobj
            compressed = not hasattr(stream, "raw")
            while member := archive.next():
                inner = PurePosixPath(member.name.lstrip("/"))
                if not member.isfile() or any(map(_is_system_file, inner.parts)):
                    continue
                if inner in seen:
                    raise IVCoTError(f"{path} holds two files named {inner}. Keep joined archives apart.")
                seen.add(inner)
                if compressed:  # cannot be returned to without decompressing from the start
                    read = partial(bytes, archive.extractfile(member).read())  # type: ignore[union-attr]
                else:
                    read = partial(_read_span, path, member.offset_data, member.size)
                yield Blob(f"{name}/{inner}", read)
            # tarfile takes a missing or damaged header for the end, where a whole archive has a block of zeros.
            if stream.tell() < archive.offset + tarfile.BLOCKSIZE or any(stream.read(tarfile.BLOCKSIZE)):
                raise tarfile.ReadError("it does not end as a tar archive does")
    except (tarfile.TarError, EOFError, zlib.error) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise IVCoTError(f"{path} is cut short or damaged ({cause}). Download it again, or move it away.") from error


def _read_span(path: Path, start: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)


class Spool:
    """Holds files from an archive on disk until they are wanted, for as long as any of them is."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def keep(self, blob: Blob) -> Blob:
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            return Blob(blob.name, partial(self._read, start, self._file.write(blob.read())))

    def _read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)
