"""The library's solver run as a ComfyUI sampler, so that model patches, masks, previews and interrupts all apply."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import comfy.sample
import comfy.samplers
import comfy.utils
import latent_preview
import torch
from comfy.model_management import load_models_gpu
from comfy.model_patcher import ModelPatcher
from torch import Tensor
from tqdm.auto import tqdm

from ...ivcot_core.attention import AttentionMaps, attention_maps
from ...ivcot_core.conditions import Condition
from ...ivcot_core.errors import IVCoTError
from ...ivcot_core.limits import MAX_BATCH, check_range
from ...ivcot_core.noise import start_noise
from ...ivcot_core.presets import Preset
from ...ivcot_core.queries import Queries
from ...ivcot_core.sampling import Snapshot, Trajectory
from ..sockets import as_conditioning
from .model import TIMESTEP_KEY, description_of
from .offloading import bring_loose_weights


def _solve(
    trajectory: Trajectory,
    guided_steps: int,
    denoise: comfy.samplers.KSamplerX0Inpaint,
    start: Tensor,
    sigmas: Tensor,
    extra_args: dict[str, Any],
    callback: Callable[[dict[str, Any]], None],
    disable: bool,
) -> Tensor:
    steps = count()

    def velocity(latents: Tensor, timestep: Tensor, sigma: Tensor) -> Tensor:
        if (step := next(steps)) == guided_steps:
            denoise.inner_model.set_cfg(1.0)  # at which ComfyUI leaves out the negative branch
        extra_args["model_options"]["transformer_options"][TIMESTEP_KEY] = timestep.item()
        denoised = denoise(latents, latents.new_full((len(latents),), sigma.item()), **extra_args)
        callback({"i": step, "x": latents, "denoised": denoised})
        return (latents - denoised) / sigma

    with tqdm(total=len(sigmas) - 1, disable=disable) as bar:
        return trajectory.follow(velocity, start, bar.update)


@dataclass(frozen=True, eq=False)
class Trace:
    """Enough of a run to look at its attention afterwards."""

    model: ModelPatcher
    queries: Queries
    condition: Condition
    snapshots: list[Snapshot]

    def attention(self) -> AttentionMaps:
        self.queries.editable_plan("Mapping attention")
        if not self.snapshots:
            raise IVCoTError("Nothing was sampled, so there is no attention to show. Set denoise above 0.")
        model = self.model
        load_models_gpu([model], memory_required=model.memory_required(self.snapshots[0].latents.shape))
        bring_loose_weights(model.model.diffusion_model, model.load_device)
        condition = replace(self.condition, context=self.condition.context.to(model.load_device, model.model_dtype()))
        return attention_maps(model.model.diffusion_model.denoiser, condition, self.snapshots)


def sample(
    model: ModelPatcher,
    queries: Queries,
    positive: Condition,
    negative: Condition,
    start: Tensor,
    seed: int,
    preset: Preset,
    cfg: float,
    denoise: float = 1.0,
    mask: Tensor | None = None,
) -> tuple[Tensor, Trace]:
    """Each plan of `queries` in turn is drawn over all of `start`, from the same noise."""
    description_of(model)  # refuses another kind of model
    plans = len(queries.qs)
    check_range("plans times batch", plans * len(start), 1, MAX_BATCH)
    if denoise == 0:
        return start.repeat(plans, 1, 1, 1), Trace(model, queries, positive, [])
    trajectory = Trajectory(preset.steps, model.get_model_object("model_sampling").shift, denoise=denoise)
    sigmas = trajectory.sigmas.clone()
    if denoise == 1:
        # ComfyUI mixes noise and latent by this. OpenUni starts from pure noise, though its sigma is below one.
        sigmas[0] = 1
    latents = comfy.sample.sample_custom(
        model,
        start_noise(start.shape, seed).repeat(plans, 1, 1, 1),
        cfg,
        comfy.samplers.KSAMPLER(partial(_solve, trajectory, preset.guided_steps)),
        sigmas,
        as_conditioning(positive.rows(torch.arange(plans).repeat_interleave(len(start))), queries),
        as_conditioning(negative, queries),
        start.repeat(plans, 1, 1, 1),
        noise_mask=mask,
        callback=latent_preview.prepare_callback(model, preset.steps),
        disable_pbar=not comfy.utils.PROGRESS_BAR_ENABLED,
        seed=seed,
    )
    return latents, Trace(model, queries, positive, trajectory.snapshots)
