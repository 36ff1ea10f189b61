"""Where a model's files are: in a folder the user named, in a models folder, or on the hub."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from huggingface_hub import list_repo_files, parse_safetensors_file_metadata, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError

from ..errors import IVCoTError
from ..files import readable_size
from ..model.config import Config
from .catalog import PUBLISHED
from .download import HubFile, Progress
from .stamps import watched
from .weights import read_metadata

Location = str | os.PathLike[str]
_Result = TypeVar("_Result")
_PACK = Path(__file__).absolute().parents[2]


def is_hub_id(text: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text, flags=re.ASCII) is not None


def http_status(error: Exception) -> int | None:
    """Before version 1, the hub client lets some refusals through as errors of `requests`."""
    return getattr(getattr(error, "response", None), "status_code", None)


def advice_for(status: int, if_denied: str) -> str:
    """What to do about an HTTP error from the hub."""
    return "It is busy or down, so try again in a few minutes" if status in (408, 429) or status >= 500 else if_denied


def user_cache() -> Path:
    return Path("~/.cache/ivcot").expanduser()


class MissingFileError(IVCoTError):
    """The folder or repository was reached, and does not have the file."""


class UnreachableError(IVCoTError):
    """A download failed before the hub could give or refuse the file."""


class Source:
    """A folder of model files."""

    hub_id: str | None = None
    revision: str | None = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, name: str) -> Path | None:
        """The file, if it is on this computer."""
        return self.folder / name if watched(self.folder / name).is_file() else None

    def existing(self, names: Sequence[str]) -> list[str]:
        """Those of `names` that the folder or repository has."""
        return [name for name in names if self.find(name)]

    def fetch(self, name: str) -> Path:
        raise self._missing(name)

    def file(self, name: str) -> Path:
        return self.find(name) or self.fetch(name)

    def files(self, names: Sequence[str]) -> list[Path]:
        """Large files that belong together."""
        return [self.file(name) for name in names]

    def missing_bytes(self, names: Sequence[str]) -> int:
        """What `files` would download."""
        return sum(self._bytes_to_fetch(name) for name in names if not self.find(name))

    def _bytes_to_fetch(self, name: str) -> int:
        raise self._missing(name)

    def _missing(self, name: str) -> MissingFileError:
        return MissingFileError(
            f"{self.folder / name} is missing. docs/models.md lists the files that each part needs."
        )

    def metadata(self, name: str) -> dict[str, str]:
        """The metadata of a safetensors file, without downloading its tensors."""
        return read_metadata(self.file(name))

    def config(self, name: str) -> Config:
        path = self.file(name)
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise IVCoTError(f"{path} is not a JSON config ({error}). Download it again.") from error

    def weight_files(self, name: str) -> list[Path]:
        """The safetensors file `name`, or the shards that its index lists."""
        return self._for_weights(name, self.files)

    def missing_weight_bytes(self, name: str) -> int:
        """What `weight_files` would download."""
        return self._for_weights(name, self.missing_bytes)

    def _for_weights(self, name: str, action: Callable[[Sequence[str]], _Result]) -> _Result:
        index = f"{name}.index.json"
        if not self.find(index):
            try:
                return action([name])
            except MissingFileError as missing:
                try:
                    self.file(index)
                except MissingFileError:
                    raise missing from None
        listing = self.config(index)
        try:
            shards = {Path(name).with_name(shard).as_posix() for shard in listing["weight_map"].values()}
        except (KeyError, AttributeError, TypeError, ValueError) as error:
            raise IVCoTError(f"{self.file(index)} does not list the files beside it. Download it again.") from error
        return action(sorted(shards))


@dataclass(frozen=True)
class Store:
    """The folders that are searched for hub repositories. Downloads go to the first."""

    folders: Sequence[Path]
    progress: Progress = lambda done, total: None
    announce: Callable[[str], object] | None = None  # is told each file and its size before it is downloaded
    wanted: list[Path] | None = None  # if given, `missing_bytes` only notes the files here, and needs no network

    @classmethod
    def at(cls, folders: Location | Sequence[Location] | None) -> "Store":
        """One folder or several. The default is $IVCOT_MODELS, or else the user's cache.

        In ComfyUI's custom_nodes, ComfyUI's models folder comes before the cache, so that nothing downloads twice.
        """
        if given := folders or os.environ.get("IVCOT_MODELS"):
            return cls([Path(f).expanduser() for f in ([given] if isinstance(given, str | os.PathLike) else given)])
        in_comfyui = _PACK.parent.name == "custom_nodes"
        return cls([_PACK.parent.with_name("models") / "ivcot", user_cache()] if in_comfyui else [user_cache()])

    def open(self, location: Location) -> Source:
        """A folder or, where there is none of that name, a hub id."""
        if Path(location).is_dir():
            return Source(Path(location))
        if isinstance(location, str) and is_hub_id(location):
            return Repository(self, location)
        raise IVCoTError(f"{location} is neither a folder nor a hub id such as OpenGVLab/InternVL3-2B.")


class Repository(Source):
    """A hub repository. The network is used only for a file that is nowhere on this computer."""

    hub_id: str

    def __init__(self, store: Store, hub_id: str, revision: str | None = None, repo_type: str = "model") -> None:
        if not is_hub_id(hub_id):
            raise IVCoTError(f"{hub_id!r} is not a hub id such as OpenGVLab/InternVL3-2B.")
        super().__init__(store.folders[0] / hub_id)
        self.hub_id, self._store, self._repo_type = hub_id, store, repo_type
        self.revision = revision or (PUBLISHED[hub_id].revision if hub_id in PUBLISHED else None)

    def find(self, name: str) -> Path | None:
        # OpenUni's .pth files have names of their own, so they may also lie loose in a models folder.
        subfolders = [self.hub_id, self.hub_id.split("/")[1], *([""] if name.endswith(".pth") else [])]
        candidates = [folder / subfolder / name for folder in self._store.folders for subfolder in subfolders]
        cached = try_to_load_from_cache(self.hub_id, name, revision=self.revision, repo_type=self._repo_type)
        if isinstance(cached, str):
            candidates.append(Path(cached))
        return next((path for path in candidates if watched(path).is_file()), None)

    def files(self, names: Sequence[str]) -> list[Path]:
        if len(missing := [name for name in names if not self.find(name)]) > 1:
            self._announce(missing, f"{len(missing)} files")
        return super().files(names)

    def existing(self, names: Sequence[str]) -> list[str]:
        with self._reaching(names[-1]):
            listed = list_repo_files(self.hub_id, revision=self.revision, repo_type=self._repo_type)
        return [name for name in names if name in listed]

    def fetch(self, name: str) -> Path:
        self._announce([name], name)
        with self._reaching(name) as target:
            self._on_hub(name).download(target)
        return watched(target)

    def _announce(self, names: Sequence[str], subject: str) -> None:
        if self._store.announce:
            size = readable_size(self.missing_bytes(names))
            self._store.announce(f"Downloading {size} of {self.hub_id} ({subject}) to {self.folder}.")

    def metadata(self, name: str) -> dict[str, str]:
        if self.find(name):
            return super().metadata(name)
        with self._reaching(name):
            header = parse_safetensors_file_metadata(
                self.hub_id, name, revision=self.revision, repo_type=self._repo_type
            )
        return header.metadata

    def _bytes_to_fetch(self, name: str) -> int:
        if self._store.wanted is not None:
            self._store.wanted.append(self.folder / name)
            return 0
        with self._reaching(name) as target:
            return self._on_hub(name).missing_bytes(target)

    def _on_hub(self, name: str) -> HubFile:
        return HubFile(self.hub_id, name, self.revision, self._repo_type, self._store.progress)

    @contextmanager
    def _reaching(self, name: str) -> Iterator[Path]:
        """Gives the file's place on this computer, and explains what goes wrong on the hub."""
        target = self.folder / name
        try:
            yield target
        except EntryNotFoundError as error:
            raise MissingFileError(f"The hub repository {self.hub_id} has no {name}.") from error
        except Exception as error:  # the hub client's errors share no narrower base across its versions
            if status := http_status(error):
                advice = advice_for(status, "Check the name, and run `hf auth login` if the repository is private")
                raise IVCoTError(
                    f"The hub refused {name} of {self.hub_id} (HTTP {status}). {advice}; or put the file at {target} "
                    "yourself."
                ) from error
            raise UnreachableError(
                f"Could not download {name} of {self.hub_id}: {error}. Check the connection and free disk space and "
                f"try again, which continues the download; or put the file at {target} yourself."
            ) from error
