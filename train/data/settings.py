"""The settings of `train.prepare`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from tyro.conf import Positional, UseAppendAction, arg

from ivcot_core.cli.flags import MODELS_DIR_HELP

from .pictures import Crop
from .public import PUBLIC_SETS
from .sources import PAPER, PAPER_PAIRS

LINES = "lines"  # the paper's structural signal
UNNAMED_SIGNAL = "map"

ModelsDir = Annotated[
    tuple[Path, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given or ()),
    Field(description=MODELS_DIR_HELP),
    UseAppendAction,
    arg(metavar="DIR"),
]


class PrepareSettings(BaseModel):
    """Cache the latents of captioned pictures and their sketches. Run the same command again to resume or refresh."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    sources: Annotated[tuple[str, ...], Positional, arg(metavar="SOURCE ...")] = Field(
        min_length=1,
        description=f"a folder or archive, {', '.join(PUBLIC_SETS)}, or {PAPER} for {PAPER_PAIRS:,} pairs of those",
    )
    model: str = Field(description="the model to be trained; its VAE encodes the pictures")
    out: Path = Field(description="the folder of prepared data")
    models_dir: ModelsDir = ()
    size: int | None = Field(
        default=None, description="the side of a square with each picture's area (default: the model's own)"
    )
    crop: Crop = Field(default="buckets", description="buckets keeps proportions")
    sketches: Literal["pidinet", "edges"] = Field(
        default="pidinet",
        description="pidinet is the paper's, and is licensed for research only; edges is a filter with no weights",
    )
    pidinet: Path | None = Field(default=None, description="the folder of table5_pidinet.pth (default: download it)")
    detect_size: int = Field(default=512, ge=64, le=4096, description="the largest short side that edges are found at")
    signal: str | None = Field(
        default=None,
        pattern=r"^\w[\w -]{0,39}$",
        description=f"what your own sketches show: {LINES} are made white on black, and under any other name, such as "
        "depth, they are kept as they are (default: told from the first of them)",
    )
    signal_peak: float | None = Field(
        default=None, gt=0, description="the value of white in such maps (default: 255, 65535 or 1.0, by their format)"
    )
    caption_column: str | None = Field(default=None, description="in metadata files (default: text, caption or prompt)")
    limit: int | None = Field(
        default=None, ge=1, le=10**9, description="take sources whole, in order, then draw from the next up to N pairs"
    )
    seed: int = Field(default=42, description="of that draw")
    benchmark: Annotated[tuple[Path, ...], arg(metavar="FILE ...")] = Field(
        default=(), description="report overlap with these prompts"
    )

    @model_validator(mode="after")
    def _weights_apply(self) -> Self:
        if self.pidinet and self.sketches != "pidinet":
            raise ValueError(f"--pidinet names weights that --sketches {self.sketches} does not use")
        if self.signal_peak and self.signal == LINES:
            raise ValueError(f"--signal-peak scales maps, and cannot apply to --signal {LINES}")
        return self
