"""What the latents of stock nodes mean to this model, in both samplers."""

from collections.abc import Callable
from functools import cache
from typing import Any

import comfy.sample
import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ...ivcot_core.errors import IVCoTError
from ...ivcot_core.model.config import Description
from ...ivcot_core.sampling.noise import latent_shape
from .model import IVCoTSana
from .regions import STOCK_COMPRESSION
from .upstream import LATENT_SOCKETS, upstream
from .wrapping import wrap

# By their channels, the compression of the empty latents that do not state it: pixels, SD, SD3, Hunyuan Image, Flux 2.
_COMPRESSIONS = {3: 1, 4: 8, 16: 8, 64: 32, 128: 16}
# The nodes that turn pixels into latents by STOCK_COMPRESSION: the inputs that they treat so, and what to use instead.
_IN_PIXELS = {
    "LatentUpscale": (("width", "height"), "Use Upscale Latent By."),
    "LatentCrop": (("width", "height"), "Use LatentCut, which counts in latents."),
    "LatentComposite": (("x", "y", "feather"), "Composite the pictures before VAE Encode."),
    "LatentCompositeMasked": (("x", "y"), "Composite the pictures before VAE Encode."),
}


def refuse_miscounted_pixels(compression: int) -> None:
    if compression == STOCK_COMPRESSION:
        return
    for node in upstream(LATENT_SOCKETS):
        lengths, advice = _IN_PIXELS.get(node.kind, ((), ""))
        if any(map(node.inputs.get, lengths)):
            raise IVCoTError(
                f"{node.title} takes a latent for {STOCK_COMPRESSION} pixels, and this model's are {compression}, so "
                f"its lengths come out {compression / STOCK_COMPRESSION:g} times too large. {advice}"
            )


def picture_size(description: Description, samples: Tensor, compression: int | None) -> tuple[int, int]:
    """The width and height that `samples` stand for. Another model's give their size if they are empty."""
    if samples.is_nested or samples.ndim != 4:
        raise IVCoTError("This latent is for video, sound or 3D. Use Empty Latent Image or VAE Encode.")
    if any(node.kind.startswith("StableCascade_") for node in upstream(LATENT_SOCKETS)):
        raise IVCoTError("This latent has the size of a stage of Stable Cascade. Use Empty Latent Image or VAE Encode.")
    channels, empty = samples.shape[1], not samples.any()
    if channels == description.latent_channels and not (empty and compression):
        compression = description.compression
        refuse_miscounted_pixels(compression)
    elif not empty or not (compression := compression or _COMPRESSIONS.get(channels)):
        raise IVCoTError(
            f"This latent belongs to another model: it has {channels} channels, not {description.latent_channels}. "
            "Use Empty Latent Image, or encode the picture with the VAE of Load IV-CoT."
        )
    return samples.shape[3] * compression, samples.shape[2] * compression


def _fit(
    stock: Callable[..., Tensor], model: ModelPatcher, latent_image: Tensor, *ratios: int | None, **named: Any
) -> Tensor:
    """Like ComfyUI, round the size of an empty latent."""
    if not isinstance(model.model, IVCoTSana):
        return stock(model, latent_image, *ratios, **named)
    description, compression = model.model.description, ratios[0] if ratios else named.get("downscale_ratio_spacial")
    size, multiple = picture_size(description, latent_image, compression), description.size_multiple
    if latent_image.any():
        return latent_image
    width, height = (round(side / multiple) * multiple for side in size)
    return torch.zeros(latent_shape(description, len(latent_image), width, height))


@cache
def fit_stock_latents() -> None:
    """Stock samplers change an empty latent's channels before the model sees it, and with them the clue to its size."""
    wrap(comfy.sample, "fix_empty_latent_channels", _fit, "KSampler may mistake the size of an empty latent")
