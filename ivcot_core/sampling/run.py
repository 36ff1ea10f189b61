"""What one call samples, and how it is cut into groups. The library and the ComfyUI sampler both follow this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from ..errors import IVCoTError
from ..limits import MAX_SEED, check_range, check_whole
from .guidance import Condition
from .noise import start_noise
from .options import Options
from .solver import Trajectory


@dataclass(frozen=True, eq=False)
class Group:
    """Pictures that are denoised together. Each context of a condition serves an equal, consecutive share of them."""

    trajectory: Trajectory
    positive: Condition
    layout: Condition | None
    noise: Tensor
    start: Tensor | None
    mask: Tensor | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    """The pictures come prompt by prompt. They take the rows of `start` and of `mask` in turn, round and round."""

    positive: Condition
    negative: Condition
    options: Options
    shift: float  # of the flow's schedule
    shape: tuple[int, ...]  # of one prompt's latents: [batch, channels, rows, columns]
    seeds: Sequence[int]  # one for each prompt
    noise: Tensor | None = None  # of `shape`, for every prompt in place of its seed's
    start: Tensor | None = None  # the clean latents of image-to-image
    mask: Tensor | None = None  # 1 where `start` is redrawn, and 0 where it is kept
    layout: Condition | None = None  # stands in for `positive` at first
    switch: float = 0.0  # the share of the schedule that `layout` has
    progress: bool = False

    def __post_init__(self) -> None:
        prompts = len(self.positive.context)
        if len(self.seeds) != prompts:
            raise IVCoTError(f"Give one seed, or one for each of the {prompts} prompts, not {len(self.seeds)}.")
        for seed in self.seeds:
            check_whole("seed", seed, 0, MAX_SEED)
        if self.layout is None:
            return
        if (layouts := len(self.layout.context)) not in (1, prompts):
            raise IVCoTError(f"Give one layout, or one for each of the {prompts} prompts, not {layouts}.")
        check_range("switch", self.switch, 0, 1)
        skipped = round(1 - self.options.denoise, 6)
        if skipped and round(self.switch, 6) <= skipped:
            raise IVCoTError(
                f"layout_from has the first {self.switch:.0%} of the schedule, and starting from a drawing or an image "
                f"skips the first {skipped:.0%}, so it would have no effect. Leave one out, or raise switch or denoise."
            )

    def split(self, at_once: int) -> list[Tensor]:
        """The pictures' numbers in groups of at most `at_once`: several whole prompts, or a part of one's batch."""
        batch = self.shape[0]
        pictures = torch.arange(len(self.seeds) * batch).view(-1, batch)
        if batch <= at_once:
            return [prompts.flatten() for prompts in pictures.split(at_once // batch)]
        return [part for prompt in pictures for part in prompt.split(at_once)]

    def groups(self, split: Sequence[Tensor]) -> Iterator[Group]:
        """A prompt gets the noise that it would get alone, however its pictures are grouped."""
        batch, options = self.shape[0], self.options
        noise_of = lru_cache(maxsize=1)(
            lambda seed: start_noise(self.shape, seed) if self.noise is None else self.noise
        )
        for pictures in split:
            prompts = (pictures // batch).unique()
            places = (pictures % batch).unique()
            yield Group(
                Trajectory(options.step_count, options.shift(self.shift), options.solver, options.denoise),
                self.positive.rows(prompts),
                None if self.layout is None else self.layout.rows(prompts % len(self.layout.context)),
                torch.cat([noise_of(self.seeds[prompt])[places] for prompt in prompts.tolist()]),
                *(None if given is None else given[pictures % len(given)] for given in (self.start, self.mask)),
            )
