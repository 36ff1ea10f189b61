"""Showing how a run is going: losses, validation and picture grids, through Accelerate's trackers."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from torch import Tensor

from ivcot_core.analysis.canvas import save_sheet
from ivcot_core.errors import IVCoTError
from ivcot_core.images import to_images
from ivcot_core.model.network import Network
from ivcot_core.sampling.noise import latent_shape, start_noise

from ..data.cache import Entry
from ..data.tables import read_prompt_list
from .batches import validation_draws
from .optimizer import Learner

_GRID_CAPTIONS, _MOST_GRID_PROMPTS, _QUOTED_LETTERS = 4, 64, 70
_IMAGE_OPTIONS = {"tensorboard": {"dataformats": "NHWC"}}


def require_trackers(names: Sequence[str]) -> None:
    """Accelerate passes over a tracker that is not installed without a word."""
    available = [tracker.value for tracker in get_available_trackers()]
    if missing := [name for name in names if name not in available]:
        raise IVCoTError(
            f"The tracker {missing[0]} is unknown or not installed (installed: {', '.join(available) or 'none'}). "
            'Install it, as pip install ".[train]" does for tensorboard, or pass a bare --trackers for none.'
        )


class GridRow(NamedTuple):
    prompt: str
    shape: tuple[int, ...]  # of its latents
    plan: str | None  # the prompt whose Qs the row's swap takes

    @property
    def label(self) -> str:
        if self.plan is None:
            return self.prompt
        prompt, plan = (
            text[:_QUOTED_LETTERS] + "..." * (len(text) > _QUOTED_LETTERS) for text in (self.prompt, self.plan)
        )
        return f"{prompt} (on the right, with the plan of: {plan})"


def grid_rows(network: Network, entries: Sequence[Entry], prompts: Path | None) -> list[GridRow]:
    """The user's prompts, or else held-out captions. A swap takes the plan of the next text that differs."""
    about = network.description
    rows: list[tuple[str, tuple[int, ...]]] = [
        (entry.caption, (1, about.latent_channels, entry.rows, entry.columns)) for entry in entries[:_GRID_CAPTIONS]
    ]
    if prompts:
        if len(lines := read_prompt_list(prompts)) > _MOST_GRID_PROMPTS:
            raise IVCoTError(f"{prompts} has {len(lines):,} prompts, and the grid takes {_MOST_GRID_PROMPTS} at most.")
        for place, prompt in lines.items():
            network.tokenizer.check(prompt, place)
        rows = [(prompt, latent_shape(about, 1, None, None)) for prompt in lines.values()]
    texts, captions = [text for text, _ in rows], [entry.caption for entry in entries]
    swaps = about.kind == "stage2" and about.structural_queries

    def plan(index: int) -> str | None:
        others = (text for text in [*texts[index:], *texts[:index], *captions] if text != texts[index])
        return next(others, None) if swaps else None

    return [GridRow(text, shape, plan(index)) for index, (text, shape) in enumerate(rows)]


class Monitor:
    def __init__(
        self,
        accelerator: Accelerator,
        network: Network,
        entries: Sequence[Entry],
        rows: Sequence[GridRow],
        folder: Path,
        start: int,
    ) -> None:
        self._accelerator, self._network, self._entries, self._folder = accelerator, network, entries, folder
        self._rows = rows
        # What was logged after the save that this run continues from is about to be logged again.
        accelerator.init_trackers("ivcot", init_kwargs={"tensorboard": {"purge_step": start + 1}})

    def log(self, step: int, group: str, values: dict[str, float]) -> None:
        self._accelerator.log({f"{group}/{name}": value for name, value in values.items()}, step=step)

    @torch.no_grad()
    def validate(self, learner: Learner, step: int) -> dict[str, float]:
        """Log and return the validation losses, and save a grid. Every process takes part, as sharding needs."""
        losses, tokenize, drawn = learner.evaluate(validation_draws(self._entries)), self._network.tokenizer, []
        for seed, row in enumerate(self._rows):
            noise = start_noise(row.shape, seed).to(self._accelerator.device)
            plan = tokenize(row.plan) if row.plan else None
            drawn.append(torch.cat(learner.objective.draw(tokenize(row.prompt), tokenize(None), noise, plan)))
        with learner.consensus.sharing_errors():
            self.log(step, "validation", losses)
            if self._accelerator.is_main_process:
                self._show(step, drawn)
        return losses

    def _show(self, step: int, drawn: Sequence[Tensor]) -> None:
        pictures = (to_images(self._network.vae.to_pixels(latents)) for latents in drawn)
        cells = list(zip((row.label for row in self._rows), pictures, strict=True))
        sheet = np.asarray(save_sheet(self._folder / "samples" / f"step-{step:08}.png", cells))
        for tracker in self._accelerator.trackers:
            if hasattr(tracker, "log_images"):
                tracker.log_images({"samples": sheet[None]}, step=step, **_IMAGE_OPTIONS.get(tracker.name, {}))
