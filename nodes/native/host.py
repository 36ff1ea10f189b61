"""What every model asks of ComfyUI: a precision, a place in memory, and the progress bar."""

from functools import lru_cache

import comfy.model_management as management
import comfy.utils
import torch
from comfy.cli_args import args
from comfy.model_patcher import ModelPatcher
from comfy_execution.utils import get_executing_context

from ...ivcot_core.runtime.devices import chosen_dtype
from ...ivcot_core.runtime.precision import Precision
from .offloading import bring_loose_weights


@lru_cache(maxsize=1)
def _progress_bar(_running: object, total: int) -> comfy.utils.ProgressBar:
    """A bar sends at most ten messages a second, where a new one for each report would send them all."""
    return comfy.utils.ProgressBar(total)


def report_progress(done: int, total: int) -> None:
    management.throw_exception_if_processing_interrupted()
    _progress_bar(get_executing_context(), total).update_absolute(done)


def _precision(device: torch.device, exact: bool, fp8: bool = False, int8: bool = False) -> Precision:
    """Of ComfyUI's flags only those for float32 count, as Sana overflows in float16. It knows more GPUs than we do."""
    has_bfloat16 = device.type not in ("cpu", "cuda") and management.should_use_bf16(device)
    known = chosen_dtype(None) or (torch.bfloat16 if has_bfloat16 else None)
    return Precision.on(device, torch.float32 if exact or args.force_fp32 else known, fp8, int8)


def model_precision(device: torch.device, fp8: bool = False, int8: bool = False) -> Precision:
    return _precision(device, args.fp32_unet, fp8, int8)


def vae_precision(device: torch.device) -> Precision:
    return _precision(device, args.fp32_vae)


def make_ready(patcher: ModelPatcher, working_memory: int) -> None:
    management.load_models_gpu([patcher], memory_required=working_memory)
    bring_loose_weights(patcher.model, patcher.load_device)
