"""The runs that make each variant. All see the same number of samples."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ivcot_core.errors import IVCoTError
from ivcot_core.model.config import Variant

from ...engine.dataset import Dataset
from ...engine.flags import validated
from ...engine.mixing import mixing_for
from ...engine.settings import SKETCHING_VARIANTS, Settings, Stage1, Stage2

Values = dict[str, Any]  # the settings of a stage that are not left at their defaults

_WITH_STAGE_1 = ("full", "parallel")
_ONE_GROUP = ("base", "more-queries", "flat-sketch")
_STAGE_1_SHARE = 0.25  # as with the stages' default lengths of one epoch and three


@dataclass(frozen=True)
class Budget:
    """Both stages' settings, each with its steps. Variants that have no stage 1 spend its steps in stage 2."""

    first: Values
    second: Values

    @classmethod
    def of(cls, first: Values, second: Values, steps: int | None) -> Self:
        """Without `steps`, each stage is as long as it would be alone."""
        stage_2 = validated(Stage2, second)
        first = first | {"batch_size": stage_2.batch_size}
        if steps is None:
            samples = len(Dataset(stage_2).training)
            lengths = validated(Stage1, first).total_steps(samples), stage_2.total_steps(samples)
        else:
            lengths = (early := max(1, round(steps * _STAGE_1_SHARE))), steps - early
        if queries := first.get("structural_queries") or second.get("structural_queries"):
            first, second = (values | {"structural_queries": queries} for values in (first, second))
        return cls(first | {"steps": lengths[0]}, second | {"steps": lengths[1]})

    @property
    def steps(self) -> int:
        return self.first["steps"] + self.second["steps"]

    @property
    def record(self) -> Values:
        """What runs must have in common to stand in one table, besides their model and data."""
        return {
            f"stage {kind.stage} {name}": value
            for kind, values in ((Stage1, self.first), (Stage2, self.second))
            for name, value in validated(kind, values).decisive().items()
            if name in values and name not in ("seed", "variant")
        }

    def data_fingerprints(self) -> Values:
        """Of all that the runs train on."""
        data = Dataset(stage_2 := validated(Stage2, self.second))
        fingerprints = {name: value for name, value in data.identity.items() if name != "held_out"}
        if stage_2.recombinations:
            fingerprints["recombinations"] = mixing_for(stage_2, data.captions, None).fingerprint
        return fingerprints

    def runs(self, out: Path, variant: Variant, seed: int) -> list[Settings]:
        """In order. The variants that have a stage 1 share it."""
        second = self.second | {"out": out / f"{variant}-{seed}", "variant": variant, "seed": seed}
        if variant in _ONE_GROUP and (second.get("recombine") or second.get("recombinations")):
            raise IVCoTError(f"Variant {variant} has one group of queries, and cannot be trained on recombinations.")
        if variant not in SKETCHING_VARIANTS:
            second.pop("sketch_weight", None)
        if variant == "base" or variant in _WITH_STAGE_1:
            second.pop("structural_queries", None)
        if variant not in _WITH_STAGE_1:
            return [validated(Stage2, second | {"steps": self.steps})]
        first = validated(Stage1, self.first | {"out": out / f"stage1-{seed}", "seed": seed})
        return [first, validated(Stage2, second | {"model": str(first.out)})]
