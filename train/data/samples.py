"""What a source of training data yields."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any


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


@dataclass(frozen=True)
class Share:
    """One process's part of the reading. `gather` joins a list from each process, and all must call it."""

    rank: int = 0
    processes: int = 1
    gather: Callable[[list[Any]], list[Any]] = list

    def of(self, samples: Samples) -> Samples:
        return (item for item in samples if zlib.crc32(ascii(item.name).encode()) % self.processes == self.rank)


EVERYTHING = Share()
