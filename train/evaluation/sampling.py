"""The settings that every picture of a measurement is drawn with."""

import argparse
from dataclasses import dataclass, fields
from typing import Any, Self

from ivcot_core import limits
from ivcot_core.model.config import Description


@dataclass(frozen=True)
class Sampling:
    size: int | None = None
    steps: int = limits.DEFAULT_STEPS
    cfg: float = limits.DEFAULT_CFG
    solver: limits.Solver = "dpm++"
    seed: int = 0

    def __post_init__(self) -> None:
        """Checked here, or a mistyped setting would be recorded as a folder's own."""
        limits.check_range("--steps", self.steps, 1, limits.MAX_STEPS)
        limits.check_range("--cfg", self.cfg, 0, limits.MAX_CFG)
        limits.check_range("--seed", self.seed, 0, limits.MAX_SEED)

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> Self:
        return cls(**{field.name: getattr(arguments, field.name) for field in fields(cls)})

    def options(self, model: Description) -> dict[str, Any]:
        """For `IVCoT.generate`."""
        size = model.size if self.size is None else self.size
        limits.check_size(size, size, model.size_multiple)
        return {"width": size, "height": size, "steps": self.steps, "cfg": self.cfg, "solver": self.solver}


def add_sampling_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--size", type=int, help="the side of each picture (default: the model's own)")
    add("--steps", type=int, default=Sampling.steps, help="default: %(default)s")
    add("--cfg", type=float, default=Sampling.cfg, help="guidance (default: %(default)s)")
    add("--solver", choices=limits.SOLVERS, default=Sampling.solver, help="default: %(default)s")
    add("--seed", type=int, default=Sampling.seed, help="each picture's own is derived from it (default: %(default)s)")
