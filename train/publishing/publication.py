"""What is published of a model: weights that load on any computer, and the scores that go with them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ivcot_core.errors import IVCoTError
from ivcot_core.files import read_text
from ivcot_core.loading.add_on import AddOn
from ivcot_core.loading.catalog import RELEASES
from ivcot_core.loading.checkpoint import write_add_on, write_checkpoint
from ivcot_core.loading.load import StoredModel, open_model
from ivcot_core.loading.locate import CHECKPOINT_FILE, locate
from ivcot_core.loading.sources import Store
from ivcot_core.model.config import Description
from ivcot_core.model.network import Network

from ..teaching.report import TEXT_FILE
from ..teaching.settings import work_folder
from .privacy import public_description, public_text
from .upload import Destination

_MOST_SCORE_BYTES = 200_000


@dataclass(frozen=True)
class Publication:
    """Its description and scores hold no path and no token."""

    model: Network | AddOn
    description: Description
    scores: list[str]  # in Markdown

    @classmethod
    def of(cls, model: str, score_files: Sequence[Path], destination: Destination, store: Store) -> "Publication":
        scores = list(map(_read_scores, score_files))
        if (file := locate(model, store)).is_pth:
            raise IVCoTError(f"{model} is in OpenUni's format. Publish a checkpoint that you trained or taught.")
        content = _portable(open_model(model, store), destination)
        description, path = content.description, file.fetch()
        taught = any(run.settings.get("command") == "teach" for run in description.provenance.runs[-1:])
        if taught and (report := work_folder(path) / TEXT_FILE).is_file():
            scores.insert(0, _read_scores(report))
        return cls(content, public_description(description), [public_text(text, description, path) for text in scores])

    @contextmanager
    def written(self, folder: Path) -> Iterator[Path]:
        """The checkpoint as a temporary file in `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".publishing-", dir=folder) as temporary:
            path = Path(temporary, CHECKPOINT_FILE)
            if isinstance(self.model, AddOn):
                write_add_on(path, replace(self.model, description=self.description))
            else:
                write_checkpoint(path, self.description, self.model.tokenizer.serialized, self.model.state_dict())
            yield path


def _portable(stored: StoredModel, destination: Destination) -> Network | AddOn:
    """An add-on stays one only if those who can download it can download its base too."""
    if stored.add_on is None:
        return stored.base
    name, about = stored.base_file.public_name, stored.base.description
    has_converted_parts = name in RELEASES and not (about.language_model.hub_id and about.vae.hub_id)
    if name and not has_converted_parts and destination.can_refer_to(name):
        stored.add_on.check(stored.base)
        return stored.add_on
    print(
        f"Others could not download this {stored.add_on.base.name}, so the add-on is merged with it.", file=sys.stderr
    )
    return stored.add_on.applied_to(stored.base)


def _read_scores(path: Path) -> str:
    if path.stat().st_size > _MOST_SCORE_BYTES or not (text := read_text(path).strip()):
        raise IVCoTError(
            f"{path} is empty or has more than {_MOST_SCORE_BYTES:,} bytes. Give the table that train.evaluate prints."
        )
    return text
