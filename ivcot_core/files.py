"""Reading users' text files, and writing files so that a crash leaves either the old content or the new."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import IVCoTError

PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def decode_text(content: bytes, name: str) -> str:
    """Line ends of any system become \\n."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise IVCoTError(f"{name} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def read_text(path: Path) -> str:
    return decode_text(path.read_bytes(), str(path))


def read_prompt_lines(path: Path) -> dict[str, str]:
    """A file's prompts, each under a label that tells the user where it stands."""
    lines = enumerate(read_text(path).split("\n"), start=1)
    if not (prompts := {f"{path}, line {number}": line.strip() for number, line in lines if line.strip()}):
        raise IVCoTError(f"{path} holds no prompts. Write one on each line.")
    if broken := [place for place, prompt in prompts.items() if "\0" in prompt]:
        raise IVCoTError(f"{broken[0]} holds NUL characters, so it is UTF-16 or no text at all. Save it as UTF-8.")
    return prompts


def readable_size(size: float) -> str:
    """A number of bytes, for messages."""
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{math.ceil(size / 1e3)} kB"


def refuse_existing(path: Path, remedy: str) -> None:
    if path.exists():
        raise IVCoTError(f"{path} already exists. Choose another name, or {remedy}.")


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """A temporary name to write to, which becomes `path` once the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        flush_to_disk(partial)
        partial.replace(path)
    except OSError as error:
        raise IVCoTError(f"Could not write {path}: {error}") from error
    finally:
        partial.unlink(missing_ok=True)
