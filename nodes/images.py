"""ComfyUI's IMAGE, [batch, height, width, channels] in 0..1, to and from pictures."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

_STRIP = 16  # rows of pixels


def as_tensor(pictures: list[Image.Image]) -> Tensor:
    """Half a step is added to each 8-bit value, since Save Image rounds down."""
    return (torch.from_numpy(np.array(pictures)) + 0.5).div_(255).clamp_(max=1)


def _as_picture(image: Tensor) -> Image.Image:
    """Strips stay in the processor's cache, where each step over a whole 4096 px picture would allocate 200 MB."""
    levels = torch.cat([(strip.float() * 255).round().clamp(0, 255).byte() for strip in image.cpu().split(_STRIP)])
    picture = Image.fromarray(levels.squeeze(dim=-1).numpy())
    return picture.convert("RGB") if picture.mode == "L" else picture


def as_pictures(images: Tensor) -> list[Image.Image]:
    """From grey, RGB or RGBA."""
    return list(map(_as_picture, images))
