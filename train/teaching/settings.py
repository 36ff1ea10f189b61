"""The settings of `train.teach`."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ivcot_core.loading.catalog import DEFAULT_JUDGE

from ..data.settings import ModelsDir
from ..engine.settings import StructuralQueries


def work_folder(add_on: Path) -> Path:
    return add_on.with_suffix(".teaching")


class TeachSettings(BaseModel):
    """Teach a model of OpenUni's kind to plan, from pictures that it draws itself. Run it again to resume."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: str = Field(description="the model to teach: a known name, a checkpoint, an OpenUni .pth or a hub id")
    out: Path = Field(description="the add-on to write, NAME.safetensors; the work is kept in NAME.teaching")
    data: Path | None = Field(default=None, description="a folder of your own captioned pictures, to learn as well")
    prompts: Path | None = Field(default=None, description="a text file of your own prompts, one on each line")
    judge: str = Field(
        default="auto",
        description="scores the pictures: an image-text-to-text model's hub id or folder, pixels for the miniature's "
        f"shapes, or none; auto is pixels for the miniature, and otherwise {DEFAULT_JUDGE}",
    )
    sketches: Literal["auto", "pidinet", "edges"] = Field(
        default="auto",
        description="pidinet is the paper's, and is licensed for research only; edges is a filter with no weights; "
        "auto is edges for the miniature, and otherwise pidinet",
    )
    pidinet: Path | None = Field(default=None, description="the folder of table5_pidinet.pth (default: download it)")
    models_dir: ModelsDir = ()
    effort: float = Field(default=1.0, gt=0, le=100, description="multiplies each round's pictures and steps")
    rounds: int | None = Field(
        default=None, ge=1, le=100, description="of drawing, judging and stage 2, at most (default: 2 with a judge)"
    )
    structural_queries: StructuralQueries = None
    lora_rank: int = Field(default=32, ge=1, le=1024, description="of the add-on's adapters")
    learning_rate: float | None = Field(default=None, gt=0, description="of stage 2 (default: by the model's width)")
    seed: int = Field(default=42, ge=0, lt=2**62, description="decides prompts, noise and the order of the data")
    hosted: bool = Field(default=False, description="for a program that runs this one: save and stop when stdin closes")

    @model_validator(mode="after")
    def _every_setting_applies(self) -> Self:
        if self.out.suffix != ".safetensors":
            raise ValueError(f"--out must name a file that ends in .safetensors, not {self.out}")
        if self.judge == "none" and (self.rounds or 1) > 1:
            raise ValueError("--rounds needs a judge, as nothing else improves the pictures between rounds")
        if self.pidinet and self.sketches == "edges":
            raise ValueError("--pidinet names weights that --sketches edges does not use")
        return self

    @property
    def work(self) -> Path:
        return work_folder(self.out)
