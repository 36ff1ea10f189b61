"""How a question is put and its reply decoded."""

from dataclasses import dataclass
from typing import Literal, get_args

from ..errors import IVCoTError
from ..limits import MAX_REPLY_TOKENS, MAX_VISUAL_GUIDANCE, check_choice, check_range, check_whole

Score = Literal["confidence", "margin", "entropy", "left_to_right"]
Schedule = Literal["uniform", "shift"]
Preset = Literal["standard", "fast"]
SCORES, SCHEDULES, PRESETS = get_args(Score), get_args(Schedule), get_args(Preset)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`Reasoner.ask` describes the fields."""

    think: bool = False
    system: str | None = None
    length: int = 64
    steps: int = 32
    block: int | None = None
    gamma: float = 0.5
    guidance: float = 0.5
    score: Score = "confidence"
    schedule: Schedule | None = None
    prefix_cache: bool | None = None
    pdm: bool = False
    preset: Preset = "standard"

    def __post_init__(self) -> None:
        for name, value in (("length", self.length), ("steps", self.steps), ("block", self.block_length)):
            check_whole(name, value, 1, MAX_REPLY_TOKENS)
        check_choice("score", self.score, SCORES)
        check_choice("preset", self.preset, PRESETS)
        if self.schedule is not None:
            check_choice("schedule", self.schedule, SCHEDULES)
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

    @property
    def fast(self) -> bool:
        return self.preset == "fast"

    @property
    def block_length(self) -> int:
        return self.length if self.block is None else self.block

    @property
    def blocks(self) -> int:
        return self.length // self.block_length


# The command and the node show a reply to a person, and so ask for its reasoning.
INTERACTIVE = Settings(think=True)
