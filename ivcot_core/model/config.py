"""Everything about a model except its weights. A checkpoint stores this as JSON."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..errors import IVCoTError
from ..limits import MAX_SIDE, MAX_STRUCTURE_GUIDANCE, MAX_STRUCTURE_WEIGHT, MIN_STRUCTURE_WEIGHT, check_range
from .vocabulary import Vocabulary

Config = dict[str, Any]
Kind = Literal["openuni", "stage1", "stage2"]
# The rows of the paper's table 3.
Variant = Literal["full", "base", "more-queries", "flat-sketch", "parallel", "no-constraint"]
# As shares of its own square, the areas at which a miniature counts, and its longest oblong. Both are measured.
_LEAST_AREA, _MOST_AREA, _MOST_ASPECT = 15 / 16, 9 / 8, 4


@dataclass(frozen=True)
class Steering:
    """How strongly Qs conditions the picture. The defaults are the paper's method.

    weight: multiplies the cross-attention weights of Qs, before they are normalised.
    guidance: the scale s in v + s (v - v'), where v' is the velocity under the Qs that a swap displaced.
    """

    weight: float = 1.0
    guidance: float = 0.0

    def __post_init__(self) -> None:
        check_range("structure weight", self.weight, MIN_STRUCTURE_WEIGHT, MAX_STRUCTURE_WEIGHT)
        check_range("structure guidance", self.guidance, 0, MAX_STRUCTURE_GUIDANCE)


NEUTRAL = Steering()


@dataclass(frozen=True)
class FrozenPart:
    """The language model or the autoencoder. Without a hub id, a checkpoint embeds its weights."""

    config: Config
    fingerprint: str
    hub_id: str | None = None
    revision: str | None = None


@dataclass(frozen=True)
class Base:
    """The whole model that training started from. `name` is a known name, a hub id, or a file's name without a path."""

    name: str
    fingerprint: str

    def __post_init__(self) -> None:
        if not (self.name.isprintable() and 0 < len(self.name.encode()) < 256):
            raise IVCoTError(f"{self.name[:100]!r} cannot name a base. Give the file a plain name.")
        if not re.fullmatch("[0-9a-f]{16}", self.fingerprint):
            raise IVCoTError("A base's fingerprint must have 16 hexadecimal digits.")


@dataclass(frozen=True)
class Training:
    """One run of training."""

    settings: Config
    data: Config


@dataclass(frozen=True)
class Provenance:
    """Where a model's weights come from."""

    base: Base | None = None
    runs: tuple[Training, ...] = ()  # since the base, in order
    licences: dict[str, str] = field(default_factory=dict)  # the terms of each model, data set and tool that went in

    def require_base(self, source: str) -> Base:
        if self.base is None:
            raise IVCoTError(f"{source} is damaged: it is an add-on that names no base. Copy it again.")
        return self.base


@dataclass(frozen=True)
class Description:
    kind: Kind
    structural_queries: int
    semantic_queries: int
    language_model: FrozenPart
    connector: Config
    transformer: Config
    vae: FrozenPart
    flow_shift: float
    variant: Variant = "full"
    sketch: Config | None = None
    vocabulary: Vocabulary | None = None
    swap_steering: Steering = NEUTRAL  # as measured for these weights
    provenance: Provenance = field(default_factory=Provenance)

    def check(self, source: str) -> None:
        """What the shapes of the weights cannot show."""
        check_range(f"The flow shift of {source}", self.flow_shift, 0.01, 100)
        check_range(f"The latent scale of {source}", self.latent_scale, 0.001, 1000)
        check_range(f"The picture size of {source}", self.size, self.size_multiple, MAX_SIDE)
        if (channels := self.transformer["in_channels"]) != self.latent_channels:
            raise IVCoTError(
                f"In {source} the transformer takes {channels} latent channels but the VAE makes "
                f"{self.latent_channels}. Use the VAE that the checkpoint was trained with."
            )

    def require_countable(self, shape: Sequence[int]) -> None:
        """From pure noise a miniature fills latents of `shape` as densely as its own, so it needs about their area."""
        height, width = (side * self.compression for side in shape[-2:])
        area, aspect = width * height / self.size**2, max(width / height, height / width)
        countable = _LEAST_AREA <= area <= _MOST_AREA and aspect <= _MOST_ASPECT
        if self.vocabulary and self.vocabulary.closed and not countable:
            raise IVCoTError(
                f"This model is a miniature for trying the pack, and cannot count at {width} x {height} pixels. "
                f"Draw at {self.size} x {self.size} or an oblong of about that area, or choose an openuni model."
            )

    @property
    def cascaded(self) -> bool:
        """Whether Qm attends to Qs. Until stage 2, Qm is the base model's and has never seen it."""
        return self.kind == "stage2" and self.variant != "parallel"

    @property
    def latent_channels(self) -> int:
        return self.vae.config["latent_channels"]

    @property
    def latent_scale(self) -> float:
        return self.vae.config["scaling_factor"]

    @property
    def compression(self) -> int:
        """Pixels along one side of a latent."""
        return 2 ** (len(self.vae.config["encoder_block_out_channels"]) - 1)

    @property
    def size_multiple(self) -> int:
        return self.compression * self.transformer["patch_size"]

    @property
    def size(self) -> int:
        """The side, in pixels, of the square that the model was trained on."""
        return self.compression * self.transformer["sample_size"]
