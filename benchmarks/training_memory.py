"""GPU memory of the training recipes, computed from OpenUni-L-1024's real shapes. It needs no GPU, and measures none.

The real loop's forward and backward pass run on tensors with shapes but no values, and every allocation is counted.
A CUDA context, the allocator's fragmentation and cuDNN's workspaces come on top.
"""

from dataclasses import replace

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed._tools.mem_tracker import MemTracker

from ivcot_core.network import Network
from train.batches import Batch
from train.objective import Objective
from train.recipe import recipe_for
from train.settings import Settings, Stage1, Stage2, parse_settings

from .full_size import describe_release, empty_network

_PROMPT_TOKENS = 128
_PATHS = ["--model=", "--data=.", "--out=."]
_RECIPES: dict[str, tuple[type[Settings], list[str]]] = {
    "Stage 1": (Stage1, []),
    "Stage 2": (Stage2, []),
    "Stage 2, `--checkpointing`": (Stage2, ["--checkpointing"]),
    "Stage 2, `--config lora-24gb`": (Stage2, ["--config", "lora-24gb"]),
}


def _row(settings: Settings) -> str:
    description = replace(describe_release("openuni-l-1024"), kind="stage1", structural_queries=256)
    recipe, size = recipe_for(settings, empty_network(description)), settings.micro_batch_size or 2
    with FakeTensorMode(allow_non_fake_inputs=True):
        network = Network(recipe.description, tokenizer=None)  # type: ignore[arg-type]
        objective = Objective(network, recipe, torch.bfloat16)
        if settings.checkpointing:
            objective.recompute_activations()
        latents = torch.empty(size, 2, 32, 32, 32)
        batch = Batch([[0] * _PROMPT_TOKENS] * size, latents, latents, torch.empty(size, 2), 1.0)
        trained = [weight for weight in objective.parameters() if weight.requires_grad]
        for weight in trained:  # as in every pass of a step but the first
            weight.grad = torch.empty_like(weight)
        with (tracker := MemTracker()):
            objective.total(objective(batch)).backward()
    weights = sum(weight.nbytes for weight in objective.parameters()) + 2 * sum(
        w.numel() for w in network.vae.parameters()
    )
    state = 3 * sum(weight.nbytes for weight in trained)
    (peak,) = tracker.get_tracker_snapshot("peak").values()
    return f"{size} | " + " | ".join(f"{value / 1e9:.1f}" for value in (weights, state, peak["Total"]))


def main() -> None:
    print("| Recipe | Samples in a pass | Weights | Gradients and AdamW | One pass | In all, GB |\n" + "|---" * 6 + "|")
    for name, (kind, flags) in _RECIPES.items():
        print(f"| {name} | {_row(parse_settings(kind, [*_PATHS, *flags]))} |", flush=True)


if __name__ == "__main__":
    main()
