"""The matrix product of every linear layer and 1 x 1 convolution, in whichever format its weight is stored."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from .hardware import multiplies
from .int8 import int8_product, row_scales

FP8 = torch.float8_e4m3fn


def _float16_product(tokens: Tensor, weight: Tensor) -> Tensor:
    """Sana's activations overflow float16. Scaled to at most one, they cannot: no sum exceeds a row of |weight|'s."""
    scales = row_scales(tokens, 1)
    return linear((tokens / scales).half(), weight.half()) * scales


def _bfloat16_weight_product(tokens: Tensor, weight: Tensor) -> Tensor:
    if multiplies(tokens.device, torch.float16):
        return _float16_product(tokens, weight)
    return linear(tokens, weight.to(tokens.dtype))


class _FrozenProduct(torch.autograd.Function):
    """Keeps a bfloat16 weight for the backward pass, where autograd would keep its float32 copy.

    Gradients are scaled row by row as tokens are, so float16 products need no loss scaling.
    """

    @staticmethod
    def forward(context: Any, tokens: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(weight)
        return _bfloat16_weight_product(tokens, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _bfloat16_weight_product(gradient, context.saved_tensors[0].T), None


def _fp8_product(tokens: Tensor, weight: Tensor) -> Tensor:
    scales, one = row_scales(tokens, torch.finfo(FP8).max), tokens.new_ones((), dtype=torch.float32)
    return torch._scaled_mm((tokens / scales).to(FP8), weight.T, one, one, out_dtype=tokens.dtype).mul_(scales)


def _autocasts(device_type: str) -> bool:
    return torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type)


def fast_linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The result has the input's precision. A narrower weight is cast to it, unless the device has a faster way."""
    weight = weight.to(input.device)
    if weight.dtype == input.dtype or (weight.dtype.itemsize > 1 and _autocasts(input.device.type)):
        return linear(input, weight, bias)
    tokens = input.reshape(-1, input.shape[-1])

    def native(dtype: torch.dtype) -> bool:
        return multiplies(input.device, dtype) and not (input.requires_grad and torch.is_grad_enabled())

    if weight.dtype == torch.int8:
        output = int8_product(tokens, weight, native(torch.int8))
    elif weight.dtype == FP8 and native(FP8):
        output = _fp8_product(tokens, weight)
    elif weight.dtype == torch.bfloat16 and not (weight.requires_grad and torch.is_grad_enabled()):
        output = _FrozenProduct.apply(tokens, weight)
    else:
        return linear(input, weight.to(input.dtype), bias)
    return (output if bias is None else output.add_(bias)).view(*input.shape[:-1], len(weight))


class FastLayer(nn.Module):
    """`compute` is handed the weights, so that a host can fetch offloaded ones just before it."""

    weight: Any
    bias: Any

    def compute(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        raise NotImplementedError

    def forward(self, input: Tensor) -> Tensor:
        return self.compute(input, self.weight, self.bias)


class Linear(FastLayer, nn.Linear):
    def compute(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return fast_linear(input, weight, bias)
