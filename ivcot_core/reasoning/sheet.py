"""A picture of a ranking: the candidates numbered, with their scores and what failed."""

import math
from collections.abc import Sequence

from PIL import Image, ImageDraw

from .lettering import LINE, paragraph
from .pictures import Shown, as_rgb
from .ranking import Ranking

_SIDE, _GAP, _FRAME, _CAPTION_LINES = 240, 14, 5, 3
_MATCH, _MISS = "darkgreen", "firebrick"


def _fitted(picture: Image.Image) -> Image.Image:
    width, height = (max(1, round(side * _SIDE / max(picture.size))) for side in picture.size)
    return picture.resize((width, height), reducing_gap=2)


def ranking_sheet(ranking: Ranking, images: Sequence[Shown]) -> Image.Image:
    """The candidates keep their order. The best is framed, if it matches."""
    pictures = [_fitted(as_rgb(image)) for image in images]
    across, matches = max(2, math.ceil(math.sqrt(len(pictures)))), ranking.matches
    tall = max(picture.height for picture in pictures)
    lines = 1 if len(matches) == len(pictures) else _CAPTION_LINES
    width, row_height = _GAP + across * (_SIDE + _GAP), tall + _FRAME + lines * LINE + _GAP
    rows_height = math.ceil(len(pictures) / across) * row_height
    sheet = Image.new("RGB", (width, 2 * _GAP + 4 * LINE + rows_height), "white")
    draw = ImageDraw.Draw(sheet)
    top = paragraph(draw, _GAP, _GAP, width - 2 * _GAP, f"Prompt: {ranking.prompt}", 2)
    top = paragraph(draw, _GAP, top, width - 2 * _GAP, ranking.summary, 2, _MATCH if matches else _MISS) + _GAP
    for index, picture in enumerate(pictures):
        x, y = _GAP + index % across * (_SIDE + _GAP), top + index // across * row_height
        sheet.paste(picture, (x + (_SIDE - picture.width) // 2, y + (tall - picture.height) // 2))
        draw.rectangle((x, y, x + _SIDE - 1, y + tall - 1), outline="lightgrey")
        if index in matches[:1]:
            draw.rectangle((x - _FRAME, y - _FRAME, x + _SIDE + _FRAME, y + tall + _FRAME), None, _MATCH, _FRAME)
        caption, colour = f"Picture {index + 1}: {ranking.line(index)}", _MATCH if index in matches else _MISS
        paragraph(draw, x, y + tall + _FRAME + 2, _SIDE, caption, lines, colour)
    return sheet.crop((0, 0, width, top + rows_height))
