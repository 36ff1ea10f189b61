"""The model in training, and its losses (equations 6 to 8)."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ivcot_core.limits import DEFAULT_CFG, DEFAULT_STEPS
from ivcot_core.model.cascade import TokenIds
from ivcot_core.model.denoiser import denoising_loss
from ivcot_core.model.network import Network
from ivcot_core.runtime.precision import Precision, fits_float16, narrow_formats, use_fast_linear
from ivcot_core.sampling.guidance import Condition, guided_velocity
from ivcot_core.sampling.solver import Trajectory

from .batches import Batch
from .distillation import Distiller
from .lora import add_lora, is_lora
from .recipe import Recipe

TERMS = ("picture", "sketch")
PRECISIONS = {
    "bfloat16": Precision(torch.bfloat16),
    "layerwise": Precision(torch.float32, matrices=torch.bfloat16),
    "float32": Precision(torch.float32),
}


class Objective(nn.Module):
    """Trained weights are kept in float32, since at 2e-5 most bfloat16 updates round away; frozen ones as given."""

    def __init__(self, network: Network, recipe: Recipe, precision: Precision) -> None:
        super().__init__()
        dtype = precision.dtype
        self.cascade, self.denoiser = network.cascade, network.denoiser
        self._dtype, self._flow_shift = dtype, recipe.description.flow_shift
        self._weights = {"picture": recipe.picture_weight, "sketch": recipe.sketch_weight}
        self.terms = [term for term in TERMS if self._weights[term]]
        if recipe.lora_rank:
            add_lora(self, recipe.lora_rank, recipe.adapters)
        # The backward pass multiplies by each matrix's transpose.
        if narrow := {w: kind for w, kind in narrow_formats(self, precision).items() if fits_float16(w.flatten(1).T)}:
            use_fast_linear(self)
        for name, weight in self.named_parameters():
            trained = weight.numel() > 0 and (name.startswith(recipe.trainable) or is_lora(name))
            # The connector's norms get float32 states, and a CPU's autocast does not widen their weights to match.
            wide = trained or ".layer_norm" in name
            weight.data = weight.data.to(torch.float32 if wide else narrow.get(weight, dtype))
            weight.requires_grad_(trained)
        self.cascade.language_model.rotary_emb.to(dtype)  # rounds its frequencies, as at inference
        self.distiller = recipe.distillation and Distiller(self.cascade, self.denoiser, recipe.distillation)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Each term's loss, as this batch's part of the step's mean."""
        with self._autocast():
            contexts, losses = self._contexts(batch.prompts, batch.looks), {}
            if self.distiller:
                qs = self.cascade.structure(batch.captions) if "sketch" in contexts else None
                losses = self.distiller(self.denoiser, batch, contexts["picture"], qs)
            else:
                for term, context in contexts.items():
                    latents, noise, sigmas = (
                        x[:, TERMS.index(term)] for x in (batch.latents, batch.noise, batch.sigmas)
                    )
                    losses[term] = denoising_loss(self.denoiser, latents, context, noise, sigmas)
            return {term: batch.weight * loss.sum() for term, loss in losses.items()}

    def total(self, losses: dict[str, Tensor]) -> Tensor:
        """Equation 8."""
        return torch.stack([self._weights[term] * loss for term, loss in losses.items()]).sum()

    @torch.no_grad()
    def draw(
        self, prompt: list[int], unconditional: list[int], noise: Tensor, plan: list[int] | None = None
    ) -> list[Tensor]:
        """The latents that the model now draws for each term, and then for `prompt` with the Qs of `plan`."""
        drawn = []
        with self._autocast():
            swaps = [self._contexts([plan, unconditional], {0: prompt})["picture"]] if plan else []
            for context in [*self._contexts([prompt, unconditional], {}).values(), *swaps]:
                positive, negative = map(Condition, context.chunk(2))
                velocity = guided_velocity(self.denoiser, positive, negative, DEFAULT_CFG, precompute=False)
                drawn.append(Trajectory(DEFAULT_STEPS, self._flow_shift).follow(velocity, noise))
        return drawn

    def blocks(self) -> list[nn.Module]:
        """The repeated layers that may be trained."""
        return [*self.cascade.connector.layers, *self.denoiser.transformer.transformer_blocks]

    def recompute_activations(self) -> None:
        for layer in [*self.cascade.language_model.layers, *self.blocks()]:
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)

    def _contexts(self, prompts: TokenIds, looks: dict[int, list[int]]) -> dict[str, Tensor]:
        """One pass of the language model serves both terms: attention is causal, so a second would give the same Qs."""
        if self.terms == ["sketch"]:
            return {"sketch": self.cascade.structure(prompts)}
        qs, qm = self.cascade([*prompts, *looks.values()])
        moved = {row: len(prompts) + index for index, row in enumerate(looks)}
        qs, qm = qs[: len(prompts)], qm[[moved.get(row, row) for row in range(len(prompts))]]
        # Flat Sketch Aux has no Qs, and sketches from its one group.
        contexts = {"picture": torch.cat([qs, qm], dim=1), "sketch": qs if qs.shape[1] else qm}
        return {term: contexts[term] for term in self.terms}

    def _autocast(self) -> torch.autocast:
        device = self.cascade.projector.weight.device
        return torch.autocast(device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16)
