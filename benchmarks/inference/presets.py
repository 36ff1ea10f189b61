"""Ways of drawing with fewer evaluations, scored on the miniature's hardest task: three to five objects."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ivcot_core import IVCoT
from ivcot_core.images import to_images
from ivcot_core.limits import DEFAULT_CFG, Solver
from ivcot_core.sampling.noise import latent_shape, start_noise
from ivcot_core.sampling.solver import Step, Trajectory
from train.demo.scores.shapes import ALIKE, choose
from train.demo.shapes.captions import plain_caption
from train.demo.shapes.judge import find_figures, satisfies
from train.evaluation.statistics import Rate, seeds, table


@dataclass(frozen=True)
class _Way:
    """One letter a step. G is guided; u is unguided; r reuses the last guidance; s repeats the last velocity."""

    steps: str
    shift_factor: float = 1.0
    solver: Solver = "dpm++"

    @property
    def evaluations(self) -> int:
        return sum({"G": 2, "u": 1, "r": 1, "s": 0}[kind] for kind in self.steps)


_WAYS = [
    _Way("G" * 20),
    _Way("G" * 10),
    _Way("G" * 10, solver="euler"),
    _Way("Gs" * 10),
    _Way("Gr" * 6),
    _Way("GGGGGGuuuuuuuu"),
    _Way("uuGGGGGGGGuu"),
    _Way("GGGGGGGuuu"),
    _Way("GGGGGGGuuu", 2 / 3),
    _Way("GGGGGGGGuuu"),
    _Way("GGGGGGGGuuu", 2 / 3),
    _Way("GGGGGGGGuuu", 1 / 2),
]


@torch.no_grad()
def _draw(model: IVCoT, way: _Way, contexts: Tensor, noise: Tensor) -> list[Image.Image]:
    towards, away = map(model.network.denoiser.bind, (contexts, model.encode(None).context()))
    last = {}

    def velocity(latents: Tensor, step: Step) -> Tensor:
        kind, inputs = way.steps[step.number], (latents, torch.full([len(latents)], step.timestep))
        if kind != "s":
            own = towards(*inputs)
            if kind == "G":
                last["guidance"] = (DEFAULT_CFG - 1) * (own - away(*inputs))
            last["velocity"] = own if kind == "u" else own + last["guidance"]
        return last["velocity"]

    trajectory = Trajectory(len(way.steps), way.shift_factor * model.description.flow_shift, way.solver)
    return to_images(model.decode(trajectory.follow(velocity, noise)))


def _rows(model: IVCoT, pictures: int) -> Iterator[list[object]]:
    rng = Random("presets")
    requests = choose([request for request in ALIKE if len(request.kinds) > 2], pictures, rng)
    contexts = model.encode(list(map(plain_caption, requests))).context()
    shape = latent_shape(model.description, 1, None, None)
    noise, standard = torch.cat([start_noise(shape, seed) for seed in seeds(len(requests), rng)]), None
    for way in _WAYS:
        drawn = [p for part in zip(contexts.split(32), noise.split(32), strict=True) for p in _draw(model, way, *part)]
        pixels = np.array(drawn, dtype=float)
        standard = pixels if standard is None else standard
        rate = Rate.of(satisfies(find_figures(p), request) for p, request in zip(drawn, requests, strict=True))
        error = np.abs(pixels - standard).mean()
        yield [f"`{way.steps}`", f"{way.shift_factor:.2g}", way.solver, way.evaluations, rate, f"{error:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.inference.presets", description=__doc__)
    parser.add_argument("--model", default="demo", help="a model of the shapes scenes")
    parser.add_argument("--pictures", type=int, default=1000, help="for each way (default: %(default)s)")
    arguments = parser.parse_args()
    rows = list(_rows(IVCoT.load(arguments.model, device="cpu", dtype=torch.float32), arguments.pictures))
    print(table(("Steps", "Shift factor", "Solver", "Evaluations", "Pass rate", "Pixel error"), rows))


if __name__ == "__main__":
    main()
