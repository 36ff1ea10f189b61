"""Means, and how sure they are."""

from collections.abc import Sequence
from statistics import fmean, pstdev


def margin(values: Sequence[float]) -> float:
    """Half of the mean's 95% normal interval."""
    return 1.96 * pstdev(values) / max(len(values) - 1, 1) ** 0.5


def with_interval(values: Sequence[float], form: str) -> str:
    if not values:
        return "-"
    mean, half = fmean(values), margin(values)
    return f"{mean:{form}} ({mean - half:{form}} to {mean + half:{form}})"
