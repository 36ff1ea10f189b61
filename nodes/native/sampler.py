"""The library's solver run as a ComfyUI sampler, so that model patches, masks, previews and interrupts all apply."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import comfy.sample
import comfy.samplers
import comfy.utils
import latent_preview
from comfy.model_patcher import ModelPatcher
from torch import Tensor
from tqdm.auto import tqdm

from ...ivcot_core.errors import IVCoTError
from ...ivcot_core.noise import start_noise
from ...ivcot_core.sampling import Trajectory
from ..sockets import Conditioning
from .model import TIMESTEP_KEY, IVCoTSana


def _solve(
    trajectory: Trajectory,
    denoise: Callable[..., Tensor],
    start: Tensor,
    sigmas: Tensor,
    extra_args: dict[str, Any],
    callback: Callable[[dict[str, Any]], None],
    disable: bool,
) -> Tensor:
    steps = count()

    def velocity(latents: Tensor, timestep: Tensor, sigma: Tensor) -> Tensor:
        extra_args["model_options"]["transformer_options"][TIMESTEP_KEY] = timestep.item()
        denoised = denoise(latents, latents.new_full((len(latents),), sigma.item()), **extra_args)
        callback({"i": next(steps), "x": latents, "denoised": denoised})
        return (latents - denoised) / sigma

    with tqdm(total=len(sigmas) - 1, disable=disable) as bar:
        return trajectory.follow(velocity, start, bar.update)


def sample(
    model: ModelPatcher,
    positive: Conditioning,
    negative: Conditioning,
    start: Tensor,
    mask: Tensor | None,
    seed: int,
    steps: int,
    cfg: float,
    denoise: float,
) -> Tensor:
    if not isinstance(model.model, IVCoTSana):
        raise IVCoTError(f"This sampler takes the model of Load IV-CoT, not {type(model.model).__name__}.")
    trajectory = Trajectory(steps, model.get_model_object("model_sampling").shift, denoise=denoise)
    sigmas = trajectory.sigmas.clone()
    if denoise == 1:
        # ComfyUI mixes noise and latent by this. OpenUni starts from pure noise, though its sigma is below one.
        sigmas[0] = 1
    return comfy.sample.sample_custom(
        model,
        start_noise(start.shape, seed),
        cfg,
        comfy.samplers.KSAMPLER(partial(_solve, trajectory)),
        sigmas,
        positive,
        negative,
        start,
        noise_mask=mask,
        callback=latent_preview.prepare_callback(model, steps),
        disable_pbar=not comfy.utils.PROGRESS_BAR_ENABLED,
        seed=seed,
    )
