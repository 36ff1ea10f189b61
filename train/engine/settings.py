"""Training settings: one validated model that is also the flags and the TOML file's keys."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ivcot_core.model.config import Variant

from ..data.settings import ModelsDir

SKETCHING_VARIANTS = ("full", "flat-sketch", "parallel")
_LEAST_STEPS = 500
# These leave the result as it is, so a run may resume with other values.
_INCIDENTAL = {"model", "data", "out", "models_dir", "epochs", "micro_batch_size", "fsdp", "checkpointing", "compile"}
_INCIDENTAL |= {"save_every", "save_minutes", "validate_every", "trackers", "recombinations", "extra_data", "save_as"}
_INCIDENTAL |= {"snapshot_every", "sample_prompts", "extend"}

_Share = Annotated[float, Field(ge=0, lt=1)]
StructuralQueries = Annotated[
    int | None, Field(ge=1, le=4096, description="how many to give a model that has none (default: as many as Qm has)")
]


class Settings(BaseModel):
    """What the two stages have in common. The optimiser's defaults are the paper's (appendix A)."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    stage: ClassVar[int]

    model: str = Field(description="the model to start from: a known name, a checkpoint, a run's folder or a hub id")
    data: Path = Field(description="the folder that train.prepare wrote")
    out: Path = Field(description="the run's folder; the same command resumes it")
    models_dir: ModelsDir = ()

    epochs: float = Field(
        default=1, gt=0, description=f"passes over the data; left unset, a run has at least {_LEAST_STEPS} steps"
    )
    steps: int | None = Field(default=None, ge=1, description="optimiser steps, in place of --epochs")
    extend: bool = Field(default=False, description="lengthen the run in --out to these --epochs or --steps")
    structural_queries: StructuralQueries = None
    batch_size: int = Field(default=64, ge=1, le=65536, description="samples in a step, over all processes")
    learning_rate: float = Field(default=2e-5, gt=0, description="at the end of the warm-up")
    final_learning_rate: float = Field(default=1e-7, ge=0, description="at the end of the cosine decay")
    warmup: _Share = Field(default=0.1, description="share of the steps")
    beta1: _Share = Field(default=0.9, description="of AdamW")
    beta2: _Share = Field(default=0.95, description="of AdamW")
    weight_decay: float = Field(default=0.05, ge=0, description="of AdamW")
    clip: float = Field(default=1.0, gt=0, description="the largest norm of the gradient")
    caption_dropout: _Share = Field(default=0.1, description="share of captions replaced by the unconditional text")
    sigma_shift: float = Field(
        default=1.0, ge=0.01, le=100, description="not in the paper: above 1, more samples get high noise levels"
    )
    seed: int = Field(default=42, ge=0, lt=2**63, description="decides data order, noise and dropout")
    precision: Literal["auto", "bfloat16", "layerwise", "float32"] = Field(
        default="auto",
        description="auto is bfloat16 where it is native, and on other cards layerwise, which is float32 with the "
        "frozen matrices stored in 16 bits; trained weights stay float32",
    )
    validation_samples: int = Field(
        default=64, ge=0, description="held out from training, up to a twentieth of the data"
    )

    micro_batch_size: int | None = Field(
        default=None,
        ge=1,
        description="samples in one pass on one device; gradients accumulate (default: by the model's size)",
    )
    fsdp: bool = Field(
        default=False, description="shard the trained weights and their optimiser state over the processes"
    )
    checkpointing: bool = Field(
        default=False, description="recompute activations: far less memory, a third more arithmetic"
    )
    compile: bool = Field(default=False, description="torch.compile each block of Sana")
    save_as: Literal["auto", "add-on", "whole"] = Field(
        default="auto",
        description="an add-on holds only what was trained; auto writes one from stage 1 or LoRA, if the model is a "
        "known name, a hub id or an add-on",
    )
    save_every: int = Field(default=500, ge=1, description="steps between saves")
    save_minutes: float = Field(default=15, gt=0, description="save sooner if this long has passed since the last")
    snapshot_every: int = Field(
        default=0, ge=0, description="steps between models that are kept for good in RUN/snapshots; 0 for none"
    )
    validate_every: int = Field(
        default=500, ge=0, description="steps between validation losses and picture grids; 0 for none"
    )
    sample_prompts: Path | None = Field(
        default=None,
        description="prompts for the grid: lines of text, or a table's column (default: held-out captions)",
    )
    trackers: tuple[str, ...] = Field(
        default=("tensorboard",), description="Accelerate trackers; the bare flag means none"
    )

    @model_validator(mode="after")
    def _the_grid_is_drawn(self) -> Self:
        if self.sample_prompts and not self.validate_every:
            raise ValueError("--sample-prompts cannot apply, as --validate-every 0 draws no grid")
        return self

    def total_steps(self, samples: int) -> int:
        stretched = 1 if "epochs" in self.model_fields_set else _LEAST_STEPS
        return self.steps or max(stretched, math.ceil(self.epochs * samples / self.batch_size))

    def rate_at(self, step: int, steps: int, extended_at: int = 0) -> float:
        """The learning rate of `step`, counted from zero: a linear warm-up, then half a cosine.

        A run that was extended warms up again, over that share of its added steps, to the curve of its new length.
        """
        peak, final, warm = self.learning_rate, self.final_learning_rate, round(self.warmup * steps)
        if step < warm:
            rate = peak * (step + 1) / warm
        else:
            rate = final + (peak - final) * (1 + math.cos(math.pi * (step - warm) / max(1, steps - 1 - warm))) / 2
        again = round(self.warmup * (steps - extended_at)) if extended_at else 0
        return rate * (step - extended_at + 1) / again if 0 <= step - extended_at < again else rate

    def decisive(self) -> dict[str, Any]:
        """The settings that the trained weights depend on."""
        return {"stage": self.stage, **self.model_dump(mode="json", exclude=_INCIDENTAL)}

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {name: field.default for name, field in cls.model_fields.items() if name not in _INCIDENTAL}


