"""Prompts for a measurement that was given none."""

from random import Random

from ivcot_core.errors import IVCoTError
from ivcot_core.model.config import Description

from ..data.prompts import teaching_prompts


def made_up_prompts(model: Description, count: int, seed: int) -> dict[str, str]:
    """Up to `count` distinct ones, by their places: from the teaching grammar, or a closed vocabulary's examples."""
    rng, vocabulary = Random(f"evaluation {seed}"), model.vocabulary
    if not (vocabulary and vocabulary.closed):
        prompts = teaching_prompts(count, rng)
    elif examples := sorted(set(vocabulary.examples)):
        prompts = rng.sample(examples, min(count, len(examples)))
    else:
        raise IVCoTError("This model's vocabulary is closed and has no examples. Give --prompts.")
    return {f"Made-up prompt {number}": prompt for number, prompt in enumerate(prompts, start=1)}
