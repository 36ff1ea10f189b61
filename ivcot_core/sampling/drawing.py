"""A user's line drawing as the place to start denoising from. It needs no structural queries."""

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor

from ..errors import IVCoTError
from ..images import as_viewed, ink_on_nothing, on_white, size_like, with_sides
from ..model.config import Description
from .noise import latent_shape

_PAPER, _SHAPE = 0.9, -0.4  # in -1..1
_LEAST_INK, _LEAST_FAINT_INK = 16, 32  # of 255, for the strongest line and for the others
_WIDEST_GAP = 0.03  # in any outline that still counts as closed, as a share of the picture's side
_OWN_GAPS = (0.3, 0.6)  # the same for a figure that would otherwise stay empty, as shares of its own size
_SHORTEST_FAINT_LINE = 0.02  # as a share of the page's side
_MARGIN = 0.05  # the share of a side in which a line along the whole page is a border
_MOST_PAINTED, _MOST_INKED = 0.75, 0.25  # the shares of a page that mask strokes, and a line drawing, can cover
_EIGHT_NEIGHBOURS = np.ones((3, 3))


def _ink(drawing: Image.Image) -> np.ndarray:
    """How far each pixel is from the paper's colour, in the channel where it is farthest. Borders are painted out."""
    channels = [alpha] if (alpha := ink_on_nothing(drawing)) else on_white(drawing).split()
    papers = [np.searchsorted(np.cumsum(c.histogram()), c.width * c.height / 2) for c in channels]
    distances = [c.point([abs(v - int(paper)) for v in range(256)]) for c, paper in zip(channels, papers, strict=True)]
    ink = np.array(distances).max(axis=0)
    marked = ink >= _LEAST_INK
    for rows, share in ((ink, marked.mean(axis=1)), (ink.T, marked.mean(axis=0))):
        outer = np.abs(np.linspace(-0.5, 0.5, len(rows))) > 0.5 - _MARGIN
        border = outer & (share > 0.85)
        _, (nearest,) = ndimage.distance_transform_edt(border, return_indices=True)
        rows[border] = rows[nearest[border]]
    return ink


def _lines(ink: np.ndarray) -> np.ndarray:
    """The strongest lines, and fainter ones that are neither their halo, a shadow, grain nor the paper's ruling."""
    if ink.max() < _LEAST_INK:
        raise IVCoTError("The drawing has no lines. Draw dark on a light ground, or light on a dark one.")
    lines = ink > ink.max() // 2
    faint = ~lines & (ink - ndimage.minimum_filter(ink, 5) >= _LEAST_FAINT_INK)
    faint &= ink > ndimage.maximum_filter(ink, max(5, min(ink.shape) // 40)) // 2
    labels, _ = ndimage.label(faint, _EIGHT_NEIGHBOURS)
    strokes = [(box, labels[box] == label) for label, box in enumerate(ndimage.find_objects(labels), start=1)]
    spans = [max(np.divide(stroke.shape, ink.shape)) for _, stroke in strokes]
    ruling = max(
        (np.median(ink[box][s]) for (box, s), span in zip(strokes, spans, strict=True) if span > 0.8), default=0
    )
    for (box, stroke), span in zip(strokes, spans, strict=True):
        if span > _SHORTEST_FAINT_LINE and np.median(ink[box][stroke]) > 1.25 * ruling:
            lines[box] |= stroke
    return lines


def _mask_strokes(drawing: Image.Image) -> np.ndarray | None:
    """What a mask editor has painted, which it stores as transparency. A transparent ground or margin is not that."""
    if not drawing.has_transparency_data:
        return None
    strokes = 255 - np.asarray(drawing.convert("RGBA").getchannel("A"))
    painted = strokes >= _LEAST_INK
    masked_corners = painted[np.ix_([0, -1], [0, -1])].sum()
    return strokes if 0 < painted.mean() < _MOST_PAINTED and masked_corners < 2 else None


def _all_lines(drawing: Image.Image) -> np.ndarray:
    """Mask strokes add to a drawing under them, and replace a photograph, which they trace."""
    if (strokes := _mask_strokes(drawing)) is None:
        return _lines(_ink(drawing))
    under = _ink(drawing.convert("RGB"))
    is_drawing = 0 < (under >= _LEAST_FAINT_INK).mean() < _MOST_INKED
    return _lines(strokes) | _lines(under) if is_drawing else _lines(strokes)


def _enclosed(lines: np.ndarray, reach: int) -> np.ndarray:
    """The lines and all that they enclose, if gaps narrower than `reach`, an odd number, are closed."""
    thick = ndimage.maximum_filter(lines, reach)
    insides = ndimage.maximum_filter(ndimage.binary_fill_holes(thick) & ~thick, reach)
    return ndimage.binary_fill_holes(lines | insides)


def _completed(figure: np.ndarray, cut: list[tuple[bool, bool]]) -> np.ndarray:
    """An open outline, closed by the sides of the page that `cut` it, or else across its gap."""
    sides = [(0, 0) if all(pair) else (int(pair[0]), int(pair[1])) for pair in cut]  # a horizon encloses nothing
    walled = ndimage.binary_fill_holes(np.pad(figure, sides, constant_values=True))
    filled = walled[sides[0][0] :, sides[1][0] :][: figure.shape[0], : figure.shape[1]]
    for share in _OWN_GAPS:
        if filled.sum() > 1.5 * figure.sum():
            break
        radius = share / 2 * min(figure.shape)
        room = int(radius) + 2
        thick = ndimage.distance_transform_edt(~np.pad(figure, room)) <= radius
        if (core := ndimage.binary_fill_holes(thick) & ~thick).any():
            inside = (ndimage.distance_transform_edt(~core) <= radius + 1)[room:-room, room:-room]
            filled = ndimage.binary_fill_holes(figure | inside)
    return filled


def _filled(lines: np.ndarray) -> np.ndarray:
    reach = 2 * int(_WIDEST_GAP / 2 * max(lines.shape)) + 1
    filled = _enclosed(lines, reach)
    labels, _ = ndimage.label(filled, _EIGHT_NEIGHBOURS)
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        figure = labels[box] == label
        if min(figure.shape) > 4 and (figure & ~lines[box]).sum() < figure.sum() / 10:  # it encloses next to nothing
            cut = [(side.start == 0, side.stop == length) for side, length in zip(box, lines.shape, strict=True)]
            filled[box] |= _completed(figure, cut)
    return filled


def silhouettes(drawing: Image.Image, description: Description, width: int | None, height: int | None) -> Tensor:
    """[1, 3, height, width] in -1..1: the drawing with its outlines filled, in grey on light paper.

    Bare lines are lost in the noise long before filled shapes are.
    A side that is `None` follows the drawing's proportions.
    """
    drawing, multiple = as_viewed(drawing), description.size_multiple
    size = with_sides(drawing.size, width, height, multiple) or size_like(drawing.size, description.size, multiple)
    latent_shape(description, 1, *size)  # refuses an impossible size
    # Any ink in a pixel counts, so that thin lines outlast shrinking.
    lines = Image.fromarray(_all_lines(drawing).astype(np.float32)).resize(size, Image.Resampling.BOX)
    return torch.where(torch.from_numpy(_filled(np.asarray(lines) > 0)), _SHAPE, _PAPER).expand(1, 3, -1, -1)
