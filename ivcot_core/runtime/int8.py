"""Weights and activations in int8, with a scale for each output channel and each token.

A few channels of a trained transformer are far larger than the rest, and would take all of a token's 8 bits. So both
sides of a product are first rotated by a Hadamard matrix, which spreads them out and leaves the product as it is.

A quantised matrix is one plain tensor, in which each row ends with the bytes of its scale. Whatever moves, backs up or
restores the weight, as ComfyUI does around a LoRA, thus keeps the two together.
"""

from functools import cache, reduce

import torch
from torch import Tensor
from torch.nn.functional import pad

SCALE_BYTES = 16  # four copies of a float32, since CUDA needs rows to begin on multiples of 16
_LEVELS = 126  # not 127, which a quotient that is rounded to bfloat16 could exceed
_SUMS_AT_ONCE_ON_A_CPU = 1 << 21  # more would leave its caches before they are scaled


def suits_int8(weight: Tensor) -> bool:
    """CUDA's integer product needs these multiples."""
    return weight.shape[1] % 16 == 0 and len(weight) % 16 == 0


@cache
def _hadamard(order: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """4 ** order rows. It is its own inverse, and its rows have equal sums, so no channel gathers a token's mean."""
    with torch.inference_mode(False):
        return reduce(torch.kron, [0.5 - torch.eye(4, device=device)] * order).to(dtype)


def _rotated(rows: Tensor) -> Tensor:
    hadamard = _hadamard(2 if rows.shape[1] % 64 else 3, rows.device, rows.dtype)
    return (rows.reshape(-1, len(hadamard)) @ hadamard).view(rows.shape)


def row_scales(rows: Tensor, top: float) -> Tensor:
    """What brings the largest magnitude of each row to `top`, [..., 1]."""
    largest = torch.maximum(rows.amax(dim=-1, keepdim=True), -rows.amin(dim=-1, keepdim=True))
    return (largest / top).clamp_(min=torch.finfo(rows.dtype).tiny)


def quantise(weight: Tensor, seed: int | None = None) -> Tensor:
    """[outputs, inputs, ...] to [outputs, inputs + SCALE_BYTES, ...].

    With a `seed`, rounding is stochastic. That keeps, on average, a change of less than a level, as a LoRA makes.
    """
    rows = _rotated(weight.flatten(1).float())
    scales = row_scales(rows, _LEVELS).bfloat16().float()  # so that either precision can apply them exactly
    rows /= scales
    if seed is not None:
        rows += (
            torch.rand(rows.shape, device=rows.device, generator=torch.Generator(rows.device).manual_seed(seed)) - 0.5
        )
    packed = torch.cat([rows.round_().to(torch.int8), scales.repeat(1, SCALE_BYTES // 4).view(torch.int8)], dim=1)
    return packed.view(*packed.shape, *weight.shape[2:])


def _unpacked(packed: Tensor) -> tuple[Tensor, Tensor]:
    """The levels [outputs, inputs] and the scales [outputs]."""
    rows = packed.flatten(1)
    return rows[:, :-SCALE_BYTES], rows[:, -SCALE_BYTES:].contiguous().view(torch.float32)[:, 0].contiguous()


def dequantise(packed: Tensor, dtype: torch.dtype) -> Tensor:
    levels, scales = _unpacked(packed)
    return _rotated(levels * scales[:, None]).to(dtype).view(*levels.shape, *packed.shape[2:])


def _integer_product(tokens: Tensor, levels: Tensor, dtype: torch.dtype) -> Tensor:
    if not tokens.is_cpu or torch.compiler.is_compiling():  # CUDA needs the tokens in whole tiles
        return torch._int_mm(pad(tokens, (0, 0, 0, -len(tokens) % 32)), levels.T)[: len(tokens)].to(dtype)
    sums = tokens.new_empty(len(tokens), len(levels), dtype=dtype)
    width = 256 * max(1, _SUMS_AT_ONCE_ON_A_CPU // (256 * max(1, len(tokens))))
    for some_sums, some_levels in zip(sums.split(width, dim=1), levels.split(width), strict=True):
        some_sums.copy_(torch._int_mm(tokens, some_levels.T))
    return sums


def int8_product(tokens: Tensor, packed: Tensor, native: bool) -> Tensor:
    """[tokens, inputs] to [tokens, outputs]. Without a `native` integer product, the tokens keep their precision."""
    levels, scales = _unpacked(packed)
    tokens = _rotated(tokens)
    if native:
        token_scales = row_scales(tokens, _LEVELS)
        sums = _integer_product(tokens.div_(token_scales).round_().to(torch.int8), levels, tokens.dtype)
        sums *= token_scales
    else:
        sums = tokens @ levels.to(tokens.dtype).T
    return sums.mul_(scales.to(sums.dtype))
