"""Layers that give the results of the usual ones, from the same weights, in fewer operations.

Feature maps are [batch, channels, rows, columns] in shape and channels-last in memory. That is also the layout of a
sequence of tokens, so that convolutions, matrix products and norms follow each other with no copy between them.
"""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import conv_transpose2d, pad, rms_norm, scaled_dot_product_attention

from .hardware import CPU_FUSES_BFLOAT16_ATTENTION
from .linear import FastLayer, fast_linear

_SCORES_AT_ONCE = 1 << 21  # more would leave a CPU's caches
_Layer = TypeVar("_Layer", bound=nn.Module)


def replace_layers(module: nn.Module, replacement: Callable[[nn.Module], nn.Module | None]) -> None:
    """Put `replacement(layer)` in the place of each layer, at any depth, for which it gives one."""
    for name, layer in module.named_children():
        if (other := replacement(layer)) is not None:
            setattr(module, name, other)
        replace_layers(getattr(module, name), replacement)


def recast(layer: nn.Module, kind: type[_Layer]) -> _Layer:
    """A linear, embedding or convolution layer of another class, with the settings and the very weights of `layer`."""
    settings: tuple[object, ...]
    if isinstance(layer, nn.Conv2d):
        shape = layer.in_channels, layer.out_channels, layer.kernel_size
        settings = *shape, layer.stride, layer.padding, layer.dilation, layer.groups
    elif isinstance(layer, nn.Embedding):
        settings = layer.num_embeddings, layer.embedding_dim
    else:
        settings = layer.in_features, layer.out_features
    other = kind(*settings, device="meta")
    other.weight, other.bias = layer.weight, getattr(layer, "bias", None)  # type: ignore[assignment]
    return other


class Pointwise(FastLayer, nn.Conv2d):
    """A 1 x 1 convolution as a matrix product."""

    def compute(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return fast_linear(input.movedim(1, -1), weight.flatten(1), bias).movedim(-1, 1)


class Doubling(FastLayer, nn.Conv2d):
    """Nearest-neighbour upsampling and a 3 x 3 convolution, as one transposed convolution: 16 multiplies, not 36.

    Neighbouring taps read copies of one pixel, so their weights are added up first.
    """

    def compute(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        units = pad(torch.eye(9, device=weight.device).view(9, 3, 3).flip(1, 2), (1, 1, 1, 1))
        units = units[:, 1:] + units[:, :-1]
        units = units[..., 1:] + units[..., :-1]  # where each of the 3 x 3 taps goes among the 4 x 4
        taps = (weight.transpose(0, 1).float().flatten(2) @ units.flatten(1)).unflatten(2, (4, 4))
        return conv_transpose2d(input, taps.to(input.dtype), bias, stride=2, padding=1)


class RMSNorm(nn.Module):
    """With the bias that DC-AE's norms have. PyTorch's own is one kernel on a GPU, but six float32 passes on a CPU."""

    def __init__(self, weight: nn.Parameter, bias: nn.Parameter | None, eps: float) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = weight, bias, eps

    def forward(self, states: Tensor) -> Tensor:
        weight = self.weight.to(states.dtype)
        if states.is_cpu:
            mean_square = torch.linalg.vector_norm(states, dim=-1, keepdim=True).float().square() / len(weight)
            normed = (states * (mean_square + self.eps).rsqrt().to(states.dtype)).mul_(weight)
        else:
            normed = rms_norm(states, weight.shape, weight, self.eps)
        return normed if self.bias is None else normed.add_(self.bias)


def softmax_attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
    """Each is [batch, heads, positions, head width]. The `bias` of the scores is [1, 1, 1, keys]."""
    if not queries.is_cpu or queries.dtype != torch.bfloat16 or CPU_FUSES_BFLOAT16_ATTENTION:
        return scaled_dot_product_attention(queries, keys, values, bias)
    # The softmax ignores what all keys share, and without it the scores are small enough for bfloat16.
    keys = (keys - keys.mean(dim=2, keepdim=True)) * keys.shape[-1] ** -0.5
    heads = max(1, _SCORES_AT_ONCE // (queries.shape[2] * keys.shape[2]))
    mixed = []
    for query, key, value in zip(*(each.flatten(0, 1).split(heads) for each in (queries, keys, values)), strict=True):
        scores = query @ key.mT
        mixed.append((scores if bias is None else scores + bias[0]).softmax(dim=-1) @ value)
    return torch.cat(mixed).unflatten(0, queries.shape[:2])


def linear_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """ReLU linear attention. Each is [batch, positions, heads, head width]; the result has its heads joined.

    Matrix products add up in float32 whatever they are given, so bfloat16 needs no float32 copies.
    """
    if values.dtype == torch.float16:  # sums over all positions are beyond its range
        return linear_attention(queries.float(), keys.float(), values.float()).half()
    queries, keys = torch.cat([queries.transpose(1, 2), keys.transpose(1, 2)]).relu_().chunk(2)
    numerator = queries @ (keys.mT @ values.transpose(1, 2))
    denominator = queries @ keys.sum(dim=2).unsqueeze(-1)
    return (numerator / (denominator + 1e-15)).transpose(1, 2).flatten(2)
