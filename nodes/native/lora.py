"""Lets the stock LoRA loaders read Sana adapters as diffusers, PEFT, SimpleTuner and OneTrainer name them.

ComfyUI knows such names only for its own model classes, and has no way to register more.
"""

import json
import logging
import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import comfy.hooks
import comfy.lora
import comfy.sd
import folder_paths
import torch
from torch import Tensor

from ...ivcot_core.errors import IVCoTError
from ...ivcot_core.loading.weights import Weights, read_metadata
from ...ivcot_core.runtime.int8 import SCALE_BYTES
from .model import IVCoTSana
from .upstream import running_node
from .wrapping import wrap

_OURS = "diffusion_model.denoiser.transformer."
# What trainers put before a layer's name, once dots have become underscores as some of them write it.
_PREFIXES = re.compile(r"^(?:(?:diffusion_model|denoiser|base_model_model|transformer(?!_blocks)|lycoris|lora|unet)_)*")
_DOWN = re.compile(r"(?:lora_A|lora[._]down)\.")
# The lengths of these parts multiply to the layer's outputs. A Tucker decomposition stores them transposed.
_OUTPUT_FACTOR = re.compile(r"(?:lora_B|lora[._]up)\.|(?:lokr_w[12](?:_a)?|hada_w1_a|diff)$")
_TUCKER_CORES = {"lokr_t2", "hada_t1"}


class _SanaKeys(dict[str, str]):
    """ComfyUI's map from an adapter's names to a model's, where that model is ours."""

    model: IVCoTSana


class _Adapter(dict[str, Tensor]):
    """An adapter's tensors, with the header of their file."""

    header: dict[str, str]


def _settings(metadata: dict[str, str]) -> dict[str, Any]:
    """diffusers keeps PEFT's settings in the file's header."""
    try:
        stored = dict(json.loads(metadata.get("lora_adapter_metadata", "{}")))
    except (ValueError, TypeError) as error:
        raise IVCoTError("The settings in this LoRA's header are damaged. Download it again.") from error
    return {name.removeprefix("transformer."): value for name, value in stored.items()}


def _alpha(layer: str, rank: int, settings: dict[str, Any]) -> float:
    """Without settings diffusers scales by one, and so do we."""
    particular = [
        alpha for name, alpha in (settings.get("alpha_pattern") or {}).items() if f".{layer}".endswith(f".{name}")
    ]
    alpha = particular[0] if particular else settings.get("lora_alpha", rank)
    return alpha * math.sqrt(rank) if settings.get("use_rslora") else alpha


def _require_fit(layer: str, parts: Weights, weight: Tensor) -> None:
    """ComfyUI only logs an adapter that does not fit, and draws without it."""
    factors = [len(tensor) for part, tensor in parts.items() if _OUTPUT_FACTOR.match(part)]
    outputs_fit = not factors or _TUCKER_CORES & parts.keys() or math.prod(factors) == len(weight)
    inputs = weight.shape[1:].numel() - (SCALE_BYTES if weight.dtype == torch.int8 else 0)
    inputs_fit = all(tensor.shape[1:].numel() == inputs for part, tensor in parts.items() if _DOWN.match(part))
    if not (outputs_fit and inputs_fit):
        raise IVCoTError(
            f"This LoRA is for another size of Sana: it does not fit {layer}, which is {len(weight)} x {inputs}. "
            "Use one for Sana 600M with openuni-b-512, and for Sana 1.6B with the openuni-l models."
        )


def _join_kernel(parts: Weights, weight: Tensor) -> None:
    """The bypass loader takes a convolution's LoKr only with its second factor whole, and shaped as a kernel."""
    if "lokr_w2_a" in parts and "lokr_t2" not in parts:
        left, right = parts.pop("lokr_w2_a").float(), parts.pop("lokr_w2_b").float()
        scale = parts.pop("alpha") / len(right) if {"alpha", "lokr_w1"} <= parts.keys() else 1
        parts["lokr_w2"] = scale * left @ right.flatten(1)
    if (kernel := parts.get("lokr_w2")) is not None:
        parts["lokr_w2"] = kernel.reshape(len(kernel), -1, *weight.shape[2:])


