"""The folder of prepared data. docs/training.md specifies its format.

Latents are kept in shards that never change, under hashes of the pictures' files. The index, written last,
lists the samples that the sources hold now, so an edited caption or a removed picture leaves nothing stale.
"""

import hashlib
import json
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ivcot_core.errors import IVCoTError
from ivcot_core.loading.weights import write_safetensors
from ivcot_core.model.config import Config

from ..records import read_record, require_same, write_record
from .pictures import Crop
from .samples import Sample
from .settings import LINES

FORMAT_VERSION = 1
_SETTINGS, _INDEX, _SHARDS = "settings.json", "index.json", "latents"
_BLANK = "blank"  # a tensor in a shard, with one value for each key in sorted order
_T = TypeVar("_T")


@dataclass(frozen=True)
class CacheSettings:
    """All that the data depends on, besides the sources."""

    vae: str
    size: int
    multiple: int
    crop: Crop
    sketch: Config
    echo_by_index: bool = False  # release 0.1.0 drew from Echo's archives, and its folders keep that draw

    @property
    def signal(self) -> str:
        return self.sketch.get("signal", LINES)


class Latents(NamedTuple):
    pair: Tensor  # [2, channels, rows, columns], picture then sketch
    cut: float  # the share of the picture that cropping removed
    blank: bool  # whether the sketch has no lines


class Stored(NamedTuple):
    shard: str
    rows: int
    columns: int
    cut: float


class Entry(NamedTuple):
    name: str
    caption: str
    key: str
    own_sketch: bool
    shard: str
    rows: int
    columns: int
    cut: float


def sample_key(sample: Sample) -> str:
    """From the files' content, so that it outlasts copying and renaming, and no edit."""
    digests = [hashlib.sha256(blob.read()).digest() for blob in (sample.picture, sample.sketch) if blob]
    return hashlib.sha256(b"".join(digests)).hexdigest()[:24]


def _shards(folder: Path) -> list[Path]:
    return sorted((folder / _SHARDS).glob("*.safetensors"))


def _checked(kind: type[_T], record: object, folder: Path) -> _T:
    try:
        return TypeAdapter(kind).validate_python(record)
    except ValidationError as error:
        raise IVCoTError(f"The records in {folder} are damaged. Prepare the data again, in a new folder.") from error


def stored_settings(folder: Path) -> CacheSettings | None:
    """How the latents in `folder` were made, if it has any yet."""
    begun = (folder / _SETTINGS).exists() and _shards(folder)
    return _checked(CacheSettings, read_record(folder / _SETTINGS, FORMAT_VERSION), folder) if begun else None


def stored_sources(folder: Path) -> dict[str, set[str]]:
    """Each source of the data in `folder`, with its samples' keys. A source has none until it has been indexed."""
    if not ((folder / _SETTINGS).exists() and _shards(folder)):
        return {}
    sources: dict[str, set[str]] = {name: set() for name in read_record(folder / _SETTINGS, FORMAT_VERSION)["sources"]}
    with suppress(IVCoTError):
        for entry in PreparedData(folder).entries:
            sources.get(entry.name.partition("/")[0], set()).add(entry.key)
    return sources


def claim(folder: Path, settings: CacheSettings, sources: list[str]) -> None:
    """Start a cache, or check that the one in `folder` was made with these settings from no other sources."""
    wanted = {name: value for name, value in asdict(settings).items() if value is not False}
    if (folder / _SETTINGS).exists() and _shards(folder):
        stored = read_record(folder / _SETTINGS, FORMAT_VERSION)
        require_same(f"The data in {folder} was prepared", stored, wanted)
        if dropped := [source for source in stored["sources"] if source not in sources]:
            raise IVCoTError(f"{folder} holds data from {', '.join(dropped)}. Name that too, or choose another --out.")
    else:
        for name in (_SETTINGS, _INDEX):
            if (folder / name).exists():
                read_record(folder / name, FORMAT_VERSION)  # refuses a file that is someone else's
    write_record(folder / _SETTINGS, FORMAT_VERSION, {**wanted, "sources": sources})


def stored_latents(folder: Path) -> Iterator[tuple[str, Stored]]:
    for path in _shards(folder):
        try:
            with safe_open(path, framework="pt") as shard:
                for key, cut in shard.metadata().items():
                    _, _, rows, columns = shard.get_slice(key).get_shape()
                    yield key, Stored(path.name, rows, columns, float(cut))
        except SafetensorError:
            print(f"{path} is damaged; its pictures will be encoded again.")


def blank_sketches(folder: Path) -> dict[str, bool]:
    """For each key whose shard records it, whether the sketch is blank."""
    blank: dict[str, bool] = {}
    for path in _shards(folder):
        with suppress(SafetensorError), safe_open(path, framework="pt") as shard:
            blank.update(zip(sorted(shard.metadata()), shard.get_tensor(_BLANK).tolist(), strict=True))
    return blank


def write_shard(folder: Path, latents: dict[str, Latents]) -> None:
    tensors = {key: item.pair.half().contiguous() for key, item in latents.items()}
    tensors[_BLANK] = torch.tensor([latents[key].blank for key in sorted(latents)])
    cuts = {key: f"{item.cut:.3f}" for key, item in latents.items()}
    write_safetensors(folder / _SHARDS / f"{uuid.uuid4().hex}.safetensors", tensors, cuts)


def write_index(folder: Path, entries: list[Entry]) -> None:
    """The order and the fingerprint do not depend on how the work was split or resumed."""
    digest = hashlib.sha256((folder / _SETTINGS).read_bytes())
    for entry in (ordered := sorted(entries)):
        digest.update(json.dumps([entry.name, entry.caption, entry.key]).encode())
    write_record(folder / _INDEX, FORMAT_VERSION, {"fingerprint": digest.hexdigest(), "samples": ordered}, indent=None)


class PreparedData:
    def __init__(self, folder: Path) -> None:
        if not (folder / _INDEX).is_file():
            state = "is not finished" if (folder / _SETTINGS).exists() else "holds no prepared data"
            raise IVCoTError(f"{folder} {state}. Run `python -m train.prepare SOURCE --model MODEL --out {folder}`.")
        settings, index = (read_record(folder / name, FORMAT_VERSION) for name in (_SETTINGS, _INDEX))
        made = _checked(CacheSettings, settings, folder)
        self.entries = _checked(list[Entry], index.get("samples"), folder)
        self.folder, self.vae, self.size, self.signal = folder, made.vae, made.size, made.signal
        self.sources = settings.get("sources", [])
        self.fingerprint = str(index.get("fingerprint"))
        self.sketch: Config = made.sketch
        if self.signal == LINES and (own := sum(entry.own_sketch for entry in self.entries)):
            mixed = own < len(self.entries)
            self.sketch = (
                made.sketch | {"own_sketches": own} if mixed else {"detector": None, "lines": "white on black"}
            )

    def check(self) -> None:
        """Every shard must open. One that was cut short does not."""
        for entry in {entry.shard: entry for entry in self.entries}.values():
            self.latents(entry)

    def latents(self, entry: Entry) -> Tensor:
        """[2, channels, rows, columns]: the picture's and the sketch's, scaled for the denoiser."""
        path = self.folder / _SHARDS / entry.shard
        try:
            with safe_open(path, framework="pt") as shard:
                return shard.get_tensor(entry.key).float()
        except (SafetensorError, FileNotFoundError) as error:
            raise IVCoTError(f"{path} is missing or damaged. Run the same train.prepare command to mend it.") from error
