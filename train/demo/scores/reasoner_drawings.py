"""Pictures to test the miniature reasoner on. They share no drawing code, colours or layouts with its training."""

import math
import textwrap
from collections.abc import Callable, Sequence
from itertools import islice
from random import Random

import cv2
import numpy as np
from PIL import Image, ImageColor
from skimage import data

from ..shapes.scenes import COUNTS, DIRECTIONS, KINDS, Figure, Kind, Size, lies_towards
from ..shapes.sights import Sight

Corners = list[tuple[float, float]]
SQUARE_PAGES = ((256, 256), (512, 512), (1024, 1024))
OBLONG_PAGES = ((800, 600), (1280, 720), (1920, 1080), (600, 800), (720, 1280), (1500, 500), (320, 200))
STYLES = ("filled", "edged in black", "outlined")
_PAPERS = ("white", "white", "ivory", "whitesmoke", "linen", "aliceblue", "gainsboro")
_INKS = {
    "red": ("red", "crimson", "firebrick"),
    "green": ("green", "forestgreen", "limegreen"),
    "blue": ("blue", "royalblue", "mediumblue", "dodgerblue"),
    "yellow": ("yellow", "gold"),
}
_OTHER_INKS = ("black", "gray", "purple", "darkorange", "hotpink", "saddlebrown", "cyan", "magenta")
_PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket", "camera", "coins", "grass", "retina", "hubble_deep_field")


def _ring(*radii: float) -> Corners:
    angles = np.linspace(0, 2 * math.pi, len(radii), endpoint=False)
    return [(radius * math.sin(angle), -radius * math.cos(angle)) for radius, angle in zip(radii, angles, strict=True)]


def _box(x: float, y: float) -> Corners:
    return [(-x, -y), (x, -y), (x, y), (-x, y)]


_CORNERS: dict[str, Corners] = {
    "circle": _ring(*[1] * 90),
    "square": _box(0.9, 0.9),
    "triangle": [(0, -0.9), (1, 0.9), (-1, 0.9)],
}
_OTHER_CORNERS = {
    "star": _ring(*[1, 0.4] * 5),
    "diamond": _ring(*[1] * 4),
    "pentagon": _ring(*[1] * 5),
    "hexagon": _ring(*[1] * 6),
    "rectangle": _box(1, 0.5),
    "ellipse": [(x, y / 2) for x, y in _CORNERS["circle"]],
    "crescent": [*_CORNERS["circle"][:46], *((x / 3, y) for x, y in _CORNERS["circle"][45::-1])],
}


def scatter(kinds: Sequence[Kind], size: Size, rng: Random) -> list[Figure]:
    """Anywhere on the page but not touching, each a tenth to a third of its shorter side, or less in a crowd."""
    while True:
        usual = min(size) * rng.uniform(0.055, min(0.15, 0.25 / len(kinds) ** 0.5))
        figures: list[Figure] = []
        for kind in kinds:
            radius = usual * rng.uniform(0.85, 1.15)
            places = ([rng.uniform(radius + 4, side - radius - 4) for side in size] for _ in range(50))
            tries = (Figure(kind, x, y, radius) for x, y in places)
            free = (a for a in tries if all(max(abs(a.x - b.x), abs(a.y - b.y)) > 2.6 * usual for b in figures))
            figures.extend(islice(free, 1))
        clear = len(figures) != 2 or any(lies_towards(figures[0], figures[1], way, 30) for way in DIRECTIONS)
        if len(figures) == len(kinds) and clear:
            return figures


def draw(figures: list[Figure], size: Size, style: str, rng: Random) -> Image.Image:
    page = np.full((size[1], size[0], 3), ImageColor.getrgb(rng.choice(_PAPERS)), np.uint8)
    inks, line = {name: rng.choice(names) for name, names in _INKS.items()}, rng.uniform(0.04, 0.15)
    for figure in figures:
        ink = ImageColor.getrgb(inks.get(figure.kind.colour, figure.kind.colour))
        corners = np.array((_CORNERS | _OTHER_CORNERS)[figure.kind.shape]) * figure.radius + (figure.x, figure.y)
        polygon, width = [corners.round().astype(np.int32)], max(1, round(line * figure.radius))
        if style != "outlined":
            cv2.fillPoly(page, polygon, ink, cv2.LINE_AA)
        if style != "filled":
            cv2.polylines(page, polygon, True, ink if style == "outlined" else (0, 0, 0), width, cv2.LINE_AA)
    return Image.fromarray(page)


def _kinds(count: int, rng: Random) -> list[Kind]:
    """Half of the time all alike."""
    return rng.choices(KINDS, k=count) if rng.random() < 0.5 else [rng.choice(KINDS)] * count


def random_size(rng: Random) -> Size:
    return rng.choice(SQUARE_PAGES + OBLONG_PAGES)


def random_drawing(size: Size, style: str, rng: Random, count: int | None = None) -> Sight:
    figures = scatter(_kinds(count or rng.choice(COUNTS), rng), size, rng)
    return Sight(draw(figures, size, style, rng), figures)


def _of(kinds: list[Kind], rng: Random) -> Image.Image:
    size = random_size(rng)
    return draw(scatter(kinds, size, rng) if kinds else [], size, rng.choice(("filled", *STYLES)), rng)


def _with_stranger(rng: Random, colour: str | None = None, shape: str | None = None) -> Image.Image:
    """One figure, or each of them, has this colour or shape."""
    kinds = _kinds(rng.choice(COUNTS), rng)
    count = rng.choice((1, len(kinds)))
    return _of([Kind(colour or kind.colour, shape or kind.shape) for kind in kinds[:count]] + kinds[count:], rng)


def _photograph(rng: Random) -> Image.Image:
    """A part of one of those that come with scikit-image."""
    whole = Image.fromarray(getattr(data, rng.choice(_PHOTOGRAPHS))()).convert("RGB")
    left, top, right, bottom = (rng.uniform(0, 0.3) * side for side in whole.size * 2)
    return whole.crop((left, top, whole.width - right, whole.height - bottom))


def _noise_or_text(rng: Random) -> Image.Image:
    (width, height), numbers = random_size(rng), np.random.default_rng(rng.getrandbits(32))
    if rng.random() < 0.5:
        return Image.fromarray(numbers.normal(128, 60, (height, width, 3)).clip(0, 255).astype(np.uint8))
    page = np.full((height, width, 3), 255, np.uint8)
    for row, line in enumerate(textwrap.wrap(__doc__, rng.randint(15, 40))[: rng.randint(1, 6)], start=1):
        cv2.putText(page, line, (10, row * height // 8), cv2.FONT_HERSHEY_SIMPLEX, min(width, height) / 500, (0, 0, 0))
    return Image.fromarray(page)


OUTSIDE_ITS_WORLD: dict[str, Callable[[Random], Image.Image]] = {
    "blank page": lambda rng: _of([], rng),
    "six to nine shapes": lambda rng: _of(_kinds(rng.choice((6, 6, 7, 8, 9)), rng), rng),
    "another colour": lambda rng: _with_stranger(rng, colour=rng.choice(_OTHER_INKS)),
    "another shape": lambda rng: _with_stranger(rng, shape=rng.choice(list(_OTHER_CORNERS))),
    "photograph": _photograph,
    "noise or text": _noise_or_text,
}
