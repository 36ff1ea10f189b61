"""Lets ComfyUI patch our layers in any format, and keep some off the device as it does on small cards."""

from collections.abc import Callable, Iterable
from functools import reduce

import comfy.model_management as management
import torch
from comfy.ops import cast_bias_weight, uncast_bias_weight
from comfy.ops import disable_weight_init as ops
from torch import Tensor, nn

from ...ivcot_core.runtime.fast_layers import Doubling, Pointwise, recast, replace_layers
from ...ivcot_core.runtime.int8 import dequantise, quantise
from ...ivcot_core.runtime.linear import FastLayer, Linear


class _Fetching(FastLayer):
    """ComfyUI calls this method while a layer is offloaded. Unless it is patched, the weight stays in its format."""

    weight_function: list[Callable[[Tensor], Tensor]]
    bias_function: list[Callable[[Tensor], Tensor]]

    def forward_comfy_cast_weights(self, input: Tensor) -> Tensor:
        dtype = input.dtype if self.weight_function else self.weight.dtype
        weight, bias, stream = cast_bias_weight(self, input, dtype, bias_dtype=input.dtype, offloadable=True)
        try:
            return self.compute(input, weight, bias)
        finally:
            uncast_bias_weight(self, weight, bias, stream)


def _patched(tensor: Tensor, patches: Iterable[Callable[[Tensor], Tensor]]) -> Tensor:
    return reduce(lambda value, patch: patch(value), patches, tensor)


class _Int8(_Fetching):
    """ComfyUI applies a LoRA between `convert_weight` and `set_weight`, or for each call to an offloaded layer."""

    def convert_weight(self, weight: Tensor, **_: object) -> Tensor:
        return dequantise(weight.to(torch.int8), weight.dtype if weight.is_floating_point() else torch.float32)

    def set_weight(self, weight: Tensor, seed: int = 0, return_weight: bool = False, **_: object) -> Tensor:
        weight.data = quantise(weight, seed)  # in place, since hooks cache this tensor and copy it back as it is
        if not return_weight:
            self.weight = nn.Parameter(weight.clone(), requires_grad=False)
        return weight

    def forward_comfy_cast_weights(self, input: Tensor) -> Tensor:
        if not self.weight_function:
            return super().forward_comfy_cast_weights(input)
        weight = _patched(dequantise(self.weight.to(input.device), input.dtype), self.weight_function)
        bias = None if self.bias is None else _patched(self.bias.to(input, copy=True), self.bias_function)
        return self.compute(input, weight, bias)


class _Linear(_Fetching, ops.Linear, Linear):
    pass


class _Pointwise(_Fetching, ops.Conv2d, Pointwise):
    pass


class _Doubling(_Fetching, ops.Conv2d, Doubling):
    pass


class _Int8Linear(_Int8, _Linear):
    pass


class _Int8Pointwise(_Int8, _Pointwise):
    pass


_OFFLOADABLE: dict[type[nn.Module], type[nn.Module]] = {
    nn.Embedding: ops.Embedding,
    nn.Conv2d: ops.Conv2d,
    Linear: _Linear,
    Pointwise: _Pointwise,
    Doubling: _Doubling,
}
_IN_INT8: dict[type[nn.Module], type[nn.Module]] = {Linear: _Int8Linear, Pointwise: _Int8Pointwise}


def _offloadable(layer: nn.Module) -> nn.Module | None:
    if type(layer) not in _OFFLOADABLE:
        return None
    return recast(layer, (_IN_INT8 if layer.weight.dtype == torch.int8 else _OFFLOADABLE)[type(layer)])


def make_offloadable(module: nn.Module) -> None:
    """Replace the layers that hold nearly all the weights with ComfyUI's versions, which share them."""
    replace_layers(module, _offloadable)


def bring_loose_weights(module: nn.Module, device: torch.device) -> None:
    """Move what a partial load leaves behind and no layer fetches: norms, modulation tables, query inputs, buffers."""
    for owner in module.modules():
        if hasattr(owner, "comfy_cast_weights"):
            continue
        for name, tensor in [*owner.named_parameters(recurse=False), *owner.named_buffers(recurse=False)]:
            if (moved := tensor.to(device)) is not tensor:
                if tensor.data_ptr() in management.PINNED_MEMORY:  # it must not be freed while CUDA knows it
                    management.unpin_memory(tensor)
                setattr(owner, name, nn.Parameter(moved, False) if isinstance(tensor, nn.Parameter) else moved)
