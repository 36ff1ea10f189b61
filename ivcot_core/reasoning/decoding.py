"""The decoding loop: start from masks, and at each step commit the positions that score best."""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import IVCoTError
from ..loading.download import Progress
from .equations import certainty, position_step_penalty, probabilities, prompt_dependency, visual_guidance
from .schedules import commit_counts
from .settings import Settings

# From the reply so far and some of its positions to their logits, [branches, positions, vocabulary]. The first branch
# sees the picture. A second, without it, follows where the settings need it.
Predict = Callable[[Tensor, Tensor], Tensor]
SURE = 0.9  # the confidence above which the fast preset commits a token ahead of the schedule, as Fast-dLLM does


class SpecialTokens(NamedTuple):
    mask: int
    end_of_turn: int
    padding: int

    def end_of(self, tokens: Tensor) -> int:
        """The position of the first token that ends the reply or, if none does, the reply's length."""
        ends = ((tokens == self.end_of_turn) | (tokens == self.padding)).nonzero()
        return int(ends[0]) if len(ends) else len(tokens)


class Decoded(NamedTuple):
    """`Reply` describes the fields."""

    tokens: list[int]
    commit_steps: list[int]
    pdm: list[float | None] | None
    guided_positions: list[int]


def silent(done: int, total: int) -> None:
    """The `Progress` that reports nothing."""


def require_numbers(logits: Tensor) -> Tensor:
    if not logits.isfinite().all():
        raise IVCoTError("The model's outputs are not numbers. Check its files, or use float32 without fp8.")
    return logits


def _select(logits: Tensor, penalty: Tensor, due: int, settings: Settings) -> Tensor:
    """The rows to commit: the `due` that score best and, in the fast preset, the next ones while they are sure."""
    scores = certainty(logits, settings.score).cpu()
    order = (scores * penalty).argsort(descending=True, stable=True)
    if not settings.fast:
        return order[:due]
    confidence = scores if settings.score == "confidence" else certainty(logits, "confidence").cpu()
    # Relative to the first open position, PSP holds back what lies far ahead of it, wherever the reply has got to.
    sure = confidence * penalty / penalty[0] >= SURE
    return order[: max(1, due, int(sure[order].cumprod(dim=0).sum()))]


def decode(predict: Predict, special: SpecialTokens, settings: Settings, progress: Progress) -> Decoded:
    size, steps = settings.block_length, settings.steps // settings.blocks
    totals = list(accumulate(commit_counts(settings.schedule or "uniform", size, steps)))
    tokens, commit_steps = torch.full([settings.length], special.mask), torch.full([settings.length], -1)
    pdm, guided = torch.full([settings.length], torch.nan).double(), torch.zeros(settings.length, dtype=torch.bool)
    step = 0
    for start in range(0, settings.length, size):
        for within, total in enumerate(totals):
            if not len(places := (commit_steps[start : start + size] < 0).nonzero()[:, 0]):
                break
            branches = predict(tokens, start + places)
            logits = visual_guidance(branches[0], branches[1], settings.guidance) if settings.guidance else branches[0]
            penalty = position_step_penalty(places, size, within + 1, steps, settings.gamma)
            best = _select(logits, penalty, total - (size - len(places)), settings)
            top, chosen = logits[best].max(dim=-1)
            require_numbers(top)
            committed = start + places[best]
            tokens[committed], commit_steps[committed] = chosen.cpu(), step
            guided[committed] = (chosen != branches[0, best].argmax(dim=-1)).cpu()
            if settings.pdm:
                pdm[committed] = prompt_dependency(*probabilities(branches[:, best])).cpu()
            if settings.fast:  # nothing after the end is read, so it need not be predicted
                after = (commit_steps < 0) & (torch.arange(settings.length) > special.end_of(tokens))
                tokens[after], commit_steps[after] = special.padding, step
            step += 1
            progress(step if (commit_steps < 0).any() else settings.steps, settings.steps)
    measured = [None if math.isnan(value) else value for value in pdm.tolist()] if settings.pdm else None
    return Decoded(tokens.tolist(), commit_steps.tolist(), measured, guided.nonzero()[:, 0].tolist())
