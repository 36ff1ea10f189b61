"""Figures painted as people and generators paint them, and pictures that hold no figures at all."""

import colorsys
import io
import math
import string
from dataclasses import dataclass
from random import Random

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont

from ..shapes.judge import UNKNOWN
from ..shapes.rendering import BACKGROUND, RGB
from ..shapes.scenes import COLOURS, Figure, Kind, Size

# Ranges of hue in degrees, saturation and value.
_SHADES: dict[str, list[tuple[tuple[float, float], ...]]] = {
    "red": [((-10, 10), (0.65, 1), (0.55, 1))],
    "green": [((88, 152), (0.55, 1), (0.38, 1))],
    "blue": [((203, 246), (0.55, 1), (0.5, 1))],
    "yellow": [((46, 63), (0.65, 1), (0.85, 1))],
    UNKNOWN: [
        ((0, 360), (0, 0.2), (0, 0.2)),  # black
        ((0, 360), (0, 0.08), (0, 1)),  # grey and white
        ((22, 39), (0.7, 1), (0.9, 1)),  # orange
        ((268, 320), (0.4, 1), (0.45, 1)),  # purple and magenta
        ((325, 355), (0.2, 0.55), (0.9, 1)),  # pink
        ((172, 191), (0.5, 1), (0.5, 1)),  # cyan and teal
        ((18, 36), (0.5, 0.9), (0.3, 0.68)),  # brown
    ],
}
_ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
_BOX = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])


def _rgb(hue: float, saturation: float, value: float) -> RGB:
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue / 360 % 1, saturation, value))
    return red, green, blue


def _any_colour(rng: Random) -> RGB:
    return _rgb(rng.uniform(0, 360), rng.random(), rng.random() ** 0.5)


def shade(colour: str, rng: Random) -> RGB:
    if colour in COLOURS and rng.random() < 0.2:
        return COLOURS[colour]
    hue, *others = rng.choice(_SHADES[colour])
    # Drawing programs offer the purest colours first, so the top of each range is common.
    return _rgb(rng.uniform(*hue), *(min(high, rng.uniform(low, high + (high - low) / 4)) for low, high in others))


def random_paper(rng: Random) -> RGB:
    tinted, dark = (_rgb(rng.uniform(0, 360), rng.uniform(0, 0.2), rng.uniform(*v)) for v in ((0.78, 1), (0, 0.3)))
    return rng.choices([(255, 255, 255), BACKGROUND, tinted, dark, _any_colour(rng)], [35, 22, 33, 7, 3])[0]


def _regular(corners: int) -> np.ndarray:
    return -1j * np.exp(2j * np.pi * np.arange(corners) / corners)


def _stretched(points: np.ndarray, ratio: float) -> np.ndarray:
    return points.real * ratio + 1j * points.imag


def _strange_outline(rng: Random) -> np.ndarray:
    arm, points, long = rng.uniform(0.2, 0.45), rng.choice((4, 5, 5, 5, 6, 8)), rng.uniform(1.45, 3)
    lobes = sum(rng.uniform(0.1, 0.25) * np.cos(n * _ANGLES + rng.uniform(0, 7)) for n in (2, rng.randint(3, 5)))
    heart = np.polynomial.chebyshev.chebval(np.cos(_ANGLES), (0, -13, 5, 2, 1))
    outlines = [
        _regular(2 * points) * np.tile([1, rng.uniform(0.35, 0.6)], points),  # a star
        np.outer(1j ** np.arange(4), [1 - arm * 1j, 1 + arm * 1j, arm + arm * 1j]).ravel(),  # a cross
        _stretched(_regular(4), rng.uniform(0.6, 1.1)),  # a diamond
        _regular(5),
        _regular(6),
        _stretched(_BOX, long),
        _stretched(_regular(40), long),
        _regular(40) * (1 + lobes),
        16 * np.sin(_ANGLES) ** 3 + 1j * heart,
        _regular(40)[:21],  # half a disc
        _BOX + np.array([1, -1, 0, 0]) * rng.uniform(0.4, 0.6),  # a trapezium
        np.array([1, 1j, arm * 1j, arm * 1j - 1, -arm * 1j - 1, -arm * 1j, -1j]),  # an arrow
    ]
    (index,) = rng.choices(range(len(outlines)), [3, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1])
    return outlines[index] * (1j ** rng.choice((0, 0, 1, 0.5 * (index != 2))))


def _outline(shape: str, rough: bool, rng: Random) -> np.ndarray:
    """Corners as complex numbers, centred, and reaching 1 along the longer side."""
    ratio = math.exp(rng.uniform(-0.18, 0.18)) if rough else 1
    turn = rng.gauss(0, 0.07) * rough
    if shape == "circle":
        points = _regular(40)
    elif shape == "square":
        points, turn = _BOX, rng.uniform(-0.3, 0.3) if rng.random() < 0.08 else turn
    elif shape == "triangle":
        apex = rng.choices([0, rng.uniform(-1, 1), 1], [8, 1, 1])[0]
        points, ratio = np.array([apex - 1j, 1 + 1j, -1 + 1j]), rng.choice([1, 1.155, rng.uniform(0.75, 1.5)])
        turn = rng.uniform(0, 7) if rng.random() < 0.1 else turn
    else:
        points, ratio = _strange_outline(rng), 1
    points = _stretched(points, ratio) * np.exp(1j * turn)
    if rough:
        steps = np.arange(0, len(points), len(points) / 120)
        points = np.interp(steps, np.arange(len(points)), points, period=len(points))
        points *= 1 + sum(rng.uniform(0, 0.025) * np.cos(n * np.angle(points) + rng.uniform(0, 7)) for n in (3, 5, 7))
    points = points - complex(points.real.min() + points.real.max(), points.imag.min() + points.imag.max()) / 2
    return points / max(points.real.max(), points.imag.max())


