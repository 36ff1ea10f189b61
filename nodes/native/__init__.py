"""A loaded network as ComfyUI's own MODEL and VAE, and an encoder, all under its memory management."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import comfy.model_management as management
import comfy.sd
from comfy.model_patcher import ModelPatcher

from ...ivcot_core.errors import IVCoTError
from ...ivcot_core.loading.load import load_network
from ...ivcot_core.loading.sources import Store
from ...ivcot_core.model.encoder import Encoder
from ...ivcot_core.model.network import Network
from ...ivcot_core.runtime.precision import convert_with_buffers
from .host import make_ready, model_precision, report_progress, vae_precision
from .latents import fit_stock_latents
from .lora import accept_sana_loras
from .model import native_model
from .offloading import make_offloadable
from .vae import native_vae

_ENCODER_WORKING_MEMORY = 512 << 20


def _native_encoder(network: Network, fp8: bool, int8: bool) -> Encoder:
    devices = management.text_encoder_device(), management.text_encoder_offload_device()
    patcher = ModelPatcher(network.cascade, *devices)
    encoder = Encoder(network, before_pass=partial(make_ready, patcher, _ENCODER_WORKING_MEMORY))
    convert_with_buffers(network.cascade, model_precision(patcher.load_device, fp8, int8))
    make_offloadable(network.cascade)
    return encoder


def load_into_comfy(
    model: str | Path,
    folders: Sequence[Path],
    fp8: bool = False,
    acceleration: str = "none",
    int8: bool = False,
    announce: Callable[[str], object] | None = None,
) -> tuple[ModelPatcher, Encoder, comfy.sd.VAE]:
    """`announce` is told of each file before it is downloaded."""

    def another_copy(disable_dynamic: bool = False) -> ModelPatcher:
        """The nodes for several GPUs ask for one, and Train LoRA, which alone gives the argument."""
        if disable_dynamic and int8:
            raise IVCoTError("Train LoRA cannot train on int8 weights. Turn off int8 in Load IV-CoT.")
        return load_into_comfy(model, folders, fp8, acceleration, int8)[0]

    device, vae_device = management.get_torch_device(), management.vae_device()
    precision = model_precision(device, fp8, int8)
    network = load_network(model, Store(folders, report_progress, announce), precision.dtype)
    network.accelerate(acceleration)
    accept_sana_loras()
    fit_stock_latents()
    vae = native_vae(network, vae_device, vae_precision(vae_device))
    denoiser = native_model(network, vae, device, precision)
    denoiser.cached_patcher_init = another_copy, ()
    return denoiser, _native_encoder(network, fp8, int8), vae
