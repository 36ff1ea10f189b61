"""DC-AE between pixels in -1..1 and latents.

Its coarse stages attend over the whole picture, and are small. Its fine stages take nearly all the memory, and are
only convolutions: they alone are tiled, so that a tiled picture equals a whole one.
"""

import math
from functools import partial

import torch
from diffusers import AutoencoderDC
from torch import Tensor, nn

from ..errors import IVCoTError
from ..runtime.diffusers_layers import MultiscaleAttention, faster_layer
from ..runtime.fast_layers import replace_layers
from ..runtime.tiling import channels_last, tiled, within_memory
from .config import Config

TILE_PIXELS = 1024


def require_finite(values: Tensor, source: str) -> Tensor:
    if not torch.isfinite(values).all():
        raise IVCoTError(
            f"{source} produced NaN or infinite values, which would come out as a black picture. Use bfloat16 or "
            "float32, since float16 overflows in this model; if you already do, the weights or a LoRA are damaged."
        )
    return values


def _fine_stages(stages: nn.ModuleList) -> int:
    """How many stages, from the pixels inwards, have no attention. The last is counted as coarse in any case."""
    attends = [any(isinstance(layer, MultiscaleAttention) for layer in stage.modules()) for stage in stages[:-1]]
    return [*attends, True].index(True)


def _reach(stages: nn.ModuleList) -> int:
    """The receptive radius, in cells of the first coarse stage. Each block has two 3 x 3 convolutions."""
    pixels = [2 * len(list(stage.children())) + 2 for stage in stages]
    return math.ceil(sum(reach * 2 ** (depth - len(stages)) for depth, reach in enumerate(pixels)))


class Autoencoder(nn.Module):
    """`encode` and `decode` use unscaled latents, as ComfyUI does. `to_latents` and `to_pixels` use the denoiser's."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        whole = AutoencoderDC.from_config(config)
        self.encoder, self.decoder = whole.encoder, whole.decoder
        self.scaling_factor = whole.config.scaling_factor
        replace_layers(self, faster_layer)

    def to_latents(self, pixels: Tensor) -> Tensor:
        """The denoiser's latents in float32, from pixels on any device and in any precision."""
        return self.encode(pixels.to(self.encoder.conv_out.weight)).float() * self.scaling_factor

    def to_pixels(self, latents: Tensor) -> Tensor:
        return self.decode((latents / self.scaling_factor).to(self.decoder.conv_in.weight))

    def encode(self, pixels: Tensor, tile: int = TILE_PIXELS) -> Tensor:
        encoder, split = self.encoder, _fine_stages(self.encoder.down_blocks)
        fine, cell = encoder.down_blocks[:split], 2**split
        convolve, pixels = nn.Sequential(encoder.conv_in, *fine), channels_last(pixels)
        features = within_memory(partial(tiled, convolve, pixels, (cell, 1), _reach(fine)), tile // cell)
        features = nn.Sequential(*encoder.down_blocks[split:])(channels_last(features))
        latents = encoder.conv_out(features)
        if encoder.out_shortcut:
            latents = latents + features.unflatten(1, (latents.shape[1], -1)).mean(dim=2)
        return require_finite(latents.contiguous(), "Encoding")

    def decode(self, latents: Tensor, tile: int = TILE_PIXELS) -> Tensor:
        decoder, split = self.decoder, _fine_stages(self.decoder.up_blocks)
        fine, cell = decoder.up_blocks[:split], 2**split
        if latents.shape[1] != decoder.conv_in.in_channels:
            raise IVCoTError(
                f"These latents have {latents.shape[1]} channels and this VAE takes {decoder.conv_in.in_channels}. "
                "Decode them with the VAE of the model that made them."
            )
        features = decoder.conv_in(latents)
        if decoder.in_shortcut:
            features = features + latents.repeat_interleave(decoder.in_shortcut_repeats, dim=1)
        features = nn.Sequential(*decoder.up_blocks[split:][::-1])(channels_last(features))

        def convolve(features: Tensor) -> Tensor:
            normed = decoder.norm_out(nn.Sequential(*fine[::-1])(features).movedim(1, -1)).movedim(-1, 1)
            return decoder.conv_out(decoder.conv_act(normed))

        pixels = within_memory(partial(tiled, convolve, features, (1, cell), _reach(fine)), tile // cell)
        return require_finite(pixels, "Decoding")
