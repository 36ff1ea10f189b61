"""Pictures ranked by their match to a prompt, and what was found wrong with each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import IVCoTError
from ..limits import check_range

DEFAULT_THRESHOLD = 0.5


def check_ranking(pictures: int, threshold: float) -> None:
    check_range("threshold", threshold, 0, 1)
    if not pictures:
        raise IVCoTError("There are no pictures to rank. Give at least one.")


class Candidate(NamedTuple):
    score: float  # the probability that it shows the prompt
    fault: str = ""  # why the score is below the threshold, if it is


@dataclass(frozen=True)
class Ranking:
    prompt: str
    candidates: Sequence[Candidate]  # in the order in which the pictures were given
    threshold: float = DEFAULT_THRESHOLD

    @property
    def order(self) -> list[int]:
        """The pictures' indices, best first."""
        return sorted(range(len(self.candidates)), key=lambda index: -self.candidates[index].score)

    @property
    def matches(self) -> list[int]:
        """Those of `order` that reach the threshold."""
        return [index for index in self.order if self.candidates[index].score >= self.threshold]

    @property
    def matched(self) -> bool:
        return bool(self.matches)

    @property
    def summary(self) -> str:
        """Pictures are numbered from 1."""
        if not self.matched:
            return f"No picture matches: none scores {self.threshold:.0%}. Draw again, or change the prompt."
        count = len(self.matches)
        return f"Picture {self.order[0] + 1} is the best. {count} of {len(self.candidates)} match{'es' * (count == 1)}."

    def line(self, index: int) -> str:
        score, fault = self.candidates[index]
        return f"{score:.1%}. {fault}" if fault else f"{score:.1%}"

    def __str__(self) -> str:
        return "\n".join([self.summary, *(f"Picture {index + 1}: {self.line(index)}" for index in self.order)])
