"""A picture to ask about, and what is in it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from PIL import Image

from .judge import UNKNOWN
from .scenes import COUNTS, DIRECTIONS, Figure, Kind, lies_towards

# Why a picture is outside the miniature's world, in the words that follow "I see".
EMPTY, CLUTTER, CROWD, STRANGE_COLOUR, STRANGE_SHAPE = DOUBTS = (
    "an empty page",
    "no plain shapes",
    "too many shapes",
    "an unknown colour",
    "an unknown shape",
)
# What `Sight.sides` can give.
SIDES = ((), *((way,) for way in DIRECTIONS), ("left", "right"), ("above", "below"))


@dataclass(frozen=True)
class Sight:
    picture: Image.Image
    figures: list[Figure]
    cluttered: bool = False  # a photograph, noise or anything else that is not figures on paper

    @cached_property
    def groups(self) -> dict[Kind, int]:
        """How many there are of each kind, in the order of the kinds."""
        return dict(sorted(Counter(figure.kind for figure in self.figures).items()))

    @cached_property
    def doubt(self) -> str | None:
        holds = {
            CLUTTER: self.cluttered,
            EMPTY: not self.figures,
            CROWD: len(self.figures) > max(COUNTS),
            STRANGE_COLOUR: any(kind.colour == UNKNOWN for kind in self.groups),
            STRANGE_SHAPE: any(kind.shape == UNKNOWN for kind in self.groups),
        }
        return next((doubt for doubt, is_so in holds.items() if is_so), None)

    def named(self, colour: str | None, shape: str | None) -> list[Figure]:
        return [figure for figure in self.figures if figure.kind.is_a(colour, shape)]

    def sides(self, colour: str | None, shape: str | None) -> tuple[str, ...]:
        """In a pair, where each figure of this description lies as seen from the other."""
        if len(self.figures) != 2:
            return ()
        pairs = [(a, b) for a, b in (self.figures, self.figures[::-1]) if a.kind.is_a(colour, shape)]
        return tuple(way for way in DIRECTIONS if any(lies_towards(a, b, way, 45) for a, b in pairs))
