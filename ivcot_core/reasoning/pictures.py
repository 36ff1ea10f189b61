"""A picture or its file, as the RGB picture that a reasoner or a judge is shown."""

from pathlib import Path

from PIL import Image

from ..errors import IVCoTError
from ..images import as_viewed, on_white, read_picture
from ..loading.sources import Location

Shown = Image.Image | Location


def as_rgb(image: Shown) -> Image.Image:
    if not isinstance(image, Image.Image):
        return on_white(read_picture(Path(image)))
    if 0 in image.size:
        raise IVCoTError(f"The picture is empty: {image.width} x {image.height} pixels.")
    try:
        return on_white(as_viewed(image))
    except OSError as error:  # Pillow reads a file only now
        raise IVCoTError(f"The picture is damaged ({error}). Save it again as a PNG.") from error
