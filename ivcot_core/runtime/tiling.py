"""Running convolutions over a large map piece by piece, with the result that the whole would give."""

import math
from collections.abc import Callable
from itertools import pairwise, product

import torch
from torch import Tensor

from ..errors import is_out_of_memory

_SMALLEST_SIDE = 8
# Of a hidden layer on a CPU. The allocator fetches a larger one from the system afresh each time, page by page.
_BYTES_AT_ONCE = 24 << 20


def channels_last(features: Tensor) -> Tensor:
    return features.contiguous(memory_format=torch.channels_last)


def _spans(length: int, side: int) -> list[tuple[int, int]]:
    """As few as `side` allows, and of nearly one length."""
    count = -(-length // side)
    return list(pairwise(length * index // count for index in range(count + 1)))


def _crop(source: Tensor, scale: int, top: int, bottom: int, left: int, right: int) -> Tensor:
    return source[..., top * scale : bottom * scale, left * scale : right * scale]


def tiled(
    function: Callable[[Tensor], Tensor], source: Tensor, scales: tuple[int, int], reach: int, side: int
) -> Tensor:
    """`function(source)`, in tiles of at most `side` cells. A cell is `scales` wide in the source and in the result.

    The result at a cell may depend only on cells within `reach`, its receptive field. Each tile is computed with that
    margin around it, which is then cut off, so there is nothing to blend and no seam.
    """
    before, after = scales
    rows, columns = (length // before for length in source.shape[2:])
    if max(rows, columns) <= side:
        return function(source)
    result = None
    for (top, bottom), (left, right) in product(_spans(rows, side), _spans(columns, side)):
        y, x = max(top - reach, 0), max(left - reach, 0)
        tile = function(channels_last(_crop(source, before, y, bottom + reach, x, right + reach)))
        if result is None:
            result = tile.new_empty(len(tile), rows * after, columns * after, tile.shape[1]).movedim(-1, 1)
        inner = _crop(tile, after, top - y, bottom - y, left - x, right - x)
        _crop(result, after, top, bottom, left, right).copy_(inner)
    assert result is not None
    return result


def in_pieces(function: Callable[[Tensor], Tensor], source: Tensor, hidden: int, reach: int, scale: int = 1) -> Tensor:
    """`function(source)`: on a CPU few pictures at once, or a large one in tiles. Autograd would keep all the pieces.

    For each position of the source, `function` makes `hidden` values on the way, and `scale` x `scale` positions.
    """
    if not source.is_cpu or source.requires_grad or torch.compiler.is_compiling():
        return function(source)
    positions = _BYTES_AT_ONCE // (hidden * source.itemsize)
    if (pictures := positions // source.shape[2:].numel()) >= len(source):
        return function(source)
    if len(source) == 1:
        return tiled(function, source, (1, scale), reach, math.isqrt(positions))
    pieces = [in_pieces(function, some, hidden, reach, scale) for some in source.split(max(1, pictures))]
    return torch.cat([piece.movedim(1, -1) for piece in pieces]).movedim(-1, 1)


def within_memory(run: Callable[[int], Tensor], side: int) -> Tensor:
    """`run(side)`, with `side` halved for as long as the device runs out of memory."""
    while side >= 2 * _SMALLEST_SIDE:
        try:
            return run(side)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            side //= 2
    return run(side)
