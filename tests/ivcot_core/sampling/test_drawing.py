"""Drawings as people make them. Each is compared with the shapes that were meant."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from training_kit import encoded

from ivcot_core.images import decode_picture
from ivcot_core.sampling.drawing import silhouettes

SIDE = 512
LEFT, RIGHT = (60, 60, 220, 220), (290, 280, 450, 440)


def page(inks=("black", "black"), boxes=(LEFT, RIGHT), paper="white", gap=0, under=lambda draw: None):
    """Circles, and the same filled."""
    drawing, meant = Image.new("RGB", (SIDE, SIDE), paper), Image.new("L", (SIDE, SIDE))
    under(ImageDraw.Draw(drawing))
    for ink, box in zip(inks, boxes, strict=True):
        ImageDraw.Draw(drawing).arc(box, gap, 360, ink, 2)
        ImageDraw.Draw(meant).ellipse(box, 255)
    return drawing, meant


def squared(draw):
    for at in range(8, SIDE, 24):
        draw.line([(at, 0), (at, SIDE)], (190, 210, 240))
        draw.line([(0, at), (SIDE, at)], (190, 210, 240))


def photographed():
    drawing, meant = page()
    shaded = np.asarray(drawing.filter(ImageFilter.GaussianBlur(0.6))) * np.linspace(0.65, 0.95, SIDE)[:, None]
    grainy = (shaded + np.random.default_rng(0).normal(0, 4, shaded.shape)).clip(0, 255).astype(np.uint8)
    return decode_picture(encoded(Image.fromarray(grainy), "JPEG", quality=60)), meant


def masked(under, strokes, opacity=0.7):
    """As ComfyUI's mask editor saves its pen: as transparency, over the picture that was opened."""
    under = under.convert("RGBA")
    under.putalpha(strokes.convert("L").point(lambda level: 255 - round(opacity * (255 - level))))
    return under, page()[1]


def photograph():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)).resize((SIDE, SIDE))


def rounded_corners():
    card = Image.new("L", (SIDE, SIDE))
    ImageDraw.Draw(card).rounded_rectangle((0, 0, SIDE - 1, SIDE - 1), 40, 255)
    return masked(page()[0], card, opacity=1)


PAGES = {
    "mask pen on a blank page": lambda: masked(page([], [])[0], page()[0]),
    "mask pen beside a drawn figure": lambda: masked(page(["black"], [LEFT])[0], page(["black"], [RIGHT])[0]),
    "mask pen over a photograph": lambda: masked(photograph(), page()[0]),
    "black on transparency": lambda: masked(Image.new("L", (SIDE, SIDE)), ImageOps.invert(page()[0]), opacity=1),
    "transparent corners": rounded_corners,
    "black and orange": lambda: page(("black", "orange")),
    "black and white on grey": lambda: page(("black", "white"), paper="grey"),
    "pencil and a speck": lambda: page(("#bbb", "#bbb"), under=lambda draw: draw.point((480, 30), "black")),
    "border": lambda: page(("#bbb", "#bbb"), under=lambda draw: draw.rectangle((0, 0, 511, 511), outline="black")),
    "inset border": lambda: page(under=lambda draw: draw.rectangle((9, 9, 502, 502), outline="black", width=3)),
    "squared paper": lambda: page(under=squared),
    "photographed": photographed,
    "cut by a side and a corner": lambda: page(boxes=((-70, 60, 110, 240), (400, 400, 600, 600))),
    "touching a corner": lambda: page(boxes=((0, 0, 200, 200), RIGHT)),
    "gaps": lambda: page(gap=25),
    "wide gaps": lambda: page(gap=55),
}


@pytest.mark.parametrize("name", PAGES)
def test_the_meant_shapes_are_filled_at_either_compression(demo, sana15, name):
    drawing, meant = PAGES[name]()
    for description, side in ((demo.description, 64), (sana15.model.description, 512)):
        filled = silhouettes(drawing, description, side, side)[0, 0].numpy() < 0
        wanted = np.asarray(meant.resize((side, side), Image.Resampling.BOX)) > 0
        assert (filled & wanted).sum() / (filled | wanted).sum() > 0.9


def test_a_small_figure_is_filled_and_a_horizon_is_not(demo):
    drawing, meant = page(["black"], [(99, 99, 113, 113)], under=lambda draw: draw.line((0, 300, 511, 380), "black"))
    filled = silhouettes(drawing, demo.description, SIDE, SIDE)[0, 0].numpy() < 0
    assert np.array_equal(filled[:256], np.asarray(meant)[:256] > 0)
    assert filled.mean() < 0.01


def test_one_side_gives_the_other(demo):
    drawing = page()[0].resize((400, 200))
    sizes = [silhouettes(drawing, demo.description, *sides).shape[2:] for sides in ((128, None), (None, 64))]
    assert sizes == [(64, 128)] * 2


def test_an_opened_file_is_read_as_the_file_is(demo):
    exif = Image.Exif()
    exif[0x0112] = 6
    deep = Image.fromarray(np.asarray(page()[0].convert("L"), np.uint16) * 200 + 9000)
    for content in (encoded(page()[0].resize((400, 200)), "JPEG", exif=exif), encoded(deep)):
        opened, read = Image.open(io.BytesIO(content)), decode_picture(content)
        assert np.array_equal(*(silhouettes(drawing, demo.description, None, None) for drawing in (opened, read)))
