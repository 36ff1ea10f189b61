"""The paper's three public sets: which of their files we need, and how their captions find their pictures.

BLIP3o-60k is plain WebDataset, and needs no reader of its own.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from random import Random

from filelock import FileLock
from huggingface_hub import list_repo_files

from ivcot_core.errors import IVCoTError
from ivcot_core.files import atomic_write
from ivcot_core.loading.sources import Repository, Store

from .files import Listing, is_picture, is_tar, tar_members
from .samples import Sample, Samples, Share, Skipped
from .tables import json_records, text_field

SHAREGPT_INDEX = "text_to_image.json"
_SHAREGPT_ARCHIVES = "text_to_image_part_*.tar"
ECHO_PARTS = {
    "Instruction-Following-Image.jsonl": "Instruction-Following-Image",
    "conflict.jsonl": "Surrel-Fantasy-Image",
}


@dataclass(frozen=True)
class PublicSet:
    hub_id: str
    revision: str | None
    needed: tuple[str, ...]
    licence: str = "see its data set card"


PUBLIC_SETS = {
    "blip3o-60k": PublicSet("BLIP3o/BLIP3o-60k", "f7316b0aa446338ee1707484924aa59457b4bbf3", ("*.tar",), "Apache-2.0"),
    "sharegpt-4o-image": PublicSet(
        "FreedomIntelligence/ShareGPT-4o-Image",
        "f9bcb9494e562f3b6d46585bda0e7f0f0d6ec43f",
        (SHAREGPT_INDEX, _SHAREGPT_ARCHIVES),
    ),
    "echo-4o-image": PublicSet(
        "Yejy53/Echo-4o-Image",
        None,
        (*(f"*{index}" for index in ECHO_PARTS), *(f"{folder}/images/*.tar.gz" for folder in ECHO_PARTS.values())),
    ),
}


def download_set(name: str, store: Store) -> Listing:
    """The set's text-to-image files, downloaded where they are missing. Once complete, it needs no network."""
    public = PUBLIC_SETS[name]
    repository = Repository(store, public.hub_id, public.revision, repo_type="dataset")
    contents = repository.folder / ".contents.json"
    if not contents.exists():
        try:
            files = list_repo_files(public.hub_id, revision=public.revision, repo_type="dataset")
        except Exception as error:  # the hub client's network errors share no narrow base
            raise IVCoTError(
                f"Could not list {public.hub_id} on the hub: {error}. Check the connection, or give the folder of a "
                "download in place of the name."
            ) from error
        contents.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(contents.with_suffix(".lock")), atomic_write(contents) as partial:  # every process gets here
            partial.write_text(json.dumps(sorted(files)))
    needed = [file for file in json.loads(contents.read_bytes()) if any(fnmatch(file, p) for p in public.needed)]
    return {f"{name}/{file}": repository.file(file) for file in needed}


def is_indexed(path: Path) -> bool:
    """Whether a file is ShareGPT's or Echo's, the parts that need input pictures included."""
    in_echo = not {*ECHO_PARTS.values(), "Multi-Reference-Image"}.isdisjoint(path.parts)
    return in_echo or path.name.startswith(("text_to_image_part_", "text_and_image_to_image"))


class _Index:
    """Pictures are matched by base name, which is unique among the archives of one index."""

    def __init__(self, path: Path, caption_field: str) -> None:
        self.name, self.found = path.name, set[str]()
        self.captions: dict[str, str] = {}
        for place, record in json_records(path):
            caption = "" if record.get(caption_field) is None else text_field(place, record, caption_field)
            self.captions[PurePosixPath(text_field(place, record, "output_image")).name] = caption

    def read(self, name: str, archive: Path, wanted: Collection[str]) -> Samples:
        for file in tar_members(name, archive):
            if (picture := PurePosixPath(file.name).name) in self.captions and picture not in self.found:
                self.found.add(picture)
                if picture in wanted:
                    yield Sample(file, self.captions[picture])
            elif is_picture(file.name):
                yield Skipped(file.name, "no caption", f"not in {self.name}")

    def unfound(self) -> Samples:
        missing = (picture for picture in self.captions if picture not in self.found)
        return (Skipped(f"{self.name}: {picture}", "no picture", "in none of the archives") for picture in missing)


def sharegpt_samples(path: Path, listing: Listing) -> Samples:
    index = _Index(path, "input_prompt")
    for name, archive in listing.items():
        if fnmatch(archive.name, _SHAREGPT_ARCHIVES):
            yield from index.read(name, archive, index.captions)
    yield from index.unfound()


class Echo:
    """Its archives are compressed, so each is read by one process, once, and a draw is made from the indexes.

    Both parts number their pictures from zero, so each index reads its own part's archives only.
    """

    def __init__(self, indexes: Sequence[Path], listing: Listing, share: Share) -> None:
        self._indexes, self._share = [_Index(path, "instruction") for path in indexes], share
        self._archives = [
            (index, name, path)
            for index in self._indexes
            for name, path in listing.items()
            if is_tar(name) and ECHO_PARTS[index.name] in path.parts
        ][share.rank :: share.processes]
        self.taken = 0  # by all processes

    def samples(self, limit: int | None = None, seed: int = 0) -> Samples:
        """Of the pictures that exist, the first `limit` in a seeded order. Only missing ones cause a second pass."""
        order = [(index, picture) for index in self._indexes for picture in sorted(index.captions)]
        Random(seed).shuffle(order)
        yield from self._pass(first := order[:limit])
        for index in self._indexes:
            index.found = set(self._share.gather(list(index.found)))
            yield from self._share.of(index.unfound())
        drawn = [(index, picture) for index, picture in order if picture in index.found][:limit]
        self.taken = len(drawn)
        if replacements := set(drawn).difference(first):
            for index in self._indexes:
                index.found.clear()
            yield from (item for item in self._pass(replacements) if isinstance(item, Sample))

    def _pass(self, pictures: Collection[tuple[_Index, str]]) -> Samples:
        for index, name, path in self._archives:
            yield from index.read(name, path, {picture for owner, picture in pictures if owner is index})
