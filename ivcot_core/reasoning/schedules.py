"""How many positions each step commits."""

from itertools import cycle

import torch

from .settings import Schedule

_SHIFT = 3


def _uniform(tokens: int, steps: int) -> list[int]:
    return [tokens // steps + (step < tokens % steps) for step in range(steps)]


def _shifted(tokens: int, steps: int) -> list[int]:
    """Few at first and many at the end. The rounding is float32's, as in LaViDa."""
    times = torch.linspace(0, 1, steps + 1, dtype=torch.float32)
    counts = (_SHIFT * times / (1 + (_SHIFT - 1) * times) * tokens).long().diff().clamp(min=1).tolist()
    turns = cycle(range(steps))
    for _ in range(sum(counts) - tokens):
        counts[next(step for step in turns if counts[step] > 1)] -= 1
    return counts[::-1]


def commit_counts(schedule: Schedule, tokens: int, steps: int) -> list[int]:
    """One count for each step. They add up to `tokens`."""
    return {"uniform": _uniform, "shift": _shifted}[schedule](tokens, steps)
