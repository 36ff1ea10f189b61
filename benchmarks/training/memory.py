"""GPU memory of the training recipes, computed from OpenUni-L-1024's real shapes. It needs no GPU, and measures none.

The real loop's forward and backward pass run on tensors with shapes but no values, and every allocation is counted.
A CUDA context, fragmentation, cuDNN's workspaces and the float32 that CUDA's autocast uses for norms come on top.
"""

import weakref
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from harness.full_size import describe_release
from harness.random_model import empty_network
from ivcot_core.model.config import Description
from ivcot_core.sampling.noise import latent_shape
from train.engine.batches import Batch
from train.engine.flags import parse_settings
from train.engine.objective import PRECISIONS, Objective
from train.engine.recipe import recipe_for
from train.engine.settings import Settings, Stage1, Stage2

PROMPT_TOKENS = 128
_PATHS = ["--model=", "--data=.", "--out=."]
_RECIPES: dict[str, tuple[type[Settings], list[str]]] = {
    "Stage 1": (Stage1, []),
    "Stage 2": (Stage2, []),
    "Stage 2, `--checkpointing`": (Stage2, ["--checkpointing"]),
    "Stage 2, `--config lora-24gb`": (Stage2, ["--config", "lora-24gb"]),
    "The same without bfloat16": (Stage2, ["--config", "lora-24gb", "--precision", "layerwise"]),
}


class Allocations(TorchDispatchMode):
    """The most bytes alive at once in the storages that operations create, and the arithmetic of the operations."""

    def __init__(self) -> None:
        super().__init__()
        self.peak = self._alive = self.operations = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def storages(tree: Any) -> set[torch.UntypedStorage]:
            return {leaf.untyped_storage() for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)}

        result = operation(*args, **kwargs or {})
        if formula := flop_registry.get(operation.overloadpacket):
            self.operations += formula(*args, **kwargs or {}, out_val=result)
        for storage in storages(result) - storages((args, kwargs)):
            self._count(storage.nbytes())
            weakref.finalize(storage, self._count, -storage.nbytes())
        return result

    def _count(self, size: int) -> None:
        self._alive += size
        self.peak = max(self.peak, self._alive)


class Cost(NamedTuple):
    """Of one pass, in bytes and operations."""

    samples: int
    weights: int
    optimizer: int  # gradients too
    activations: int
    operations: int

    @property
    def gigabytes(self) -> float:
        return (self.weights + self.optimizer + self.activations) / 1e9


def shapes_of(name: str) -> Description:
    """The release after stage 1."""
    description = replace(describe_release(name), kind="stage1", structural_queries=256)
    description.language_model.config["rope_scaling"] = None  # it reads the positions' values, and changes no shape
    return description


def training_cost(description: Description, settings: Settings, size: int, self_drawn: bool = False) -> Cost:
    """Self-drawn samples are counted as all recombined, which costs most."""
    recipe = recipe_for(settings, empty_network(description), self_drawn)
    network = empty_network(recipe.description)
    precision = PRECISIONS.get(settings.precision, PRECISIONS["bfloat16"])
    objective = Objective(network, recipe, precision)
    weights = sum(w.nbytes for w in (*objective.parameters(), *network.vae.to(precision.dtype).parameters()))
    with FakeTensorMode(allow_non_fake_inputs=True):
        fakes = {name: torch.empty(weight.shape, dtype=weight.dtype) for name, weight in objective.state_dict().items()}
        objective.load_state_dict(fakes, assign=True)
        if settings.checkpointing:
            objective.recompute_activations()
        latents, prompt = torch.empty(size, 2, *latent_shape(description, 1, None, None)[1:]), [0] * PROMPT_TOKENS
        rows = range(size * self_drawn)
        looks, drawn = dict.fromkeys(rows, prompt), dict.fromkeys(rows, 0.0)
        batch = Batch([prompt] * size, latents, latents, torch.empty(size, 2), 1.0, looks, [prompt] * size, drawn)
        trained = [weight for weight in objective.parameters() if weight.requires_grad]
        for weight in trained:  # as in every pass of a step but the first
            weight.grad = torch.empty_like(weight)
        with (allocations := Allocations()):
            objective.total(objective(batch)).backward()
    return Cost(size, weights, 3 * sum(w.nbytes for w in trained), allocations.peak, allocations.operations)


def _row(settings: Settings) -> str:
    cost = training_cost(shapes_of("openuni-l-1024"), settings, settings.micro_batch_size or 2)
    parts = (size / 1e9 for size in (cost.weights, cost.optimizer, cost.activations))
    return f"{cost.samples} | " + " | ".join(f"{value:.1f}" for value in (*parts, cost.gigabytes))


def main() -> None:
    print("| Recipe | Samples in a pass | Weights | Gradients and AdamW | One pass | In all, GB |\n" + "|---" * 6 + "|")
    for name, (kind, flags) in _RECIPES.items():
        print(f"| {name} | {_row(parse_settings(kind, [*_PATHS, *flags]))} |", flush=True)


if __name__ == "__main__":
    main()
