"""The pages that the miniature reasoner learns from, each kept as the view that its tower gets."""

import math
from dataclasses import replace
from random import Random

import numpy as np
from PIL import Image, ImageDraw

from ivcot_core.reasoning.models.margins import kept_lines, square_of

from ..shapes.judge import UNKNOWN
from ..shapes.scenes import COUNTS, DIRECTIONS, KINDS, SIZE, Figure, Kind, Size, lies_towards
from ..shapes.sights import Sight
from .painting import clutter, paint, random_paper, random_style, shade, weathered

_CONTENTS = {"known": 68, "empty": 1.5, "crowd": 8, "colour": 7, "shape": 9, "overlap": 2, "clutter": 4.5}
_LEAST_CONTRAST = 75  # between a figure and the paper, in one channel
_ILLEGIBLE, _LEGIBLE = 1.9, 2.8  # radii in the view; a page with a figure between them is drawn again


def random_kinds(count: int, rng: Random) -> list[Kind]:
    """All alike or mixed. Mixed ones often share a colour or a shape, which makes them harder to tell apart."""
    first = rng.choice(KINDS)
    related = [kind for kind in KINDS if kind.colour == first.colour or kind.shape == first.shape]
    pools = [[first], [first, rng.choice(related)], rng.sample(KINDS, 2), related, list(KINDS)]
    return rng.choices(rng.choices(pools, [1, 0, 0, 2, 5] if count == 2 else [8, 2, 2, 2, 4])[0], k=count)


def _kinds(content: str, rng: Random) -> list[Kind]:
    if content in ("empty", "clutter"):
        return []
    if content == "crowd":
        return random_kinds(rng.choice((6, 6, 6, 6, 6, 7, 7, 8, 9, 10, 12, rng.randint(11, 25))), rng)
    kinds = random_kinds(rng.choices(COUNTS, [10, 33, 20, 17, 20] if content == "known" else [3, 3, 3, 2, 2])[0], rng)
    if content in ("colour", "shape"):
        strange = rng.choice([1, len(kinds)])
        changes = {"colour": UNKNOWN, "shape": UNKNOWN} if rng.random() < 0.12 else {content: UNKNOWN}
        kinds[:strange] = [replace(kind, **changes) for kind in kinds[:strange]]
    return rng.sample(kinds, len(kinds))


def _lay_out(kinds: list[Kind], rng: Random) -> tuple[list[Figure], Size]:
    """Scattered, or loosely in a row, a column or a grid, on a page of any proportions."""
    count, scattered, variety = max(len(kinds), 1), rng.random() < 0.55, rng.choice((0, 0, 0.1, 0.25, 0.45))
    radius = rng.uniform(6.5, 13) if rng.random() < 0.4 else rng.uniform(25, 50) / count**0.55
    across = rng.choice((1, count, count, count, 2, 3)) if count < 9 else rng.randint(3, 6)
    pitch, jitter = radius * rng.uniform(2.3, 4.5), radius * rng.choice((0, 0, 0.2, 0.6))
    area, stretch = (radius * rng.uniform(2.6, 5.5)) ** 2 * count, math.exp(rng.gauss(0, 0.25))
    figures: list[Figure] = []
    misses = 0
    while len(figures) < len(kinds):
        row, column = divmod(len(figures), across)
        x, y = (pitch * place + rng.uniform(-jitter, jitter) for place in (column, row))
        if scattered or misses > 20:
            x, y = (rng.uniform(0, area**0.5 * side * (1 + misses / 200)) for side in (stretch, 1 / stretch))
        new = Figure(kinds[len(figures)], x, y, radius * math.exp(rng.uniform(-variety, variety)))
        if all(max(abs(x - old.x), abs(y - old.y)) > 1.05 * (new.radius + old.radius) + 1 for old in figures):
            figures.append(new)
        else:
            misses += 1
    left, top, right, bottom = (rng.uniform(2, 2 * radius) for _ in range(4))
    left -= min((figure.x - figure.radius for figure in figures), default=-40)
    top -= min((figure.y - figure.radius for figure in figures), default=-40)
    figures = [replace(figure, x=figure.x + left, y=figure.y + top) for figure in figures]
    width = max((figure.x + figure.radius for figure in figures), default=left * 2) + right
    return figures, (round(width), round(max((f.y + f.radius for f in figures), default=top * 2) + bottom))


def _overlapped(figures: list[Figure], rng: Random) -> list[Figure]:
    """One more figure runs into the first, and neither is a shape that can be named."""
    first, angle = figures[0], rng.uniform(0, 7)
    x, y = (first.radius * rng.uniform(0.9, 1.4) * part for part in (math.cos(angle), math.sin(angle)))
    return [replace(first, kind=rng.choice([first.kind, rng.choice(KINDS)]), x=first.x + x, y=first.y + y), *figures]


def _paint_page(figures: list[Figure], size: Size, rng: Random) -> Image.Image:
    while True:
        paper, shades = random_paper(rng), {figure.kind: shade(figure.kind.colour, rng) for figure in figures}
        if all(max(abs(a - b) for a, b in zip(paper, c, strict=True)) > _LEAST_CONTRAST for c in shades.values()):
            break
    page, style, twins = Image.new("RGB", size, paper), random_style(rng), rng.getrandbits(32)
    identical = rng.random() < 0.6
    for figure in figures:
        paint(page, figure, shades[figure.kind], style, Random(twins) if identical else rng)
    if rng.random() < 0.03:
        inset = rng.choice((0, 1))
        ImageDraw.Draw(page).rectangle((inset, inset, size[0] - 1 - inset, size[1] - 1 - inset), outline=(70, 70, 70))
    return page


def _in_view(page: Image.Image, figures: list[Figure]) -> Sight:
    columns, rows, paper = kept_lines(page)
    scale = SIZE / max(len(columns), len(rows))

    def moved(place: float, lines: np.ndarray) -> float:
        return float(lines.searchsorted(int(place)) + place % 1 - len(lines) / 2) * scale + SIZE / 2

    seen = [Figure(f.kind, moved(f.x, columns), moved(f.y, rows), f.radius * scale) for f in figures]
    return Sight(square_of(page, columns, rows, paper, SIZE), seen)


def random_page(rng: Random) -> Sight:
    (content,) = rng.choices(list(_CONTENTS), list(_CONTENTS.values()))
    while True:
        figures, size = _lay_out(_kinds(content, rng), rng)
        if len(figures) == 2 and not any(lies_towards(figures[0], figures[1], way, 39) for way in DIRECTIONS):
            continue
        if content == "clutter":
            return replace(_in_view(weathered(clutter(size, rng), rng), []), cluttered=True)
        figures = _overlapped(figures, rng) if content == "overlap" else figures
        page = weathered(_paint_page(figures, size, rng), rng)
        if content == "overlap":
            figures[:2] = [replace(figure, kind=Kind(figure.kind.colour, UNKNOWN)) for figure in figures[:2]]
        sight = _in_view(page, figures)
        smallest = min((figure.radius for figure in sight.figures), default=SIZE)
        if content == "crowd" or smallest > _LEGIBLE:
            return sight
        if smallest < _ILLEGIBLE:
            return Sight(sight.picture, [], cluttered=True)
