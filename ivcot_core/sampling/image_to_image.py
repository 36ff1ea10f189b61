"""Where a run starts: from pure noise, or from a user's picture or drawing at a size that the model can draw."""

from typing import NamedTuple

import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn.functional import interpolate

from ..errors import IVCoTError
from ..images import as_viewed, on_white, size_like, to_pixels, with_sides
from ..limits import check_size
from ..model.config import Description
from .drawing import silhouettes
from .noise import latent_shape, layout_denoise


class Start(NamedTuple):
    shape: tuple[int, ...]  # of one prompt's latents
    denoise: float = 1.0
    pixels: Tensor | None = None
    mask: Tensor | None = None


def _size_for(image: Image.Image, description: Description, width: int | None, height: int | None) -> tuple[int, int]:
    multiple = description.size_multiple
    if given := with_sides(image.size, width, height, multiple):
        return given
    drawable = image.width % multiple == image.height % multiple == 0
    near_training_size = 1 / 2 <= image.width * image.height / description.size**2 <= 2
    return image.size if drawable and near_training_size else size_like(image.size, description.size, multiple)


def _fitted_pixels(image: Image.Image, description: Description, width: int | None, height: int | None) -> Tensor:
    """[1, 3, height, width] in -1..1, scaled and centre-cropped. A side that is `None` follows the proportions."""
    image = on_white(as_viewed(image))
    size = _size_for(image, description, width, height)
    check_size(*size, description.size_multiple)
    return to_pixels([ImageOps.fit(image, size, Image.Resampling.LANCZOS)])


def _latent_mask(mask: Image.Image, image: Image.Image, shape: tuple[int, ...], compression: int) -> Tensor:
    """[1, 1, rows, columns] in 0..1: cropped like `image`, and reduced as ComfyUI does. Transparency is black."""
    mask, size = as_viewed(mask).convert("RGBA"), as_viewed(image).size
    if mask.size != size:
        raise IVCoTError(
            f"The mask is {mask.width} x {mask.height} pixels, and must be {size[0]} x {size[1]} like the image."
        )
    mask = Image.alpha_composite(Image.new("RGBA", size, "black"), mask).convert("L").convert("RGB")
    fitted = ImageOps.fit(mask, (shape[3] * compression, shape[2] * compression), Image.Resampling.BILINEAR)
    reduced = interpolate(to_pixels([fitted])[:, :1] / 2 + 0.5, shape[2:], mode="bilinear")
    if not torch.any(reduced):
        raise IVCoTError(
            f"The mask selects nothing. Paint the area to redraw white; one latent is {compression} pixels "
            "wide, and thinner strokes can be missed."
        )
    return reduced


def starting_point(
    description: Description,
    batch: int,
    width: int | None,
    height: int | None,
    image: Image.Image | None,
    mask: Image.Image | None,
    drawing: Image.Image | None,
    denoise: float | None,
) -> Start:
    """The parameters are those of `IVCoT.generate`."""
    for name, given in (("image", image), ("mask", mask), ("drawing", drawing)):
        if not isinstance(given, Image.Image | None):
            raise IVCoTError(f"{name} must be a PIL image, not {given!r}. Open it with PIL.Image.open.")
        if given is not None and 0 in given.size:
            raise IVCoTError(f"The {name} is empty: {given.width} x {given.height} pixels.")
    if image is not None and drawing is not None:
        raise IVCoTError("Sampling starts from an image or from a drawing, not from both. Leave one out.")
    if mask is not None and image is None:
        raise IVCoTError("mask says which part of an image to redraw, and no image was given.")
    shape = latent_shape(description, batch, width, height)  # refuses an impossible size before any resizing
    if image is not None:
        pixels = _fitted_pixels(image, description, width, height)
    elif drawing is not None:
        pixels = silhouettes(drawing, description, width, height)
    elif denoise is None:
        description.require_countable(shape)
        return Start(shape)
    else:
        raise IVCoTError("denoise says how far to depart from an image or a drawing, and neither was given.")
    shape = latent_shape(description, batch, pixels.shape[3], pixels.shape[2])
    if image is None or mask is None:
        if denoise == 1:
            description.require_countable(shape)
        return Start(shape, layout_denoise(shape) if denoise is None else denoise, pixels)
    return Start(
        shape, 1.0 if denoise is None else denoise, pixels, _latent_mask(mask, image, shape, description.compression)
    )
