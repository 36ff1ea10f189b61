"""The library's solver run as a ComfyUI sampler, so that model patches, masks, previews and interrupts all apply."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import comfy.sample
import comfy.samplers
import comfy.utils
import latent_preview
import torch
from comfy.model_management import get_total_memory, load_models_gpu
from comfy.model_patcher import ModelPatcher
from torch import Tensor
from tqdm.auto import tqdm

from ...ivcot_core.analysis.attention import AttentionMaps, attention_maps
from ...ivcot_core.errors import IVCoTError
from ...ivcot_core.limits import MAX_BATCH, check_range
from ...ivcot_core.queries import Queries
from ...ivcot_core.sampling.guidance import Condition
from ...ivcot_core.sampling.options import Options
from ...ivcot_core.sampling.run import Run
from ...ivcot_core.sampling.solver import Snapshot, Step, Trajectory
from ..conditioning import as_conditioning
from .model import TIMESTEP_KEY, description_of
from .offloading import bring_loose_weights
from .unsupported import check_model


def _solve(
    trajectory: Trajectory,
    options: Options,
    denoise: comfy.samplers.KSamplerX0Inpaint,
    start: Tensor,
    sigmas: Tensor,
    extra_args: dict[str, Any],
    callback: Callable[[dict[str, Any]], None],
    disable: bool,
) -> Tensor:
    """From `denoise` on, the parameters are those of every ComfyUI sampler function."""

    def velocity(latents: Tensor, step: Step) -> Tensor:
        denoise.inner_model.set_cfg(options.cfg_at(step.number))
        extra_args["model_options"]["transformer_options"][TIMESTEP_KEY] = step.timestep
        denoised = denoise(latents, latents.new_full((len(latents),), step.sigma), **extra_args)
        callback({"i": step.number, "x": latents, "denoised": denoised})
        return (latents - denoised) / step.sigma

    with tqdm(total=len(sigmas) - 1, disable=disable) as bar:
        return trajectory.follow(velocity, start, bar.update)


@dataclass(frozen=True, eq=False)
class Trace:
    """Enough of a run to look at its attention afterwards."""

    model: ModelPatcher
    queries: Queries
    groups: list[tuple[Condition, list[Snapshot]]]

    def attention(self) -> Iterator[AttentionMaps]:
        """Group by group. The model is loaded for each, since decoding the one before may have displaced it."""
        self.queries.editable_plan("Mapping attention")
        if not self.groups:
            raise IVCoTError("Nothing was sampled, so there is no attention to show. Set denoise above 0.")
        model = self.model
        for condition, snapshots in self.groups:
            load_models_gpu([model], memory_required=model.memory_required(snapshots[0].latents.shape))
            bring_loose_weights(model.model.diffusion_model, model.load_device)
            denoiser = model.model.diffusion_model.denoiser
            yield attention_maps(denoiser, condition.to(model.load_device, model.model_dtype()), snapshots)


def _pictures_at_once(model: ModelPatcher, shape: Sequence[int]) -> int:
    """As many as take, with their two branches, a quarter of the device's memory."""
    return max(1, int(get_total_memory(model.load_device) // (4 * model.memory_required((2, *shape[1:])))))


def _shift(model: ModelPatcher) -> float:
    """Read from the schedule's middle, since some stock nodes store the shift and others its logarithm."""
    check_model(model)
    sigma = model.get_model_object("model_sampling").percent_to_sigma(0.5)
    return sigma / (1 - sigma)


def _one_progress_bar(model: ModelPatcher, steps: int) -> Callable[..., None]:
    """ComfyUI's previews and progress, counting on through the groups."""
    report, done = latent_preview.prepare_callback(model, steps), count()
    return lambda _step, denoised, latents, _steps: report(next(done), denoised, latents, steps)


def sample(
    model: ModelPatcher,
    queries: Queries,
    positive: Condition,
    negative: Condition,
    start: Tensor,
    seed: int,
    options: Options | None,
    mask: Tensor | None = None,
    batch_index: Sequence[int] | None = None,
) -> tuple[Tensor, Trace]:
    """Each plan in turn is drawn over all of `start`, from the same noise. Without `options`, nothing is redrawn.

    `batch_index` is the place of each picture's noise among the seed's draws, as stock latents give it.
    """
    description_of(model)  # refuses another kind of model
    plans, trace, drawn = len(queries.qs), Trace(model, queries, []), []
    check_range("plans times batch", plans * len(start), 1, MAX_BATCH)
    if options is None:
        return start.repeat(plans, 1, 1, 1), trace
    run = Run(
        positive=positive,
        negative=negative,
        options=options,
        shift=_shift(model),
        shape=tuple(start.shape),
        seeds=[seed] * plans,
        noise=None if batch_index is None else comfy.sample.prepare_noise(start, seed, batch_index),
        start=start,
        mask=None if mask is None else mask.reshape(-1, *mask.shape[-2:]),
    )
    split = run.split(_pictures_at_once(model, run.shape))
    progress = _one_progress_bar(model, len(split) * options.step_count)
    for group in run.groups(split):
        sigmas = group.trajectory.sigmas.clone()
        sigmas[0] = group.trajectory.start_sigma  # ComfyUI mixes the noise and the start latents by this
        latents = comfy.sample.sample_custom(
            model,
            group.noise,
            options.cfg,
            comfy.samplers.KSAMPLER(partial(_solve, group.trajectory, options)),
            sigmas,
            as_conditioning(group.positive, queries.origin, consecutive=True),
            as_conditioning(negative, queries.origin),
            group.start,
            noise_mask=group.mask,
            callback=progress,
            disable_pbar=not comfy.utils.PROGRESS_BAR_ENABLED,
            seed=seed,
        )
        drawn.append(latents)
        trace.groups.append((group.positive, group.trajectory.snapshots))
    return torch.cat(drawn), trace
