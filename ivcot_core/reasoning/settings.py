"""How a reply is decoded."""

from dataclasses import dataclass
from typing import Literal, get_args

from ..errors import IVCoTError
from ..limits import MAX_REPLY_TOKENS, MAX_VISUAL_GUIDANCE, check_range

Score = Literal["confidence", "margin", "entropy", "left_to_right"]
Schedule = Literal["uniform", "shift"]
SCORES, SCHEDULES = get_args(Score), get_args(Schedule)


@dataclass(frozen=True, kw_only=True)
class Settings:
    length: int = 64  # tokens in the reply
    steps: int = 32  # for the whole reply; blocks share them equally
    block: int | None = None  # blocks of this many tokens are decoded in turn; None is one block
    gamma: float = 0.5  # of the Position and Step Penalty; 0 is without
    guidance: float = 0.5  # of Visual Reasoning Guidance; 0 is without
    score: Score = "confidence"  # which positions are committed first
    schedule: Schedule | None = None  # how many are committed at each step; None is the model's own
    prefix_cache: bool | None = None  # the prompt is read once, and never sees the reply; None is the model's own
    pdm: bool = False  # measure how much each token depends on the picture

    def __post_init__(self) -> None:
        for name in ("length", "steps", "block_length"):
            if not isinstance(value := getattr(self, name), int):
                raise IVCoTError(f"{name.removesuffix('_length')} must be a whole number, not {value!r}.")
            check_range(name.removesuffix("_length"), value, 1, MAX_REPLY_TOKENS)
        check_range("gamma", self.gamma, 0, 1)
        check_range("guidance", self.guidance, 0, MAX_VISUAL_GUIDANCE)
        if self.steps > self.length:
            raise IVCoTError(
                f"{self.steps} steps are more than the reply's {self.length} tokens, and each step commits at least "
                "one. Lower steps or raise length."
            )
        if self.length % self.block_length:
            raise IVCoTError(
                f"A block of {self.block} does not divide the length, {self.length}. Choose one that does."
            )
        if self.steps % self.blocks:
            raise IVCoTError(
                f"{self.blocks} blocks cannot share {self.steps} steps equally. Use a multiple of {self.blocks}."
            )
        for name, value, choices in (("score", self.score, SCORES), ("schedule", self.schedule or "shift", SCHEDULES)):
            if value not in choices:
                raise IVCoTError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")

    @property
    def block_length(self) -> int:
        return self.length if self.block is None else self.block

    @property
    def blocks(self) -> int:
        return self.length // self.block_length