def _renamed(lora: Weights, model: IVCoTSana, settings: dict[str, Any]) -> Weights:
    """With the names that ComfyUI derives from our modules. Renaming twice changes nothing."""
    sana = model.diffusion_model.denoiser.transformer
    weights = {name.removesuffix(".weight"): weight for name, weight in sana.state_dict().items()}
    layers = {layer.replace(".", "_"): layer for layer in weights}
    if not settings and any(name.startswith("base_model.") for name in lora):
        logging.warning("IV-CoT: set this LoRA's strength to the alpha / r of its adapter_config.json.")
    if any("lora_magnitude_vector" in name for name in lora):
        raise IVCoTError("This is a DoRA in PEFT's naming, which ComfyUI cannot apply. Use a plain LoRA.")
    renamed, adapters = dict(lora), defaultdict[str, Weights](dict)
    for name in lora:
        for dot in re.finditer(r"\.", name):
            if layer := layers.get(_PREFIXES.sub("", name[: dot.start()].replace(".", "_"))):
                adapters[layer][name[dot.end() :].replace(".default", "")] = renamed.pop(name)
                break
    for layer, parts in adapters.items():
        _require_fit(layer, parts, weights[layer])
        if weights[layer].ndim == 4:
            _join_kernel(parts, weights[layer])
        for down in filter(_DOWN.match, list(parts)):
            parts.setdefault("alpha", torch.tensor(float(_alpha(layer, len(parts[down]), settings))))
        renamed |= {f"{_OURS}{layer}.{part}": tensor for part, tensor in parts.items()}
    return renamed


def _with_header(stock: Callable[..., Any], model: Any, clip: Any, lora: Weights, *arguments: Any, **named: Any) -> Any:
    """Load LoRA hands over the header itself, even if its file's name comes through a link."""
    if model is not None and isinstance(model.model, IVCoTSana):
        lora = _renamed(lora, model.model, _settings(named.get("lora_metadata") or {}))
    return stock(model, clip, lora, *arguments, **named)


def _running_loaders_header() -> dict[str, str]:
    """The bypass and hook loaders drop it."""
    name = node.inputs.get("lora_name") if (node := running_node()) else None
    file = isinstance(name, str) and name.lower().endswith(".safetensors") and folder_paths.get_full_path("loras", name)
    return read_metadata(Path(file)) if file else {}


def _hook_with_header(stock: Callable[..., Any], lora: Weights, *arguments: Any, **named: Any) -> Any:
    """A hook meets its model only in the sampler, and so carries the header there."""
    adapter = _Adapter(lora)
    adapter.header = _running_loaders_header()
    return stock(adapter, *arguments, **named)


def _marked_keys(stock: Callable[..., dict[str, str]], model: Any, *arguments: Any, **named: Any) -> dict[str, str]:
    keys = stock(model, *arguments, **named)
    if isinstance(model, IVCoTSana):
        keys = _SanaKeys(keys)
        keys.model = model
    return keys


def _patches(stock: Callable[..., Any], lora: Weights, to_load: dict[str, str], *arguments: Any, **named: Any) -> Any:
    """Every loader comes here, the bypass and hook loaders too."""
    if not isinstance(to_load, _SanaKeys):
        return stock(lora, to_load, *arguments, **named)
    header = lora.header if isinstance(lora, _Adapter) else _running_loaders_header()
    patches = stock(_renamed(lora, to_load.model, _settings(header)), to_load, *arguments, **named)
    if not any(name.startswith(_OURS) for name in patches):
        raise IVCoTError("No layer of this LoRA is one of Sana's. Use a LoRA, LoKr or LoHa that was trained on Sana.")
    return patches


@cache
def accept_sana_loras() -> None:
    loss = "Sana LoRAs may not apply"
    wrap(comfy.sd, "load_lora_for_models", _with_header, loss)
    wrap(comfy.hooks, "create_hook_lora", _hook_with_header, "Sana LoRAs may have the wrong strength as hooks")
    wrap(comfy.lora, "model_lora_keys_unet", _marked_keys, loss)
    wrap(comfy.lora, "load_lora", _patches, loss)
