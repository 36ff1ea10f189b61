"""From a model's name to its file, and from an add-on to the files that may be its base."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import IVCoTError
from ..model.config import Base
from .catalog import BUNDLED_MODELS, DC_AE, KNOWN_NAMES, OPENUNI_REPOSITORY, RELEASES
from .recognition import PART_FOLDERS, release_of
from .sources import Location, Repository, Source, Store, is_hub_id, user_cache
from .stamps import watched

CHECKPOINT_FILE = "model.safetensors"
FILE_SUFFIXES = (".pth", ".safetensors")


@dataclass(frozen=True)
class ModelFile:
    """A checkpoint or a .pth, which may still have to be downloaded."""

    source: Source
    name: str
    public_name: str | None = None  # a known name or a hub id, by which any computer can get the file

    @classmethod
    def at(cls, path: Path, public_name: str | None = None) -> "ModelFile":
        return cls(Source(path.parent), path.name, public_name)

    @property
    def is_pth(self) -> bool:
        return self.name.lower().endswith(".pth")

    def fetch(self) -> Path:
        return self.source.file(self.name)


def locate(model: Location, store: Store) -> ModelFile:
    """`model` is a known name, a checkpoint or OpenUni file, a finished run's folder, or a hub id."""
    if isinstance(model, str) and model in KNOWN_NAMES:
        return _public(model, store)
    path = Path(os.path.expanduser(model))
    if path.exists():
        return ModelFile.at(_result_of(path) if path.is_dir() else path)
    if isinstance(model, str) and is_hub_id(model) and path.suffix.lower() not in FILE_SUFFIXES:
        return _public(model, store)
    raise IVCoTError(f"There is no model {model}. Give a checkpoint file, a hub id or one of {', '.join(KNOWN_NAMES)}.")


def _result_of(run: Path) -> Path:
    if not (run / CHECKPOINT_FILE).exists() and (saves := list(run.glob(f"saves/step-*/{CHECKPOINT_FILE}"))):
        raise IVCoTError(
            f"The run in {run} has not finished. To try it as it is, give its newest save, {max(saves).parent}."
        )
    return run / CHECKPOINT_FILE


def _public(name: str, store: Store) -> ModelFile:
    if name in BUNDLED_MODELS:
        return ModelFile.at(BUNDLED_MODELS[name], BUNDLED_MODELS[name].stem)
    if name in RELEASES:
        return ModelFile(Repository(store, OPENUNI_REPOSITORY), RELEASES[name].finetuned_file, name)
    return ModelFile(Repository(store, name), CHECKPOINT_FILE, name)


def openuni_parts(pth: ModelFile, store: Store) -> list[Source]:
    """A .pth does not name its language model, Sana and VAE: they lie beside it, or are those of its release."""
    beside = [pth.source.folder / name for name in PART_FOLDERS]
    if not pth.public_name and all(watched(folder).is_dir() for folder in beside):
        return list(map(Source, beside))
    release = release_of(pth.source.folder / pth.name)
    return [Repository(store, hub_id) for hub_id in (release.mllm, release.sana, DC_AE)]


def base_candidates(base: Base, add_on: Path, store: Store) -> Iterator[ModelFile]:
    """The files that may be the base of the add-on at `add_on`, likeliest first. Only a fingerprint can tell."""
    if base.name in KNOWN_NAMES or is_hub_id(base.name):
        yield _public(base.name, store)
        return
    if Path(base.name).name != base.name:
        raise IVCoTError(f"{add_on} is damaged: it names its base by a path. Copy it again.")
    seen = {add_on.resolve()}
    for path in _paths_of(base, add_on, store):
        if path.is_file() and path.resolve() not in seen:
            seen.add(path.resolve())
            yield ModelFile.at(path)
    yield from (_public(name, store) for name, release in RELEASES.items() if base.name == release.finetuned_file)


def _paths_of(base: Base, add_on: Path, store: Store) -> Iterator[Path]:
    for note in _notes(base, store):
        with suppress(OSError, ValueError, TypeError):  # a note is only a hint
            yield from [Path(json.loads(line)) for line in note.read_bytes().splitlines()]
    yield from (folder / base.name for folder in add_on.absolute().parents)
    for folder in store.folders:  # unlike pathlib's, this glob follows links to folders
        yield from map(
            Path, sorted(glob.glob(f"{glob.escape(str(folder))}/**/{glob.escape(base.name)}", recursive=True))
        )


def remember_base(base: Base, path: Path, store: Store) -> None:
    """Note where a local base lies, so that its add-ons work anywhere on this computer and need hold no path."""
    line = json.dumps(str(path.absolute())).encode()
    for note in _notes(base, store):
        with suppress(OSError):  # the folder may be read-only
            note.parent.mkdir(parents=True, exist_ok=True)
            if not note.exists() or line not in note.read_bytes().splitlines():
                with note.open("ab") as file:
                    file.write(line + b"\n")


def _notes(base: Base, store: Store) -> list[Path]:
    return [folder / ".bases" / base.fingerprint for folder in (store.folders[0], user_cache())]
