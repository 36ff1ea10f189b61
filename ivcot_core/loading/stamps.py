"""Telling that a file has changed, without reading it."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

Stamp = tuple[int, ...] | None
_seen: ContextVar[dict[Path, Stamp] | None] = ContextVar("seen", default=None)


def stamp(path: Path) -> Stamp:
    """It is empty for a folder, and None where there is nothing. A copy can keep a file's mtime, but not its ctime."""
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    return (found.st_size, found.st_mtime_ns, found.st_ctime_ns) if stat.S_ISREG(found.st_mode) else ()


def watched(path: Path) -> Path:
    """`path`, noted as one that the model being loaded depends on, whether or not it exists."""
    if (seen := _seen.get()) is not None:
        seen[path] = stamp(path)
    return path


@contextmanager
def watching() -> Iterator[dict[Path, Stamp]]:
    """Collects the stamp of every place where the block looks for a model's files."""
    seen: dict[Path, Stamp] = {}
    token = _seen.set(seen)
    try:
        yield seen
    finally:
        _seen.reset(token)