def _clouds(size: Size, rng: Random) -> Image.Image:
    """Noise whose coarser octaves are the stronger, as in a photograph."""
    picture, saturation = Image.new("RGB", size, _any_colour(rng)), rng.random()
    for cells in sorted(rng.sample((2, 3, 5, 8, 16, 32, 64), rng.randint(1, 4))):
        noise = Image.frombytes("RGB", (cells, cells), rng.randbytes(3 * cells**2))
        noise = Image.blend(noise.getchannel(0).convert("RGB"), noise, saturation)
        picture = Image.blend(picture, noise.resize(size, Image.Resampling.BICUBIC), rng.uniform(0.25, 0.7))
    return picture


def clutter(size: Size, rng: Random) -> Image.Image:
    """Stands in for photographs, noise, text, patterns and scribbles."""
    kind = rng.choice(("photograph",) * 4 + ("noise", "text", "pattern", "scribble"))
    if kind == "noise":
        noise = Image.frombytes("RGB", size, rng.randbytes(3 * size[0] * size[1]))
        return rng.choice([noise, noise.getchannel(0).convert("RGB")])
    picture = _clouds(size, rng) if kind == "photograph" else Image.new("RGB", size, random_paper(rng))
    draw, ink = ImageDraw.Draw(picture), rng.choice([(0, 0, 0), _any_colour(rng), shade(rng.choice([*COLOURS]), rng)])

    def points(count: int) -> list[tuple[float, float]]:
        return [(rng.uniform(0, size[0]), rng.uniform(0, size[1])) for _ in range(count)]

    if kind == "photograph":
        for _ in range(rng.randint(0, 12)):
            mask = Image.new("L", size)
            ImageDraw.Draw(mask).polygon(points(rng.randint(3, 6)), fill=rng.randint(100, 255))
            picture.paste(_clouds(size, rng) if rng.random() < 0.3 else _any_colour(rng), mask=mask)
    elif kind == "text":
        lines = ["".join(rng.choices(string.ascii_letters + "    ", k=rng.randint(4, 30))) for _ in range(8)]
        draw.text((4, 4), "\n".join(lines[: rng.randint(1, 8)]), ink, ImageFont.load_default(rng.randint(8, 24)))
    elif kind == "pattern":
        rows, columns = np.indices(size[::-1]) // rng.randint(3, 14)
        picture.paste(ink, mask=Image.fromarray(rng.choice([rows, columns, rows + columns]) % 2 == 0))
    else:
        draw.line(points(rng.choice((2, 3, 7, 12, 20))), ink, rng.randint(1, 4))
    return picture


@dataclass(frozen=True)
class Style:
    """How all the figures of a page are painted."""

    filled: bool
    line: float  # the outline's width as a share of the radius
    rough: bool
    supersampling: int


def random_style(rng: Random) -> Style:
    filled, lined = rng.choices([(True, False), (True, True), (False, True)], [68, 16, 16])[0]
    line = lined * math.exp(rng.uniform(math.log(0.02), math.log(0.16 if filled else 0.28)))
    return Style(filled, line, rng.random() < 0.35, 4 if lined else rng.choice((1, 3, 3, 3)))


def paint(page: Image.Image, figure: Figure, colour: RGB, style: Style, rng: Random) -> None:
    reach, scale = math.ceil(figure.radius * 1.15) + 2, style.supersampling
    left, top = round(figure.x) - reach, round(figure.y) - reach
    centre = complex(figure.x - left, figure.y - top)
    corners = (_outline(figure.kind.shape, style.rough, rng) * figure.radius * (1 - style.line / 2) + centre) * scale
    path = [(corner.real, corner.imag) for corner in corners.tolist()]
    layer = Image.new("RGBA", (2 * reach * scale,) * 2)
    draw = ImageDraw.Draw(layer)
    if style.filled:
        draw.polygon(path, colour)
    if style.line:
        ink = (0, 0, 0) if style.filled else colour
        draw.line([*path, *path[:2]], ink, max(1, round(style.line * figure.radius * scale)))
    layer = layer.reduce(scale)
    fill = layer
    if figure.kind == Kind(UNKNOWN, UNKNOWN) and rng.random() < 0.7:  # an object cut out of a photograph
        fill = _clouds(layer.size, rng)
    page.paste(fill, (left, top), layer)


def weathered(page: Image.Image, rng: Random) -> Image.Image:
    """With some of the flaws of a scan or a generated picture: blur, uneven light, grain, specks and compression."""
    if rng.random() < 0.35:
        page = page.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 0.9)))
    if rng.random() < 0.2:
        cells, depth = rng.choice((2, 2, 3, 12)), rng.uniform(0.03, 0.16)
        light = Image.frombytes("L", (cells, cells), rng.randbytes(cells**2)).point(lambda v: 255 - depth * v)
        page = ImageChops.multiply(page, light.resize(page.size, Image.Resampling.BILINEAR).convert("RGB"))
    if rng.random() < 0.12:
        grain = Image.frombytes("RGB", page.size, rng.randbytes(3 * page.width * page.height))
        page = Image.blend(page, grain, rng.uniform(0.01, 0.1))
    if rng.random() < 0.04:
        for _ in range(rng.randint(1, 3)):
            page.putpixel((rng.randrange(page.width), rng.randrange(page.height)), _any_colour(rng))
    if rng.random() < 0.1:
        page.save(file := io.BytesIO(), "JPEG", quality=rng.randint(60, 95), subsampling=rng.choice((0, 2)))
        page = Image.open(file).convert("RGB")
    return page
