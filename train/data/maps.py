"""The structural maps that users give with their pictures: line drawings, or any other signal, such as depth."""

import io
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from ivcot_core.errors import IVCoTError
from ivcot_core.images import decode_picture, reads_heic, white_on_black

from .pictures import Size
from .samples import Blob

_LOOKED_AT_SIDE = 1024
# A stroke is thinner than this share of a drawing's short side, and strokes cover less than this share of it.
# PiDiNet's are the widest: on a 256 px photograph, most are over a thirty-second.
_WIDEST_STROKE, _MOST_INK = 1 / 16, 0.4


def _is_line_drawing(ink: np.ndarray) -> bool:
    solid = ndimage.grey_opening(ink, max(5, round(_WIDEST_STROKE * min(ink.shape))))
    return bool(ink.mean() < _MOST_INK and solid.sum() < ink.sum() / 2)


def are_line_drawings(maps: Iterable[Blob]) -> bool:
    """Whether half of them or more are thin strokes on a plain ground. Blank and unreadable ones do not count."""
    verdicts = []
    for blob in maps:
        with suppress(Exception):  # it is reported when it is encoded
            picture = white_on_black(decode_picture(blob.read()))
            picture.thumbnail((_LOOKED_AT_SIDE, _LOOKED_AT_SIDE))
            grey = np.asarray(picture)
            contrast = np.abs(grey - np.median(grey))
            if contrast.any():
                verdicts.append(_is_line_drawing(contrast > contrast.max() / 3))
    return 2 * sum(verdicts) >= len(verdicts)


def decode_map(content: bytes, peak: float | None) -> list[Image.Image]:
    """The map's one or three channels, as floats in 0..1. `peak` is the value of white, by default the format's.

    A map holds measurements, so no colour profile applies. Transparent pixels and NaN have no value, and are 0.
    """
    reads_heic()
    stored = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    if stored.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(stored, np.float32), posinf=0, neginf=0)[None]
        white = peak or (1 if stored.mode == "F" else 2**16 - 1)
    else:
        *colours, alpha = np.asarray(stored.convert("RGBA"), np.float32).transpose(2, 0, 1)
        values, white = np.stack(colours) * (alpha / 255), peak or 2**8 - 1
    if values.min() < 0 or (peak is None and values.max() > white):
        raise IVCoTError(
            f"its values run from {values.min():g} to {values.max():g}, not within 0 to {white:g}. "
            + ("Shift them." if values.min() < 0 else "Say which is white with --signal-peak.")
        )
    return [Image.fromarray(channel) for channel in np.minimum(values / white, 1)]


def fit_map(channels: list[Image.Image], target: Size) -> np.ndarray:
    """[channels, height, width], cropped as the picture is. Lanczos would overshoot at every step in the map."""
    return np.stack([np.asarray(ImageOps.fit(channel, target, Image.Resampling.BILINEAR)) for channel in channels])
