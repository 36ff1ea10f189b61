"""A benchmark's pictures: where each goes, its seed, and the record that says how the folder was made."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ivcot_core.errors import IVCoTError

from ..records import read_record, require_same, write_record

RECORD_FILE = "evaluation.json"
_FORMAT = 1
_OWN_LEFTOVERS = {".lock", f".{RECORD_FILE}.partial"}


@dataclass(frozen=True)
class Prompt:
    place: str  # file and line, for messages
    text: str
    pictures: Sequence[Path]  # relative to the output folder
    entry: Any  # what the folder's record keeps of it


# GenEval is one list. CompBench has one for each category.
PromptLists = Mapping[str, Sequence[Prompt]]


@dataclass(frozen=True)
class Manifest:
    """How a folder was made. `model` is only a label: `settings` holds the fingerprint."""

    model: str
    settings: dict[str, Any]
    lists: dict[str, list[Any]]


def picture_seed(seed: int, list_name: str, prompt: int, picture: int) -> int:
    digest = hashlib.sha256(f"{seed}/{list_name}/{prompt}/{picture}".encode()).digest()
    return int.from_bytes(digest[:8])


def read_manifest(folder: Path, benchmark: str) -> Manifest:
    path = folder / RECORD_FILE
    if not path.is_file():
        raise IVCoTError(f"{folder} has no {RECORD_FILE}. Give the --out folder of the {benchmark} command.")
    try:
        manifest = Manifest(**read_record(path, _FORMAT))
    except TypeError as error:
        raise IVCoTError(f"{path} is damaged or is another program's file. Choose another folder.") from error
    if (found := manifest.settings.get("benchmark")) != benchmark:
        raise IVCoTError(f"{folder} holds {found} pictures, not {benchmark} pictures. Choose another folder.")
    return manifest


def labelled_manifests(folders: Sequence[Path], benchmark: str) -> dict[Path, tuple[str, Manifest]]:
    """A folder goes by its model's name, and by its own too where several have that model."""
    manifests = {folder: read_manifest(folder, benchmark) for folder in folders}
    uses = Counter(manifest.model for manifest in manifests.values())
    return {folder: (m.model + f" in {folder}" * (uses[m.model] > 1), m) for folder, m in manifests.items()}


def claim(out: Path, wanted: Manifest) -> None:
    """Start `out`, or check that it was started in the same way. Lists that it lacks are added."""
    if (out / RECORD_FILE).exists():
        stored = read_manifest(out, wanted.settings["benchmark"])
        require_same(f"{out} was drawn", stored.settings, wanted.settings)
        for name, entries in wanted.lists.items():
            if stored.lists.get(name, entries) != entries:
                raise IVCoTError(f"{out} was drawn from other {name} prompts. Use the same, or choose another --out.")
        for name in wanted.lists.keys() - stored.lists.keys():
            _refuse_contents(out / name)
        wanted = Manifest(stored.model, stored.settings, stored.lists | wanted.lists)
    else:
        _refuse_contents(out)
    write_record(out / RECORD_FILE, _FORMAT, vars(wanted))


def _refuse_contents(folder: Path) -> None:
    if found := sorted({path.name for path in folder.glob("*")} - _OWN_LEFTOVERS):
        raise IVCoTError(f"{folder} holds {found[0]}, which this command did not make. Choose another --out.")


def refuse_other_files(pictures: Iterable[Path]) -> None:
    """The official scorers take whatever lies beside the pictures for one of them."""
    expected = set(pictures)
    for folder in sorted({path.parent for path in expected}):
        if others := sorted(set(folder.glob("*")) - expected):
            raise IVCoTError(f"{others[0]} is not one of the pictures, and would upset the scorer. Move it away.")
