"""The arithmetic that a picture needs, and how quickly a device can do arithmetic at best."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from harness.random_model import empty_network
from ivcot_core.model.config import Description
from ivcot_core.sampling.noise import latent_shape

from .measuring import timed


class Operations(NamedTuple):
    """Multiplications and additions in matrix products and convolutions, for one picture."""

    evaluation: int  # of Sana, for one branch
    decoding: int
    encoding: int


def _count(run: Callable[[], object]) -> int:
    with FlopCounterMode(display=False) as counter:
        run()
    return counter.get_total_flops()


def picture_operations(description: Description, size: int) -> Operations:
    network = empty_network(description).to("meta")
    with torch.device("meta"), torch.no_grad():
        latents = torch.empty(latent_shape(description, 1, size, size))
        context = latents.new_empty(1, 2 * description.semantic_queries, description.transformer["caption_channels"])
        sources = network.denoiser.precompute(context)
        return Operations(
            _count(lambda: network.denoiser(latents, torch.empty(1), sources)),
            _count(lambda: network.vae.decoder(latents)),
            _count(lambda: network.vae.encoder(latents.new_empty(1, 3, size, size))),
        )


def matrix_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second in a large square product, at best of ten. A power of two would clash in a CPU's caches."""
    side, seconds = 3360 if device.type == "cpu" else 8192, dict[str, float]()
    left, right = (torch.randn(2, side, side, device=device) * 30).to(dtype)
    for attempt in range(10):
        with timed(seconds, str(attempt)):
            (torch._int_mm if dtype == torch.int8 else torch.mm)(left, right.T)
    return 2 * side**3 / min(seconds.values())
