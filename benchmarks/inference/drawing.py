"""Ways to follow a drawing, compared on the miniature: start from its noised lines or shapes, or fit Qs to it."""

from dataclasses import replace
from random import Random

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ivcot_core import IVCoT
from ivcot_core.images import to_images, white_on_black
from ivcot_core.limits import DEFAULT_CFG, DEFAULT_STEPS
from ivcot_core.model.denoiser import denoising_loss
from ivcot_core.queries import Queries
from ivcot_core.sampling.guidance import guided_velocity, picture_conditions
from ivcot_core.sampling.noise import layout_denoise
from ivcot_core.sampling.solver import Trajectory
from train.demo.scores.from_drawing import drawing_rate, random_drawings
from train.evaluation.statistics import Rate, table

_DRAWINGS, _FITTING_STEPS = 24, 150


def _fitted(model: IVCoT, queries: Queries, sketches: Tensor) -> Queries:
    """Equation 6 minimised over Qs with the generator frozen, at the noise levels that decide layout."""
    qs = queries.qs.clone().requires_grad_()
    optimizer = torch.optim.Adam([qs], lr=0.08)
    for _ in range(_FITTING_STEPS):
        sigmas = 0.5 + torch.rand(len(qs)) / 2
        denoising_loss(model.network.denoiser, sketches, qs, torch.randn_like(sketches), sigmas).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    return replace(queries, qs=qs.detach())


def _from_noised(model: IVCoT, queries: Queries, start: Tensor) -> list[Image.Image]:
    trajectory = Trajectory(DEFAULT_STEPS, model.description.flow_shift, denoise=layout_denoise(start.shape))
    velocity = guided_velocity(model.network.denoiser, *picture_conditions(queries, model.encode(None)), DEFAULT_CFG)
    noised = start.lerp(torch.randn_like(start), trajectory.start_sigma)
    return to_images(model.decode(trajectory.follow(velocity, noised)))


def main() -> None:
    torch.manual_seed(0)
    model, drawings = (
        IVCoT.load("demo", device="cpu", dtype=torch.float32),
        random_drawings(_DRAWINGS, Random("comparison")),
    )
    queries, seeds = model.encode([d.prompt for d in drawings]), [d.seed for d in drawings]
    lines = torch.from_numpy(np.array([white_on_black(d.lines).convert("RGB") for d in drawings])).permute(0, 3, 1, 2)
    light, dark = (model.network.vae.to_latents(x / 127.5 - 1) for x in (lines, 255 - lines))
    ways = {
        "No drawing": model.generate(queries, seed=seeds),
        "Qs fitted with the structural loss": model.generate(_fitted(model, queries, light), seed=seeds),
        "From the noised lines, white on black": _from_noised(model, queries, light),
        "From the noised lines, black on white": _from_noised(model, queries, dark),
    }
    rates = {
        way: Rate.of(ok for d, p in zip(drawings, pictures, strict=True) for ok in d.followed(p))
        for way, pictures in ways.items()
    }
    rates["From the noised, filled shapes (shipped)"] = drawing_rate(model, drawings)
    print(table(("Way", "Objects in place"), rates.items()))


if __name__ == "__main__":
    main()