class Stage1(Settings):
    """Stage 1: teach the structural query inputs to draw sketches, with everything else frozen."""

    stage = 1
    learning_rate: float = Field(default=1e-2, gt=0, description="at the end of the warm-up")


class Stage2(Settings):
    """Stage 2: train both query inputs, connector, projector and Sana on pictures, with sketches as a regulariser."""

    stage = 2
    epochs: float = Field(default=3, gt=0, description=Settings.model_fields["epochs"].description)
    sketch_weight: float = Field(default=0.3, ge=0, description="lambda of equation 8")
    variant: Variant = Field(default="full", description="a row of the paper's table 3")
    recombine: bool = Field(
        default=False, description="not in the paper: train Swap, with recombinations made from the captions' words"
    )
    recombinations: Path | None = Field(
        default=None, description="the same with your own: JSON lines of caption, structure and look"
    )
    recombined_share: _Share = Field(default=0.6, description="of the samples that have recombinations")
    distillation_weight: float = Field(
        default=5.0, gt=0, description="not in the paper: the weight of pictures that train.teach had the model draw"
    )
    judge_pull: float = Field(default=1.0, ge=0, description="how far the judge's scores move those pictures' target")
    outline_sigma: float = Field(
        default=0.6,
        ge=0.1,
        le=1,
        description="with such pictures, sketches follow their picture down to this noise level",
    )
    extra_data: Path | None = Field(default=None, description="a second folder that train.prepare wrote")
    extra_share: float = Field(default=0.25, ge=0.001, le=0.999, description="of the samples, from --extra-data")
    lora_rank: int = Field(
        default=0, ge=0, le=1024, description="train Sana and the connector through LoRA; 0 trains them whole"
    )

    @model_validator(mode="after")
    def _every_setting_applies(self) -> Self:
        given = self.model_fields_set
        if "sketch_weight" in given and self.sketch_weight and self.variant not in SKETCHING_VARIANTS:
            raise ValueError(f"--sketch-weight cannot apply, as variant {self.variant} has no sketch loss")
        if self.structural_queries and self.variant == "base":
            raise ValueError("--structural-queries cannot apply, as variant base adds no queries")
        if self.recombine and self.recombinations:
            raise ValueError("Give --recombine or --recombinations, not both")
        if "recombined_share" in given and not (self.recombine or self.recombinations):
            raise ValueError("--recombined-share needs --recombine or --recombinations")
        if "extra_share" in given and not self.extra_data:
            raise ValueError("--extra-share needs --extra-data")
        return self
