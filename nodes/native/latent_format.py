"""The latent space as ComfyUI's samplers and previews need to know it."""

from functools import cached_property, partial

import comfy.latent_formats
import comfy.sd
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from ...ivcot_core.model.autoencoder import Autoencoder
from ...ivcot_core.model.network import Network
from ...ivcot_core.sampling.noise import generator

_CHART_SIDE = 16  # in latents
_MOST_WEIGHTS_TO_DECODE = 5_000_000  # twice those of ComfyUI's own decoders for previews


def _first_picture(autoencoder: Autoencoder, latents: Tensor) -> Tensor:
    return autoencoder.to_pixels(latents[:1]).float()


class DCAELatents(comfy.latent_formats.LatentFormat):
    """Previews come from a linear map. The miniature's latents have no good one, and its VAE is small enough to run."""

    def __init__(self, network: Network, vae: comfy.sd.VAE) -> None:
        self.scale_factor = network.description.latent_scale
        self.latent_channels = network.description.latent_channels
        self.spacial_downscale_ratio = network.description.compression
        self._vae = vae
        if sum(weight.numel() for weight in network.vae.parameters()) <= _MOST_WEIGHTS_TO_DECODE:
            self.latent_rgb_factors_reshape = partial(_first_picture, network.vae)
            self._colour_map = torch.eye(4, 3).tolist()

    @property
    def latent_rgb_factors(self) -> list[list[float]]:
        return self._colour_map[:-1]

    @property
    def latent_rgb_factors_bias(self) -> list[float]:
        return self._colour_map[-1]

    @cached_property
    def _colour_map(self) -> list[list[float]]:
        """[channels + 1, 3]: the best affine map from latents to colours, fitted to a chart at the first preview."""
        ratio = self.spacial_downscale_ratio
        # Coloured patches scattered on white, which even the miniature's VAE can encode. They straddle the latents'
        # borders, so the fit also sees edges and learns to ignore them.
        draws = torch.rand(1, 4, 11, 11, generator=generator(0))
        chart = interpolate(torch.where(draws[:, :1] < 0.15, draws[:, 1:], 1), size=_CHART_SIDE * ratio)
        latents = self.process_in(self._vae.encode(chart.movedim(1, -1))).float().cpu()[0].flatten(1).T
        colours = avg_pool2d(chart * 2 - 1, ratio)[0].flatten(1).T
        return torch.linalg.lstsq(torch.nn.functional.pad(latents, (0, 1), value=1), colours).solution.tolist()
