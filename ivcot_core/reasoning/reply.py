"""A reply, and where in it the answer stands."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean

from .settings import Settings

# How replies introduce their answers, most explicit first. The group is the answer.
_MARKERS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        r"(?:answer\W*)?\\boxed\{\s*(?:\\text\w*\{)?((?:[^{}]|\{[^{}]*\})+)\}",
        r"<answer>\s*([^<]*[^<\s])",
        r"\banswer\**\s*:[\s*]*(?=([^\s*].*))",
        r"\banswer\**\s+is\b:?[\s*]*(?=([^\s*].*))",
        r"</think>\s*(?=(\S.*))",
    )
]
_EMPTY_MARKER = re.compile(r"[\s*]*\b(?:Answer[\s*:]*|answer\**\s*:[\s*]*)\Z")


def _last_marker(text: str) -> re.Match[str] | None:
    """What a model thinks aloud is not its answer."""
    start = thought.start() if (thought := re.search(r"</think>\s*\S", text)) else 0
    return next((found[-1] for marker in _MARKERS if (found := list(marker.finditer(text, start)))), None)


def _without_tags(text: str) -> str:
    return re.sub(r"</?think>", "", text).strip()


@dataclass(frozen=True)
class Reply:
    """The first four lists have one entry for each position."""

    tokens: list[int]
    commit_steps: list[int]  # counted from 0
    pdm: list[float | None] | None  # if measured, at the step that committed it; None for padding never predicted
    pieces: list[str]  # what each token adds to the text; nothing, from the token that ends the reply onwards
    guided_positions: list[int] = field(default_factory=list)  # where VRG chose another token than the model alone
    cut_off: bool = False  # no token ends the reply, so it may have needed a greater length
    question: str = ""
    settings: Settings = field(default_factory=Settings)
    unseen: str = ""  # a sentence about the part of the picture that the model was not shown, if there is one

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    @property
    def still_thinking(self) -> bool:
        return self.text.count("<think>") > self.text.count("</think>")

    @property
    def _body(self) -> str:
        """The text, without a last "Answer:" that nothing follows."""
        return _EMPTY_MARKER.sub("", self.text)

    @property
    def _marker(self) -> re.Match[str] | None:
        return None if self.cut_off and self.still_thinking else _last_marker(self._body)

    @property
    def notes(self) -> list[str]:
        """What a reader must know to trust the text."""
        where = "" if self.answer else ", before its answer"
        cut = f"The reply was cut off at {len(self.tokens)} tokens{where}. Raise length."
        return [note for note in (self.cut_off and cut, self.unseen) if note]

    @property
    def steps(self) -> int:
        return max(self.commit_steps) + 1

    @property
    def answer(self) -> str:
        """What the reply marks as its answer or, if it marks nothing, all of it. An unfinished sentence is none."""
        if marker := self._marker:
            return marker[1].strip().rstrip("*.")
        unfinished = self._body != self.text or (self.cut_off and len(self.text.split()) > 1)
        return "" if unfinished else self.text

    @property
    def reasoning(self) -> str:
        """What comes before the answer. A sentence that runs into the answer is kept whole."""
        if not (marker := self._marker):
            return "" if self.answer else _without_tags(self._body)
        before = self.text[: marker.start()].rstrip(" *$")
        runs_on = re.search(r"[\w,]\Z", before) and not marker[0].startswith("<")
        return _without_tags(self._body if runs_on else before)

    @property
    def answer_start(self) -> int:
        """The place of `answer` in `text`."""
        return marker.start(1) if (marker := self._marker) else 0

    @property
    def answer_position(self) -> int | None:
        """The position of the token that holds the answer's first letter or digit."""
        first = re.search(r"\w", self.answer)
        return self.position_of(self.answer_start + first.start()) if first else None

    @property
    def answer_step(self) -> int | None:
        return None if (position := self.answer_position) is None else self.commit_steps[position]

    @property
    def pdm_curve(self) -> list[float]:
        """For each step, the mean PDM of the positions that it committed; empty if PDM was not measured."""
        if self.pdm is None:
            return []
        pairs = list(zip(self.commit_steps, self.pdm, strict=True))
        return [fmean(value for at, value in pairs if at == step and value is not None) for step in range(self.steps)]

    def position_of(self, character: int) -> int:
        """The position of the token that wrote `text[character]`."""
        whole = "".join(self.pieces)
        return bisect_right(list(accumulate(map(len, self.pieces))), character + len(whole) - len(whole.lstrip()))
