"""The small versioned JSON files that say how a folder of data or a run was made."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ivcot_core.errors import IVCoTError
from ivcot_core.files import atomic_write

_VERSION_KEY = "ivcot_format"
WAIT = "Wait for it, or choose another --out."


def write_record(path: Path, version: int, fields: Mapping[str, Any], indent: int | None = 2) -> None:
    with atomic_write(path) as partial, partial.open("w") as file:
        json.dump({_VERSION_KEY: version, **fields}, file, indent=indent)


def read_record(path: Path, version: int) -> dict[str, Any]:
    try:
        fields = json.loads(path.read_bytes())
        found = fields.pop(_VERSION_KEY)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise IVCoTError(f"{path} is damaged or is another program's file. Choose another folder.") from error
    if found != version:
        raise IVCoTError(f"{path} has format {found}, and this release reads {version}. Update IV-CoT.")
    return fields


def require_same(subject: str, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    if changes := [
        f"{name} {stored.get(name)} (now {value})" for name, value in wanted.items() if stored.get(name) != value
    ]:
        raise IVCoTError(f"{subject} with {', '.join(changes)}. Use the same again, or choose another --out.")


@contextmanager
def exclusive(folder: Path, remedy: str = WAIT) -> Iterator[None]:
    """Hold `folder` against other commands. The system releases the lock when the process dies, however it dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise IVCoTError(f"{folder} is in use by another command. {remedy}") from None
    try:
        yield
    finally:
        lock.release()
