"""A run's place in a line of models: the weights that it starts from, and the checkpoint that it leaves."""

from dataclasses import replace
from pathlib import Path

import torch

from ivcot_core.loading.add_on import AddOn, is_factor, merged
from ivcot_core.loading.catalog import BUNDLED_MODELS
from ivcot_core.loading.checkpoint import write_add_on, write_checkpoint
from ivcot_core.loading.frozen import LANGUAGE_MODEL, VAE
from ivcot_core.loading.load import open_model
from ivcot_core.loading.locate import remember_base
from ivcot_core.loading.sources import Store
from ivcot_core.loading.weights import Weights
from ivcot_core.model.config import Base, Config, Description, Provenance, Training
from ivcot_core.model.fingerprint import fingerprint
from ivcot_core.runtime.precision import in_memory

from ..data.licences import data_licences
from .dataset import Dataset
from .lora import from_peft, joined_factors, split_factors
from .recipe import Recipe
from .settings import Settings, Stage2


def _reaching(step: int, description: Description) -> Description:
    """A model from the middle of its last run says so."""
    *earlier, last = description.provenance.runs
    if step < last.settings["steps"]:
        last = replace(last, settings=last.settings | {"reached_step": step})
    return replace(description, provenance=replace(description.provenance, runs=(*earlier, last)))


class Lineage:
    """`network` is the model to start from, less the LoRA factors `adapters`, which the run goes on training."""

    def __init__(self, settings: Settings, dtype: torch.dtype) -> None:
        self._store = Store.at(settings.models_dir)
        stored = open_model(settings.model, self._store)
        self._file, add_on = stored.base_file, stored.add_on
        self._base_shapes = {name: weight.shape for name, weight in stored.base.state_dict().items()}
        rank = settings.lora_rank if isinstance(settings, Stage2) else 0
        trains_little = bool(rank) or not isinstance(settings, Stage2)
        automatic = trains_little and bool(add_on or self._file.public_name)
        self._writes_add_on = automatic if settings.save_as == "auto" else settings.save_as == "add-on"
        # A run resumes from its save's model, and a whole one would lose LoRA's factors and repeat frozen weights.
        self._saves_add_on = trains_little or self._writes_add_on
        self._kept: Weights = {}
        self.adapters: Weights = {}
        if add_on is None:
            self.network, self.fingerprint = stored.base, stored.base.fingerprint()
            base = Base(self._file.public_name or self._file.name, self.fingerprint)
            licence = "MIT" if base.name in BUNDLED_MODELS else "not recorded"
            self._earlier = Provenance(base, (), self.network.description.provenance.licences or {base.name: licence})
        else:
            add_on.check(stored.base)
            self._kept, self.adapters = split_factors({n: in_memory(w) for n, w in add_on.weights.items()}, rank)
            # Merged matrices may be rounded to the run's precision only if they are neither trained nor written.
            precision = dtype if trains_little and self._writes_add_on else torch.float32
            self.network = replace(add_on, weights=self._kept).applied_to(stored.base, precision)
            self.fingerprint = fingerprint(add_on.weights, salt=add_on.base.fingerprint)[:16]
            self._earlier = add_on.description.provenance

    def remember_base(self) -> None:
        if self._saves_add_on and not self._file.public_name:
            remember_base(self._earlier.require_base(self._file.name), self._file.fetch(), self._store)

    def recorded(self, description: Description, settings: Config, data: Dataset) -> Description:
        """`description` with this run added to its provenance."""
        summary = {
            "sources": [source for part in data.parts for source in part.sources],
            "samples": sum(len(part.entries) for part in data.parts),
            "fingerprint": data.identity["data"],
            "sketch": data.parts[0].sketch,
        }
        runs = (*self._earlier.runs, Training(settings, summary))
        licences = self._earlier.licences | {
            k: terms for part in data.parts for k, terms in data_licences(part).items()
        }
        return replace(description, provenance=replace(self._earlier, runs=runs, licences=licences))

    def untrained_bytes(self, recipe: Recipe, resumable: bool = False) -> int:
        """What `write` adds to the trained weights, at most."""
        if self._is_add_on(resumable):
            return sum(weight.nbytes for weight in self._kept.values())
        parts = {LANGUAGE_MODEL: recipe.description.language_model, VAE: recipe.description.vae}
        left_out = (*recipe.trainable, *(prefix for prefix, part in parts.items() if part.hub_id))
        return sum(weight.nbytes for name, weight in recipe.weights.items() if not name.startswith(left_out))

    def _is_add_on(self, resumable: bool) -> bool:
        return self._saves_add_on if resumable else self._writes_add_on

    def write(self, path: Path, recipe: Recipe, trained: Weights, step: int, resumable: bool = False) -> None:
        """The model as it stands after `step`. A `resumable` one holds each trained weight unchanged."""
        trained, description = from_peft(trained), _reaching(step, recipe.description)
        if not self._is_add_on(resumable):
            write_checkpoint(path, description, self.network.tokenizer.serialized, merged(recipe.weights, trained))
            return
        resized = {name: w for name, w in recipe.weights.items() if w.shape != self._base_shapes[name]}
        # A matrix that was trained whole has taken in its earlier factors.
        kept = {
            n: w for n, w in self._kept.items() if not (is_factor(n) and f"{n.rpartition('.')[0]}.weight" in trained)
        }
        write_add_on(path, AddOn(description, joined_factors(kept | resized, trained)))
