"""Conditioning that holds for a part of the picture, or a part of the steps."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...ivcot_core.errors import IVCoTError

STOCK_COMPRESSION = 8  # the pixels to a latent that stock nodes assume
LIMITING_KEYS = {"area", "mask", "start_percent", "end_percent"}


def area_in_latents(area: Sequence[Any], grid: Sequence[int], compression: int) -> tuple[int, ...]:
    """A stock area as (rows, columns, top, left) of `grid`. Edges are rounded, so that neighbours still meet."""
    relative = area[0] == "percentage"
    if len(box := area[1:] if relative else area) != 4:
        raise IVCoTError("This area is for video. Use Conditioning (Set Area with Percentage).")
    lengths, starts = [], []
    for length, start, side in zip(box[:2], box[2:], grid, strict=True):
        scale = side if relative else STOCK_COMPRESSION / compression
        if start * scale >= side:
            raise IVCoTError(
                f"A conditioning's area lies outside the picture of {grid[1] * compression} x {grid[0] * compression} "
                "pixels. Lower its x or y."
            )
        starts.append(first := min(round(start * scale), side - 1))
        lengths.append(max(1, round((start + length) * scale) - first))
    return *lengths, *starts


def fill_gaps(step: dict[str, Any]) -> list[Tensor]:
    """Where none of its conditionings applies, a branch follows the other. ComfyUI's zeros would become noise."""
    positive, negative, *others = step["conds_out"]
    return [torch.where(positive == 0, negative, positive), torch.where(negative == 0, positive, negative), *others]
