"""Stage 2's samples per second beside a plain loop, on a full-size model with random weights.

The plain loop sketches and encodes its pictures at every step, runs the language model once for each loss, and
recomputes the activations of every layer. Both use the same modules, optimiser and precision.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from harness.full_size import REFERENCE, write_release
from ivcot_core.loading.catalog import RELEASES
from ivcot_core.loading.load import load_network
from ivcot_core.loading.sources import Store
from ivcot_core.model.denoiser import denoising_loss
from ivcot_core.model.network import Network
from ivcot_core.runtime.devices import default_device, default_dtype
from ivcot_core.runtime.precision import Precision
from ivcot_core.sampling.noise import latent_shape
from train.data.sketches import PiDiNet
from train.engine.batches import Batch
from train.engine.objective import Objective
from train.engine.recipe import recipe_for
from train.engine.settings import Stage2

from ..measuring import isolated, machine, peak_resident_gb, timed

_CAPTION = "a photo of a red circle to the left of a blue square on a plain background"


def _plain_loss(network: Network, detector: PiDiNet, pictures: Tensor, batch: Batch) -> Tensor:
    with torch.no_grad():
        both = pictures, detector(pictures).expand_as(pictures)
        latents = [network.vae.to_latents(levels * 2 - 1) for levels in both]
    contexts = torch.cat(network.cascade(batch.prompts), dim=1), network.cascade.structure(batch.prompts)
    picture, sketch = (
        denoising_loss(network.denoiser, latents[i], contexts[i], batch.noise[:, i], batch.sigmas[:, i]).mean()
        for i in (0, 1)
    )
    return picture + 0.3 * sketch


def _measure(checkpoint: Path, plain: bool, size: int, passes: int) -> tuple[float, float]:
    """Samples per second over `passes` passes and one update, after a warm-up; and peak memory in GB."""
    device, store = default_device(), Store.at(None)
    dtype, start = default_dtype(device), load_network(checkpoint, store)
    recipe = recipe_for(Stage2(model="", data=Path(), out=Path(), variant="no-constraint"), start)
    recipe = replace(recipe, sketch_weight=0.3)  # the full method's arithmetic, with no stage 1 to run first
    network = Network.assemble(recipe.description, start.tokenizer.serialized, recipe.weights, str(checkpoint))
    objective = Objective(network, recipe, Precision(dtype)).to(device)
    optimizer = torch.optim.AdamW([w for w in objective.parameters() if w.requires_grad], lr=2e-5, fused=True)
    latents = torch.randn(size, 2, *latent_shape(recipe.description, 1, None, None)[1:], device=device)
    sigmas = torch.rand(size, 2, device=device)
    batch = Batch([network.tokenizer(_CAPTION)] * size, latents, torch.randn_like(latents), sigmas, 1 / size)
    pictures = torch.rand(size, 3, recipe.description.size, recipe.description.size, device=device)
    detector = PiDiNet(REFERENCE / "pidinet", 512, store)
    if plain:
        objective.recompute_activations()
        network.vae.to(device, dtype)

    def step(count: int) -> None:
        for _ in range(count):
            with torch.autocast(device.type, torch.bfloat16, enabled=plain and dtype == torch.bfloat16):
                loss = _plain_loss(network, detector, pictures, batch) if plain else objective.total(objective(batch))
            loss.backward()
        torch.nn.utils.clip_grad_norm_(objective.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    seconds: dict[str, float] = {}
    for name, count in (("warm-up", 1), ("step", passes)):
        with timed(seconds, name):
            step(count)
    peak = torch.cuda.max_memory_allocated() / 1e9 if device.type == "cuda" else peak_resident_gb()
    return size * passes / seconds["step"], peak


def main() -> None:
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.training.speed", description=__doc__)
    parser.add_argument("--model", choices=RELEASES, default="openuni-l-1024" if on_gpu else "openuni-b-512")
    parser.add_argument("--micro-batch-size", type=int, default=2 if on_gpu else 1)
    parser.add_argument("--passes", type=int, default=4 if on_gpu else 1)
    parser.add_argument("--work", type=Path, default=Path("runs/full-size"))
    arguments = parser.parse_args()
    checkpoint = isolated(write_release, arguments.model, arguments.work / arguments.model)
    ours, plain = (
        isolated(_measure, checkpoint, p, arguments.micro_batch_size, arguments.passes) for p in (False, True)
    )
    print(f"{arguments.model}; {machine()}\n| Loop | Samples a second | Peak memory |\n|---|---:|---:|")
    print(f"| plain | {plain[0]:.4f} | {plain[1]:.1f} GB |\n| ours | {ours[0]:.4f} | {ours[1]:.1f} GB |")
    print(f"Ours is {ours[0] / plain[0]:.2f} times as fast.")


if __name__ == "__main__":
    main()
