"""What each word of a question refers to in the picture.

From answers alone, a model this small learns to describe a scene, but not to compare it with the question.
"""

from collections.abc import Sequence

from ..shapes.captions import RELATIONS
from ..shapes.scenes import COLOURS, COUNTS, SHAPES
from ..shapes.sights import SIDES, Sight
from ..shapes.wordings import ANY_SHAPE, NUMBERS

# Of the figures that a word names: how many, whether what was said of them holds (their number, or a relation),
# whether there are no others, the first one's colour and shape, and their side in a pair.
_YES_OR_NO = (None, False, True)
HINTS = [(0, *COUNTS), _YES_OR_NO, _YES_OR_NO, (None, *COLOURS), (None, *SHAPES), SIDES]
NO_HINT = -100  # which cross_entropy passes over
_SAID = {"a": 1, "single": 1} | {word: count for count in COUNTS for word in (NUMBERS[count], str(count))}
# The word that tells each relation, such as "left" in "to the left of".
_DIRECTIONS = {phrase.removesuffix(" of").split()[-1]: way for way in RELATIONS if way for phrase in RELATIONS[way]}


def _facts(sight: Sight, colour: str | None, shape: str | None, said: int | str | None) -> list[int]:
    named, sides = sight.named(colour, shape), sight.sides(colour, shape)
    first = min((figure.kind for figure in named), default=None)
    holds = said and said in (len(named), *sides)
    facts = [len(named), holds, len(named) == len(sight.figures), first and first.colour, first and first.shape, sides]
    return [choices.index(fact) for choices, fact in zip(HINTS, facts, strict=True)]


def hints(sight: Sight, words: Sequence[str]) -> list[list[int]]:
    """[words, facts], for each colour, noun and relation. Each counts with the words of its phrase before it."""
    rows = [[NO_HINT] * len(HINTS) for _ in words]
    said, colour, shape = None, None, None
    for place, word in enumerate([] if sight.doubt else words):
        noun = word.removesuffix("s")
        if word in _DIRECTIONS:
            rows[place] = _facts(sight, colour, shape, _DIRECTIONS[word])
        elif word in COLOURS or noun in (*SHAPES, *ANY_SHAPE):
            colour, shape = word if word in COLOURS else colour, noun if noun in SHAPES else shape
            rows[place] = _facts(sight, colour, shape, said)
        if word in _DIRECTIONS or word in RELATIONS[None]:
            said, colour, shape = None, None, None
        elif not (colour or shape):
            said = _SAID.get(word, said if noun in ANY_SHAPE else None)
    return rows
