"""How much teaching draws and trains, and with which settings. docs/teaching.md gives the reasons."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ivcot_core.model.config import Description

from .settings import TeachSettings

BATCH_SIZE = 16
ENOUGH_PASSED = 0.95  # of a round's pictures, above which no further round is drawn
DEFAULT_ROUNDS = 2
_PICTURES, _STAGE_1_STEPS, _STAGE_2_STEPS, _REPORT_PROMPTS = 1500, 100, 750, 200  # the first and third for each round
_PICTURES_OF_A_PROMPT = 6  # with a judge, which can only tell better from worse among them
_SIGMA_SHIFT = 3.0
# Learning rates times Sana's width, as Adam's best rate falls with it. Stage 1 is short and gentle: pressed harder, the
# structural queries learn to ask for outlines and forget to read the prompt.
_STAGE_1_RATE, _STAGE_2_RATE = 0.1, 0.3
_SAVE_EVERY = 100
# CUDA's own memory, and that of a sample for each of its hidden values. benchmarks.training.teaching checks the plan.
_CUDA_GIGABYTES, _ACTIVATION_BYTES = 1.5, 200


@dataclass(frozen=True)
class Workload:
    rounds: int
    prompts: int  # in each round
    pictures_of_a_prompt: int
    stage_1_steps: int  # none for a model that has a plan already
    stage_2_steps: int  # in each round
    report_prompts: int

    @classmethod
    def of(cls, settings: TeachSettings, description: Description, judged: bool) -> "Workload":
        """Without a judge, one round does the work of all."""

        def scaled(amount: float, effort: float = settings.effort) -> int:
            return max(2, round(amount * effort))

        joined, each = (1, _PICTURES_OF_A_PROMPT) if judged else (DEFAULT_ROUNDS, 1)
        return cls(
            rounds=(settings.rounds or DEFAULT_ROUNDS) if judged else 1,
            prompts=scaled(joined * _PICTURES / each),
            pictures_of_a_prompt=each,
            stage_1_steps=0 if description.structural_queries else scaled(_STAGE_1_STEPS, min(settings.effort, 1)),
            stage_2_steps=scaled(joined * _STAGE_2_STEPS),
            report_prompts=scaled(_REPORT_PROMPTS, min(settings.effort, 1)),
        )

    @property
    def pictures(self) -> int:
        """In each round."""
        return self.prompts * self.pictures_of_a_prompt


def spare_gigabytes(network: nn.Module, card: float, dtype: torch.dtype) -> float:
    """What a card of this size can give to activations in `dtype`, counted in bfloat16. Half is left as a margin."""
    weights = 1.2 * sum(weight.nbytes for weight in network.parameters()) / 1e9  # adapters too
    return max(0, card - _CUDA_GIGABYTES - weights) / 2 / (dtype.itemsize / 2)


def card_gigabytes(device: torch.device) -> float:
    """Other devices share the computer's memory, and are taken for a small card."""
    return torch.cuda.mem_get_info(device)[1] / 1e9 if device.type == "cuda" else 12


def stage_settings(settings: TeachSettings, description: Description, spare: float) -> dict[str, Any]:
    """For both stages, with `spare` gigabytes. What depends on the memory does not change the result."""
    tokens = (description.size // description.size_multiple) ** 2
    structural = settings.structural_queries or description.structural_queries or description.semantic_queries
    tokens += structural + description.semantic_queries  # which cost about as much again in the language model
    fitting = int(
        spare * 1e9 / (_ACTIVATION_BYTES * tokens * _width(description) * description.transformer["num_layers"])
    )
    return {
        "micro_batch_size": min(max(1, fitting), BATCH_SIZE),
        "checkpointing": not fitting,
        "models_dir": settings.models_dir,
        "structural_queries": settings.structural_queries,
        "batch_size": BATCH_SIZE,
        "sigma_shift": _SIGMA_SHIFT,
        "save_as": "add-on",
        "save_every": _SAVE_EVERY,
        "validation_samples": 0,
        "validate_every": 0,
        "trackers": (),
    }


def _width(description: Description) -> int:
    return description.transformer["num_attention_heads"] * description.transformer["attention_head_dim"]


def stage_1_settings(description: Description) -> dict[str, Any]:
    return {"learning_rate": _STAGE_1_RATE / _width(description)}


def stage_2_settings(settings: TeachSettings, description: Description) -> dict[str, Any]:
    return {
        "learning_rate": settings.learning_rate or _STAGE_2_RATE / _width(description),
        "lora_rank": settings.lora_rank,
        "recombine": True,
        "sketch_weight": 1,
    }
