"""Pass rates and means, with their 95% confidence intervals."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean

import numpy as np
from PIL import Image
from scipy import stats

Check = Callable[[Image.Image], bool]


@dataclass(frozen=True)
class Rate:
    passed: int
    tried: int

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> "Rate":
        results = list(outcomes)
        return cls(int(sum(results)), len(results))

    @property
    def share(self) -> float:
        return self.passed / self.tried

    def __add__(self, other: "Rate") -> "Rate":
        return Rate(self.passed + other.passed, self.tried + other.tried)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        return stats.binomtest(self.passed, self.tried).proportion_ci(method="wilson")

    def __str__(self) -> str:
        return "{:.3f} ({:.2f} to {:.2f})".format(self.share, *self.interval)


def seeds(count: int, rng: Random) -> list[int]:
    return [rng.getrandbits(63) for _ in range(count)]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """In Markdown."""
    lines = ([str(cell).replace("|", r"\|") for cell in row] for row in [header, ["---"] * len(header), *rows])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def margin(values: Sequence[float]) -> float:
    """Half the width of the mean's Student interval. It is zero unless the values differ."""
    return float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)) if len(set(values)) > 1 else 0.0


def with_interval(values: Sequence[float], form: str, low: float = -math.inf, high: float = math.inf) -> str:
    """The mean with its Student interval, which ends at `low` and `high` if the values cannot pass those."""
    if not values:
        return "-"
    mean, half = fmean(values), margin(values)
    return f"{mean:{form}} ({max(low, mean - half):{form}} to {min(high, mean + half):{form}})"


def with_bootstrap_interval(statistic: Callable[..., float], columns: Sequence[np.ndarray], form: str) -> str:
    """`statistic(*columns)` with its percentile interval over resampled rows. One row has no interval."""
    value = statistic(*columns)
    if len(columns[0]) < 2:
        return f"{value:{form}}"
    result = stats.bootstrap(columns, statistic, n_resamples=2000, paired=True, method="percentile", rng=0)
    low, high = result.confidence_interval
    return f"{value:{form}} ({low:{form}} to {high:{form}})"
