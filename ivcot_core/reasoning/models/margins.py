"""A drawing without its blank paper, so that a small vision tower spends its pixels on the figures."""

from itertools import groupby
from statistics import median_high

import numpy as np
from PIL import Image, ImageChops, ImageOps

Colour = tuple[int, ...]
_LARGEST = 1024  # a larger page is first shrunk to this
_LEAST_INK, _SURE_INK = 16, 60  # distances from the paper's colour; the paper's own grain decides between them
# In figures' lengths: what is kept of each blank band, and what the bands across a page share by their widths.
_KEPT, _SHARED = 0.15, 0.6


def _runs(inked: list[int]) -> list[tuple[bool, int]]:
    return [(bool(has_ink), len(list(run))) for has_ink, run in groupby(inked)]


def _paper_and_ink(page: Image.Image) -> tuple[Colour, Image.Image]:
    """The usual colour at the page's edge, and a picture that is zero wherever the page is near that colour."""
    pixels = np.asarray(page)
    edge = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    paper = np.median(edge, axis=0).astype(int)
    threshold = min(_LEAST_INK + 3 * int(np.median(np.abs(edge - paper).max(axis=1))), _SURE_INK)
    colour = tuple(paper.tolist())
    blank, tolerance = (Image.new("RGB", page.size, fill) for fill in (colour, (threshold,) * 3))
    return colour, ImageChops.subtract(ImageChops.difference(page, blank), tolerance)


def kept_lines(page: Image.Image) -> tuple[np.ndarray, np.ndarray, Colour]:
    """The columns and the rows to keep, and the paper's colour.

    Margins go, and blank bands narrow. A wider band stays wider, so a pair keeps its main direction.
    """
    paper, ink = _paper_and_ink(page)
    axes = [_runs(inked) for inked in ink.getprojection()]
    figure = median_high([length for runs in axes for has_ink, length in runs if has_ink] or [max(page.size)])
    blank = max(1, *(sum(length for has_ink, length in runs[1:-1] if not has_ink) for runs in axes))

    def kept(runs: list[tuple[bool, int]]) -> np.ndarray:
        lines, start = [], 0
        for number, (has_ink, length) in enumerate(runs):
            first, last = number == 0, number == len(runs) - 1
            half = max(1, round(figure * (_KEPT + (0 if first or last else _SHARED * length / blank)) / 2))
            run = np.arange(start, start := start + length)
            near_ink = (not first) & (run < run[0] + half) | (not last) & (run > run[-1] - half)
            lines.append(run if has_ink or len(runs) == 1 else run[near_ink])
        return np.concatenate(lines)

    return kept(axes[0]), kept(axes[1]), paper


def square_of(page: Image.Image, columns: np.ndarray, rows: np.ndarray, paper: Colour, side: int) -> Image.Image:
    """Those lines of the page, unstretched, in the middle of a square of paper."""
    cropped = Image.fromarray(np.asarray(page).take(rows, axis=0).take(columns, axis=1))
    longer = max(cropped.size)
    return ImageOps.pad(cropped, (longer, longer), color=paper).resize((side, side), Image.Resampling.BICUBIC)


def crop_margins(picture: Image.Image, side: int) -> Image.Image:
    page = picture.copy()
    page.thumbnail((_LARGEST, _LARGEST))
    return square_of(page, *kept_lines(page), side)
