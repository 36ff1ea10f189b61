"""What a source of training data yields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Blob:
    """A file, loose or in an archive."""

    name: str
    read: Callable[[], bytes]


@dataclass(frozen=True)
class Sample:
    picture: Blob
    caption: str
    sketch: Blob | None = None

    @property
    def name(self) -> str:
        return self.picture.name


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str
    detail: str = ""


Samples = Iterator[Sample | Skipped]
