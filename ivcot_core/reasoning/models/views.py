"""A picture cut and scaled as each model was trained to see it."""

import math
from collections.abc import Sequence

from PIL import Image
from torch import Tensor
from transformers.image_processing_utils import select_best_resolution

Size = tuple[int, int]  # width, height
Box = tuple[int, int, int, int]  # left, top, right, bottom
_BICUBIC = Image.Resampling.BICUBIC
_LONGEST = 16  # times the short side; more of a strip would be enlarged only to be cut off


def middle_box(picture: Size, width: int, height: int) -> Box:
    left, top = round((picture[0] - width) / 2), round((picture[1] - height) / 2)
    return left, top, left + width, top + height


def _middle(picture: Image.Image, width: int, height: int) -> Image.Image:
    return picture.crop(middle_box(picture.size, width, height))


def centre_square(picture: Image.Image, side: int) -> Image.Image:
    """MMaDA's view: the short side scaled to `side`, and the ends of the long one cut off."""
    short = min(picture.size)
    kept = _middle(picture, *(min(length, _LONGEST * short) for length in picture.size))
    return _middle(kept.resize((side * kept.width // short, side * kept.height // short), _BICUBIC), side, side)


def best_canvas(picture: Size, canvases: Sequence[Size]) -> Size:
    """The one that keeps most detail, and then wastes least. The rule treats width and height alike."""
    width, height = select_best_resolution(picture, list(canvases))
    return width, height


def letterboxed(picture: Image.Image, canvas: Size) -> Image.Image:
    """All of the picture, as large as fits, in the middle of a black canvas."""
    scale = min(canvas[0] / picture.width, canvas[1] / picture.height)
    width, height = (min(math.ceil(length * scale), room) for length, room in zip(picture.size, canvas, strict=True))
    padded = Image.new("RGB", canvas)
    padded.paste(picture.resize((width, height), _BICUBIC), ((canvas[0] - width) // 2, (canvas[1] - height) // 2))
    return padded


def whole_and_tiles(picture: Image.Image, canvas: Size, side: int) -> list[Image.Image]:
    """LaViDa's views: the picture squashed to `side`, then row by row the tiles of a canvas that it fits."""
    padded = letterboxed(picture, canvas)
    corners = [(x, y) for y in range(0, canvas[1], side) for x in range(0, canvas[0], side)]
    return [picture.resize((side, side), _BICUBIC), *(padded.crop((x, y, x + side, y + side)) for x, y in corners)]


def without_padding(grid: Tensor, picture: Size) -> Tensor:
    """The part of a canvas's features, [rows, columns, width], that the picture covers."""
    (rows, columns), (width, height) = grid.shape[:2], picture
    if width / height > columns / rows:
        margin = (rows - int(height * (columns / width))) // 2
        return grid[margin : rows - margin]
    margin = (columns - int(width * (rows / height))) // 2
    return grid[:, margin : columns - margin]
