"""The language of the scenes: the vocabulary that the miniature accepts, and random wordings of a request in it."""

import re
from dataclasses import dataclass
from random import Random

from ivcot_core.model.vocabulary import Vocabulary

from .scenes import COLOURS, SHAPES, Request, training_request

_OPENINGS = (
    "",
    "a photo of",
    "a photograph of",
    "a picture of",
    "an image of",
    "a drawing of",
    "draw",
    "there is",
    "there are",
)
_ENDINGS = ("", "on a plain background", "on a white background", "on a light background")
_NUMBERS = {
    1: ("a", "one", "1", "a single", "the", ""),
    2: ("two", "2"),
    3: ("three", "3"),
    4: ("four", "4"),
    5: ("five", "5"),
}
RELATIONS: dict[str | None, tuple[str, ...]] = {
    "left": ("to the left of", "left of", "on the left of"),
    "right": ("to the right of", "right of", "on the right of"),
    "above": ("above", "over", "on top of"),
    "below": ("below", "under", "beneath", "underneath"),
    None: ("and", "with"),
}
# Only the base generator sees these, as the real Sana has seen line art before stage 1.
_OUTLINE_OPENINGS = ("an outline of", "a sketch of")

VOCABULARY = Vocabulary(
    slots={
        "opening": _OPENINGS,
        "one": _NUMBERS[1],
        "number": tuple(phrase for phrases in _NUMBERS.values() for phrase in phrases),
        "colour": ("", *COLOURS),
        "shape": SHAPES,
        "shapes": (*SHAPES, *(f"{shape}s" for shape in SHAPES)),
        "relation": tuple(phrase for phrases in RELATIONS.values() for phrase in phrases),
        "ending": _ENDINGS,
    },
    forms=(
        ("opening", "number", "colour", "shapes", "ending"),
        ("opening", "one", "colour", "shape", "relation", "one", "colour", "shape", "ending"),
    ),
    summary=(
        'It draws red, green, blue or yellow circles, squares and triangles: one to five alike ("three red circles"), '
        'or a pair ("a red circle to the left of a blue square"; also right of, above, below, and).'
    ),
)


@dataclass(frozen=True)
class Caption:
    """A wording and what it states. `None` marks what it leaves open. Figures are in their order of mention."""

    text: str
    count: int | None
    layout: str
    figures: tuple[tuple[str | None, str], ...]
    outline: bool


def _plural(shape: str) -> str:
    return shape + ("es" if shape.endswith("s") else "s")


def usually_first(phrases: tuple[str, ...], rng: Random) -> str:
    return phrases[0] if rng.random() < 0.4 else rng.choice(phrases)


def describe(request: Request, rng: Random, outline: bool = False, whole: bool = False) -> Caption:
    """One of the many ways to ask for `request`, leaving a colour or the count unsaid now and then unless `whole`."""
    figures = [(kind.colour if whole or rng.random() > 0.04 else None, kind.shape) for kind in request.kinds]
    count: int | None = len(figures)
    if request.is_pair or (count == 2 and rng.random() < 0.1):
        first, second = ([usually_first(_NUMBERS[1], rng), *figure] for figure in figures)
        words = [*first, usually_first(RELATIONS[request.direction], rng), *second]
        layout = request.direction or "pair"
    else:
        colour, shape = figures[0]
        number, plural = usually_first(_NUMBERS[len(figures)], rng), count != 1
        if plural and not whole and rng.random() < 0.03:
            number, count = rng.choice(("", "the")), None
        elif number not in ("", "the") and rng.random() < 0.05:
            plural = not plural  # "three red circle"
        words, layout, figures = [number, colour, _plural(shape) if plural else shape], "alike", figures[:1]
    opening = rng.choice(_OUTLINE_OPENINGS) if outline else usually_first(_OPENINGS, rng)
    text = " ".join(filter(None, [opening, *words, "" if outline else usually_first(_ENDINGS, rng)]))
    return Caption(text, count, layout, tuple(figures), outline)


def plain_caption(request: Request) -> str:
    """The usual wording, with nothing left unsaid."""
    names = [f"{kind.colour} {kind.shape}" for kind in request.kinds]
    if request.is_pair:
        return f"a {names[0]} {RELATIONS[request.direction][0]} a {names[1]}"
    return f"{_NUMBERS[len(names)][0]} {_plural(names[0]) if len(names) > 1 else names[0]}"


def example_captions(count: int, rng: Random) -> tuple[str, ...]:
    """Different wordings, each with nothing left unsaid, of requests that are not held out."""
    captions: dict[str, None] = {}
    while len(captions) < count:
        request = training_request(rng)
        # Groups have fewer wordings than pairs, and would become rare if a repeat gave way to any other request.
        wordings = (describe(request, rng, whole=True).text for _ in range(20))
        captions[next((text for text in wordings if text not in captions), plain_caption(request))] = None
    return tuple(captions)


def read_caption(prompt: str) -> Caption:
    """What a prompt of the vocabulary states."""
    text = VOCABULARY.read(prompt)
    first, *rest = re.finditer(rf"(?:({'|'.join(COLOURS)}) )?({'|'.join(SHAPES)})(s?)", text)
    figures = tuple((found[1], found[2]) for found in (first, *rest))
    if rest:
        between = f"{text[first.end() + 1 : rest[0].start()]} "
        direction = next(
            way for way, phrases in RELATIONS.items() if between.startswith(tuple(f"{p} " for p in phrases))
        )
        return Caption(text, 2, direction or "pair", figures, outline=False)
    before = f" {text[: first.start()]}"
    stated = (n for n, phrases in _NUMBERS.items() if before.endswith(tuple(f" {p} " for p in phrases if p != "the")))
    return Caption(text, next(stated, None if first[3] else 1), "alike", figures, outline=False)
