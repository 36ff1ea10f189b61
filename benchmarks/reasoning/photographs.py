"""Pairs of pictures made from scikit-image's photographs, each with a prompt that fits it and not the other.

The cat is by Stefan van der Walt, the coffee by Rachel Michetti and the cameraman by Lav Varshney (all CC0). The
astronaut is NASA's, the rocket SpaceX's, the coins the Brooklyn Museum's, and the motorcycle is from the Middlebury
2014 stereo benchmark.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from random import Random

from PIL import Image, ImageOps
from skimage import data

Pair = list[tuple[Image.Image, str]]
_Box = tuple[int, int, int]  # left, top and side

# Each subject's plural, and its photograph.
_SUBJECTS = {
    "a cat": ("cats", data.chelsea),
    "a cup of coffee": ("cups of coffee", data.coffee),
    "a motorcycle": ("motorcycles", lambda: data.stereo_motorcycle()[0]),
    "a rocket": ("rockets", data.rocket),
    "an astronaut": ("astronauts", lambda: data.astronaut()[:, :350]),  # a model rocket stands beside her
    "a camera": ("cameras", data.camera),
}
_RED_THINGS = {"a motorcycle": "motorcycle", "a cup of coffee": "saucer", "an astronaut": "space suit"}
_CHANNELS = {"red": (0, 1, 2), "green": (1, 0, 2), "blue": (2, 1, 0)}
_NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six"}
_LONG, _SHORT = 1344, 768


@cache
def _photograph(subject: str) -> Image.Image:
    return Image.fromarray(_SUBJECTS[subject][1]()).convert("RGB")


def _page(photographs: Sequence[Image.Image], boxes: Sequence[_Box], tall: bool, ground: str) -> Image.Image:
    """The boxes are those of a wide page. A tall one swaps their axes, and keeps the photographs upright."""
    page = Image.new("RGB", (_SHORT, _LONG) if tall else (_LONG, _SHORT), ground)
    for photograph, (left, top, side) in zip(photographs, boxes, strict=True):
        page.paste(ImageOps.fit(photograph, (side, side)), (top, left) if tall else (left, top))
    return page


def _ground(rng: Random) -> str:
    return rng.choice(["white", "black", "grey", "tan", "darkseagreen"])


def _row(rng: Random, count: int, span: int = _LONG) -> list[_Box]:
    """Boxes of random sizes and places, from left to right, within `span` pixels at either end of the page."""
    sides = [round(rng.uniform(0.6, 0.98) * min(span // count, _SHORT)) for _ in range(count)]
    slack, start = sorted(rng.randint(0, span - sum(sides)) for _ in sides), rng.choice([0, _LONG - span])
    return [(start + slack[i] + sum(sides[:i]), rng.randint(0, _SHORT - side), side) for i, side in enumerate(sides)]


def _one_object(rng: Random, tall: bool) -> Pair:
    """It lies at one end of the page, where a centre crop would lose most of it."""
    boxes, ground = _row(rng, 1, span=450), _ground(rng)
    subjects = rng.sample(list(_SUBJECTS), 2)
    return [(_page([_photograph(subject)], boxes, tall, ground), f"a photo of {subject}") for subject in subjects]


def _colour(rng: Random, tall: bool) -> Pair:
    subject, pair = rng.choice(list(_RED_THINGS)), []
    for colour in rng.sample(list(_CHANNELS), 2):
        bands = _photograph(subject).split()
        tinted = Image.merge("RGB", [bands[band] for band in _CHANNELS[colour]])
        pair.append((_page([tinted], _row(rng, 1), tall, "white"), f"a {colour} {_RED_THINGS[subject]}"))
    return pair


def _two_objects(rng: Random, tall: bool) -> Pair:
    (shared, *others), boxes, ground = rng.sample(list(_SUBJECTS), 3), _row(rng, 2), _ground(rng)
    rng.shuffle(boxes)
    pages = [_page([_photograph(shared), _photograph(other)], boxes, tall, ground) for other in others]
    return [(page, f"{shared} and {other}") for page, other in zip(pages, others, strict=True)]


def _count(rng: Random, tall: bool) -> Pair:
    """The counts differ by one. The coins are a part of one photograph, and the rest are copies on a page."""
    subject, fewer, ground, pair = rng.choice([*_SUBJECTS, "coins", "coins"]), rng.randint(2, 5), _ground(rng), []
    for count in (fewer, fewer + 1):
        if subject == "coins":
            row = Image.fromarray(data.coins()[92:160, 12 : (75, 128, 180, 240, 302, 384)[count - 1]])
            pair.append((row.rotate(90 * tall, expand=True), f"{_NUMBERS[count]} coins"))
            continue
        boxes = [
            (cell % 3 * 448 + 30, cell // 3 * 384 + 10, rng.randint(280, 364)) for cell in rng.sample(range(6), count)
        ]
        page = _page([_photograph(subject)] * count, boxes, tall, ground)
        pair.append((page, f"{_NUMBERS[count]} {_SUBJECTS[subject][0]}"))
    return pair


def _mirrored(rng: Random, tall: bool, span: int = _LONG) -> Pair:
    """A wide page and its mirror image, or a tall one with its two subjects exchanged."""
    subjects, boxes, ground = rng.sample(list(_SUBJECTS), 2), _row(rng, 2, span), _ground(rng)
    photographs = list(map(_photograph, subjects))
    first = _page(photographs, boxes, tall, ground)
    second = _page(photographs[::-1], boxes, tall, ground) if tall else ImageOps.mirror(first)
    relations = ("above", "below") if tall else ("to the left of", "to the right of")
    return [(page, f" {relation} ".join(subjects)) for page, relation in zip((first, second), relations, strict=True)]


KINDS: dict[str, Callable[[Random, bool], Pair]] = {
    "one object": _one_object,
    "colour": _colour,
    "two objects": _two_objects,
    "count": _count,
    "left or right": lambda rng, _: _mirrored(rng, tall=False),
    "above or below": lambda rng, _: _mirrored(rng, tall=True),
    "position, both in one half": partial(_mirrored, span=_LONG // 2),
}


def pairs(kind: str, count: int, seed: int) -> list[Pair]:
    """Wide and tall pages in turn."""
    rng = Random(f"{kind} {seed}")
    return [KINDS[kind](rng, number % 2 == 1) for number in range(count)]
