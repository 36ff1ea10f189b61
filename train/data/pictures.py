"""Decoding pictures as a viewer shows them, and fitting them to a training size."""

import io
import math
from typing import Literal

import numpy as np
from PIL import Image, ImageCms, ImageOps, ImageStat

Crop = Literal["buckets", "square"]
Size = tuple[int, int]
_WIDEST = 4.0


def _open(content: bytes) -> Image.Image:
    """Upright, with eight bits to a channel. The format is told from the content, not the file's name."""
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
        return Image.fromarray((np.asarray(picture) / 257).round().clip(0, 255).astype(np.uint8))
    if picture.mode == "F":
        return Image.fromarray((np.asarray(picture) * 255).round().clip(0, 255).astype(np.uint8))
    if picture.mode == "CMYK" and (profile := picture.info.get("icc_profile")):
        return (
            ImageCms.profileToProfile(picture, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
            or picture
        )
    return picture


def _on_white(picture: Image.Image) -> Image.Image:
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert("RGB")


def decode_picture(content: bytes) -> Image.Image:
    return _on_white(_open(content))


def decode_sketch(content: bytes) -> Image.Image:
    """White lines on black, from lines that are dark on light, light on dark, or on nothing."""
    sketch = _open(content)
    if sketch.has_transparency_data and ImageStat.Stat(alpha := sketch.convert("RGBA").getchannel("A")).median[0] < 128:
        return alpha
    grey = _on_white(sketch).convert("L")
    return ImageOps.invert(grey) if ImageStat.Stat(grey).median[0] >= 128 else grey


def training_size(picture: Size, side: int, multiple: int, crop: Crop) -> Size:
    """The picture's bucket: its own proportions at the area of a `side` square, in steps of `multiple`."""
    stretch = 1.0 if crop == "square" else math.sqrt(min(max(picture[0] / picture[1], 1 / _WIDEST), _WIDEST))
    return max(1, round(side * stretch / multiple)) * multiple, max(1, round(side / stretch / multiple)) * multiple


def share_cut(picture: Size, target: Size) -> float:
    """How much of the picture a central crop to the target's proportions loses."""
    ratio = picture[0] * target[1] / (picture[1] * target[0])
    return 1 - min(ratio, 1 / ratio)


def fit(picture: Image.Image, target: Size) -> Image.Image:
    return ImageOps.fit(picture, target, Image.Resampling.LANCZOS)
