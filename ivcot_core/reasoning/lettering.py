"""Text in the reasoning figures, large enough to read on a node."""

import re

from PIL import ImageDraw, ImageFont

from ..analysis.canvas import legible

FONT_SIZE, LINE = 16, 21
_MOST_CHARACTERS = 1000  # more than any figure has room for


def lettered(text: str) -> tuple[str, ImageFont.FreeTypeFont]:
    """The text on one line, with a font that can show it."""
    text, font = legible(" ".join(text[:_MOST_CHARACTERS].split()))
    assert isinstance(font, ImageFont.FreeTypeFont)
    return text, font.font_variant(size=FONT_SIZE)


def paragraph(
    draw: ImageDraw.ImageDraw, left: int, top: int, width: int, text: str, most_lines: int = 3, fill: str = "black"
) -> int:
    """Write wrapped text, and return the height at which the next line would start."""
    text, font = lettered(text)
    lines = [""]
    for word in re.findall(r"[!-~]{1,20} ?|. ?", text):  # scripts without spaces may break anywhere
        if font.getlength((lines[-1] + word).rstrip()) > width:
            lines.append("")
        lines[-1] += word
    if len(lines) > most_lines:
        lines[most_lines - 1 :] = [lines[most_lines - 1][:-3] + "..."]
    for number, line in enumerate(lines):
        draw.text((left, top + number * LINE), line, fill, font)
    return top + len(lines) * LINE
