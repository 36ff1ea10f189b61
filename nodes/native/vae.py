"""DC-AE as a stock VAE."""

import logging
import math

import comfy.model_management as management
import comfy.sd
import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor, nn

from ...ivcot_core.model.autoencoder import TILE_PIXELS, Autoencoder
from ...ivcot_core.model.network import Network
from ...ivcot_core.runtime.precision import Precision, convert_with_buffers
from .latents import refuse_miscounted_pixels
from .offloading import bring_loose_weights, make_offloadable

# What is alive at once, in maps as wide as the finest stage: for the tile at work, and for the stages that see it all.
_TILE_MAPS, _PICTURE_MAPS = 8, 2


class _HostedAutoencoder(nn.Module):
    def __init__(self, autoencoder: Autoencoder, ratio: int) -> None:
        super().__init__()
        self.autoencoder, self._ratio = autoencoder, ratio

    def encode(self, pixels: Tensor) -> Tensor:
        bring_loose_weights(self, pixels.device)
        return self.autoencoder.encode(pixels)

    def decode(self, latents: Tensor, tile: int = TILE_PIXELS) -> Tensor:
        refuse_miscounted_pixels(self._ratio)
        bring_loose_weights(self, latents.device)
        return self.autoencoder.decode(latents, tile)

    def decode_tiled(self, latents: Tensor, tile_x: int | None = None, **_: object) -> Tensor:
        """ComfyUI's own tiling would cut up the latents, all of which DC-AE's attention needs to see."""
        return self.decode(latents, tile_x * self._ratio if tile_x else TILE_PIXELS)


class _VAE(comfy.sd.VAE):
    def encode_tiled(self, pixel_samples: Tensor, **_: object) -> Tensor:
        """`encode` tiles by itself, as memory requires, and leaves no seams."""
        return self.encode(pixel_samples)


def _blank_vae() -> comfy.sd.VAE:
    """A VAE with ComfyUI's default settings, without its warning that no weights were recognised."""

    def unrelated(record: logging.LogRecord) -> bool:
        return "No VAE weights detected" not in record.getMessage()

    logging.root.addFilter(unrelated)
    try:
        return _VAE(sd={})
    finally:
        logging.root.removeFilter(unrelated)


def native_vae(network: Network, device: torch.device, precision: Precision) -> comfy.sd.VAE:
    ratio, dtype = network.description.compression, precision.dtype
    channels = network.description.vae.config["decoder_block_out_channels"][0]

    def memory_for(pixels: int) -> int:
        return (_TILE_MAPS * min(pixels, TILE_PIXELS**2) + _PICTURE_MAPS * pixels) * channels * dtype.itemsize

    convert_with_buffers(network.vae, precision)
    make_offloadable(network.vae)
    vae = _blank_vae()
    vae.first_stage_model = _HostedAutoencoder(network.vae, ratio)
    vae.handles_tiling = True
    vae.patcher = ModelPatcher(vae.first_stage_model, device, management.vae_offload_device())
    vae.device, vae.output_device, vae.vae_dtype = device, management.intermediate_device(), dtype
    vae.latent_channels = network.description.latent_channels
    vae.downscale_ratio = vae.upscale_ratio = ratio
    vae.memory_used_encode = lambda shape, _: memory_for(math.prod(shape[2:]))
    vae.memory_used_decode = lambda shape, _: memory_for(math.prod(shape[2:]) * ratio**2)
    return vae
