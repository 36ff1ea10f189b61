"""A loaded network as ComfyUI's own MODEL and VAE, and an encoder, all under its memory management."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import comfy.model_management as management
import comfy.sd
import torch
from comfy.model_patcher import ModelPatcher

from ...ivcot_core.loading.load import load_network
from ...ivcot_core.loading.sources import Store
from ...ivcot_core.model.encoder import Encoder
from ...ivcot_core.model.network import Network
from ...ivcot_core.runtime.precision import cast_with_buffers
from .host import main_precision, make_ready, precision, report_progress
from .latents import fit_stock_latents
from .lora import accept_sana_loras
from .model import native_model
from .offloading import make_offloadable
from .vae import native_vae

_ENCODER_WORKING_MEMORY = 512 << 20


def _native_encoder(network: Network, dtype: torch.dtype, fp8: bool) -> Encoder:
    devices = management.text_encoder_device(), management.text_encoder_offload_device()
    patcher = ModelPatcher(network.cascade, *devices)
    encoder = Encoder(network, before_pass=partial(make_ready, patcher, _ENCODER_WORKING_MEMORY))
    cast_with_buffers(network.cascade, precision(dtype, patcher.load_device), fp8)
    make_offloadable(network.cascade)
    return encoder


def load_into_comfy(
    model: str | Path, folders: Sequence[Path], fp8: bool = False, acceleration: str = "none"
) -> tuple[ModelPatcher, Encoder, comfy.sd.VAE]:
    device, vae_device = management.get_torch_device(), management.vae_device()
    dtype = main_precision(device, fp8)
    network = load_network(model, Store(folders, report_progress), dtype)
    network.accelerate(acceleration)
    accept_sana_loras()
    fit_stock_latents()
    vae = native_vae(network, vae_device, precision(management.vae_dtype(vae_device, [torch.bfloat16]), vae_device))
    denoiser = native_model(network, vae, device, dtype, fp8)
    # Train LoRA and the nodes for several GPUs call this for a copy with weights of its own.
    denoiser.cached_patcher_init = lambda **_: load_into_comfy(model, folders, fp8, acceleration)[0], ()
    return denoiser, _native_encoder(network, dtype, fp8), vae
