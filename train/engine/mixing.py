"""The texts that a sample's Qs and Qm come from. The paper only drops captions, and by default so do we."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from ivcot_core.errors import IVCoTError
from ivcot_core.model.vocabulary import Vocabulary

from ..data.recombinations import Recombiner, always
from ..data.tables import json_records, text_field
from .settings import Settings, Stage2

# For a caption, one with its structure and another look, and one with its look and another structure.
Recombination = tuple[str, str]


@dataclass(frozen=True)
class Mixing:
    """Taking Qs and Qm from different texts teaches the generator to follow a swapped plan."""

    caption_dropout: float = 0.0
    recombined_share: float = 0.0
    recombine: Callable[[str, Random], Recombination | None] = lambda caption, rng: None
    fingerprint: str = ""  # of the file of recombinations
    coverage: float | None = None  # the share of the captions that have recombinations, if any were asked for

    def texts(self, caption: str, rng: Random) -> tuple[str | None, str | None]:
        """For Qs and for Qm. `None` is the unconditional text."""
        if rng.random() < self.caption_dropout:
            return None, None
        return (rng.random() < self.recombined_share and self.recombine(caption, rng)) or (caption, caption)


def recombiner_for(captions: set[str], vocabulary: Vocabulary | None) -> Recombiner:
    return Recombiner(captions, vocabulary.knows if vocabulary else always)


def _read_recombinations(path: Path) -> dict[str, list[Recombination]]:
    listed = defaultdict(list)
    for place, record in json_records(path):
        caption, structure, look = (text_field(place, record, key).strip() for key in ("caption", "structure", "look"))
        if not (caption and structure and look):
            raise IVCoTError(f"{place} has an empty caption, structure or look.")
        listed[caption].append((structure, look))
    return dict(listed)


def mixing_for(settings: Settings, captions: set[str], vocabulary: Vocabulary | None) -> Mixing:
    file = settings.recombinations if isinstance(settings, Stage2) else None
    listed = _read_recombinations(file) if file else {}
    fingerprint = hashlib.sha256(json.dumps(listed).encode()).hexdigest()[:16]
    if not isinstance(settings, Stage2) or not (file or settings.recombine):
        return Mixing(settings.caption_dropout, fingerprint=fingerprint)

    def from_file(caption: str, rng: Random) -> Recombination | None:
        return rng.choice(listed[caption]) if caption in listed else None

    from_words = None if file else recombiner_for(captions, vocabulary)
    coverage = from_words.coverage if from_words else len(captions & listed.keys()) / len(captions)
    if not coverage:
        raise IVCoTError(
            f"No caption in {file} is a caption of {settings.data}."
            if file
            else f"--recombine found no English caption that names a known object in {settings.data}."
        )
    return Mixing(settings.caption_dropout, settings.recombined_share, from_words or from_file, fingerprint, coverage)
