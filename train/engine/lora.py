"""LoRA through PEFT, for cards that cannot hold Sana's gradients and optimiser state."""

import re

import torch
from torch import nn

from ivcot_core.errors import IVCoTError
from ivcot_core.loading.add_on import LORA_A, LORA_B, adapted_layers, is_factor
from ivcot_core.loading.weights import Weights

_TARGETS = (
    r"denoiser\..*\.(to_[qkv]|to_out\.0|conv_inverted|conv_point|caption_projection\.linear_[12])"
    r"|cascade\.connector\..*(_proj|fc[12])"
)
_PEFT_SUFFIX = ".default.weight"  # follows an add-on's name for a factor


@torch.no_grad()
def add_lora(network: nn.Module, rank: int, start: Weights) -> None:
    """The adapters begin as the factors `start`. Ranks beyond those begin as PEFT's do, with no effect."""
    from peft import LoraConfig, inject_adapter_in_model

    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=_TARGETS), network)
    weights = dict(network.named_parameters())
    for name, factor in start.items():
        if (weight := weights.get(name + _PEFT_SUFFIX)) is None:
            raise IVCoTError(f"The add-on has {name}, for a layer that this release does not adapt. Update IV-CoT.")
        weight.data = weight.float()  # PEFT gives it its layer's precision
        weight.flatten(1)[: factor.shape[0], : factor.shape[1]] = factor


def adapter_weights(network: nn.Module, rank: int) -> int:
    """How many numbers `add_lora` would add."""
    adapted = [w for name, w in network.named_parameters() if re.fullmatch(rf"(?:{_TARGETS})\.weight", name)]
    return rank * sum(weight.shape[0] + weight.shape[1] for weight in adapted)


def is_lora(name: str) -> bool:
    return is_factor(name.removesuffix(_PEFT_SUFFIX))


def from_peft(trained: Weights) -> Weights:
    """The weights as an add-on names and shapes them. Every adapted convolution is 1 x 1, and so is a matrix."""
    return {name.removesuffix(_PEFT_SUFFIX): w.flatten(1) if is_lora(name) else w for name, w in trained.items()}


def to_peft(weights: Weights, rank: int) -> Weights:
    """A save's weights, with the `rank` ranks of its factors that the run trains under PEFT's names."""
    rest, first = split_factors(weights, rank)
    return rest | {name + _PEFT_SUFFIX: factor for name, factor in first.items()}


def split_factors(weights: Weights, rank: int) -> tuple[Weights, Weights]:
    """An add-on's weights without the first `rank` ranks of each pair of factors, and those ranks."""
    rest = {name: weight for name, weight in weights.items() if not is_factor(name)}
    first: Weights = {}
    for layer in adapted_layers(weights):
        a, b = weights[layer + LORA_A], weights[layer + LORA_B]
        if rank:
            first |= {layer + LORA_A: a[:rank], layer + LORA_B: b[:, :rank]}
        if rank < len(a):
            rest |= {layer + LORA_A: a[rank:], layer + LORA_B: b[:, rank:]}
    return rest, first


def joined_factors(rest: Weights, first: Weights) -> Weights:
    """The inverse of `split_factors`. Of other tensors that both hold, those of `first` are kept."""
    shared = [name for name in first if is_factor(name) and name in rest]
    return rest | first | {name: torch.cat([first[name], rest[name]], int(name.endswith(LORA_B))) for name in shared}
