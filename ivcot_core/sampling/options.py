"""How to sample: the number of steps, the solver and the guidance scale, with their presets."""

from dataclasses import dataclass
from typing import NamedTuple

from ..limits import (
    DEFAULT_CFG,
    DEFAULT_STEPS,
    MAX_CFG,
    MAX_STEPS,
    SOLVERS,
    Solver,
    check_choice,
    check_range,
    check_whole,
)


class Preset(NamedTuple):
    steps: int
    guided_share: float  # only this first share of the steps evaluates the negative branch
    shift_factor: float  # on the model's flow shift, which would make the last of few steps too long


PRESETS = {"standard": Preset(DEFAULT_STEPS, 1.0, 1.0), "fast": Preset(11, 0.7, 2 / 3)}


@dataclass(frozen=True, kw_only=True)
class Options:
    preset: str = "standard"
    steps: int | None = None  # None is the preset's
    cfg: float = DEFAULT_CFG
    solver: Solver = "dpm++"
    denoise: float = 1.0  # the last share of the schedule to run, which diffusers calls strength

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, PRESETS)
        check_choice("solver", self.solver, SOLVERS)
        check_whole("steps", self.step_count, 1, MAX_STEPS)
        check_range("cfg", self.cfg, 0, MAX_CFG)
        check_range("denoise", self.denoise, 0.01, 1)

    @property
    def step_count(self) -> int:
        return PRESETS[self.preset].steps if self.steps is None else self.steps

    def cfg_at(self, step: int) -> float:
        """The guidance scale at a step, counted from zero. A scale of one is no guidance."""
        guided_steps = max(1, round(PRESETS[self.preset].guided_share * self.step_count))
        return self.cfg if step < guided_steps else 1.0

    def shift(self, models_own: float) -> float:
        """A partial run keeps the model's flow shift, so that `denoise` is the same noise level under every preset."""
        return models_own * PRESETS[self.preset].shift_factor if self.denoise == 1 else models_own
