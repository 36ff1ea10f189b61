"""What happens before any sampler, ours or a stock one, takes its first step."""

import torch
from comfy.patcher_extension import WrapperExecutor
from comfy.samplers import Sampler
from torch import Tensor

from ...ivcot_core.errors import IVCoTError
from .regions import LIMITING_KEYS, area_in_latents, fill_gaps
from .unsupported import check_conditioning, check_model, check_precision

_PURE_NOISE = 0.999  # a first sigma from which nothing of a start latent is left


def prepare_sampling(
    executor: WrapperExecutor,
    noise: Tensor,
    start: Tensor,
    sampler: Sampler,
    sigmas: Tensor,
    mask: Tensor | None,
    *arguments: object,
    **named: object,
) -> Tensor:
    """Wraps ComfyUI's `outer_sample`. The guider's conditionings and options are this run's own copies."""
    guider = executor.class_obj
    patcher = guider.model_patcher
    description, grid = patcher.model.description, noise.shape[2:]
    check_model(patcher)
    if not sigmas.isfinite().all():
        raise IVCoTError("The scheduler gave no noise levels, as kl_optimal does for one step. Use more steps.")
    if not torch.is_grad_enabled():  # Train LoRA passes through here too, and brings its own precision and sizes
        check_precision(patcher.get_model_object("manual_cast_dtype"), patcher.model_dtype())
        if not start.any() or (mask is None and sigmas[0] > _PURE_NOISE):
            description.require_countable(noise.shape)
    entries = [entry for branch in guider.conds.values() for entry in branch]
    for entry in entries:
        check_conditioning(entry, masked=mask is not None)
        if "area" in entry:
            entry["area"] = area_in_latents(entry["area"], grid, description.compression)
    if any(LIMITING_KEYS & entry.keys() for entry in entries):
        guider.model_options.setdefault("sampler_pre_cfg_function", []).insert(0, fill_gaps)
    return executor(noise, start, sampler, sigmas, mask, *arguments, **named)
