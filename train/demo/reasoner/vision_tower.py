"""The miniature reasoner's vision tower, taught to see the figures before its language model learns to speak.

This stands in for SigLIP's pretraining.
"""

from dataclasses import replace
from random import Random

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from ivcot_core.images import to_pixels
from ivcot_core.reasoning.models.lavida import Lavida

from ..fitting import compiled, facts_loss, fit, mixed_precision
from ..shapes.judge import UNKNOWN
from ..shapes.scenes import COLOURS, COUNTS, KINDS, SHAPES, SIZE
from ..shapes.sights import DOUBTS, SIDES, Sight

PATCH = 8
_BATCH = 48
_TOKENS = (SIZE // PATCH // 2) ** 2  # after pooling
_MANY = max(COUNTS) + 1
_COLOURS, _SHAPES = (None, *COLOURS, UNKNOWN), (None, *SHAPES, UNKNOWN)
_PATCH_SIZES = [len(_COLOURS), len(_SHAPES), 2]
_KIND_SIZES = [_MANY + 1, len(_COLOURS), len(_SHAPES), len(KINDS) + 1, len(SIDES)]
_PAGE_SIZES = [len(DOUBTS) + 1, _MANY + 1]
_CENTRES = torch.cartesian_prod(*[torch.arange(PATCH / 2, SIZE, PATCH)] * 2).flip(1)
_FAR_AWAY = (1e3, 1e3, 1.0, 0, 0)


def _flipped(sight: Sight, rng: Random) -> Sight:
    picture, figures = sight.picture, sight.figures
    for chance, method, move in (
        (0.5, Image.Transpose.FLIP_LEFT_RIGHT, lambda f: replace(f, x=SIZE - f.x)),
        (0.2, Image.Transpose.FLIP_TOP_BOTTOM, lambda f: replace(f, y=SIZE - f.y)),
        (0.3, Image.Transpose.TRANSPOSE, lambda f: replace(f, x=f.y, y=f.x)),
    ):
        if rng.random() < chance:
            picture, figures = picture.transpose(method), list(map(move, figures))
    return Sight(picture, figures, sight.cluttered)


def _kind_facts(sight: Sight) -> list[list[int]]:
    """[kinds, facts]: how many there are, their colour and shape, their turn in a description, and their side."""
    rows = [[0] * len(_KIND_SIZES) for _ in KINDS]
    for turn, kind in enumerate((kind for kind in sight.groups if kind in KINDS), start=1):
        count, side = min(sight.groups[kind], _MANY), SIDES.index(sight.sides(kind.colour, kind.shape))
        rows[KINDS.index(kind)] = [count, _COLOURS.index(kind.colour), _SHAPES.index(kind.shape), turn, side]
    return rows


def _patch_facts(sights: list[Sight]) -> tuple[Tensor, Tensor]:
    """Of the figure that each patch touches, as [sights, patches, 3] twice.

    First its colour, its shape and whether its centre is in the patch; then the way to that centre, and its size.
    """
    most = max(len(sight.figures) for sight in sights) + 1
    rows = [
        [(f.x, f.y, f.radius, _COLOURS.index(f.kind.colour), _SHAPES.index(f.kind.shape)) for f in sight.figures]
        for sight in sights
    ]
    figures = torch.tensor([row + [_FAR_AWAY] * (most - len(row)) for row in rows])
    gaps = (_CENTRES[:, None] - figures[:, None, :, :2]).norm(dim=-1) - figures[:, None, :, 2]
    gap, nearest = gaps.min(dim=2)
    found = figures.take_along_dim(nearest[..., None], dim=1)
    way = (found[..., :2] - _CENTRES) / PATCH
    central = ((way >= -0.5) & (way < 0.5)).all(dim=-1, keepdim=True)
    classes = torch.cat([found[..., 3:], central], dim=-1) * (gap < PATCH / 4)[..., None]
    return classes, torch.cat([way, 2 * (found[..., 2:3] / PATCH).log()], dim=-1)


def train_tower(network: Lavida, sights: list[Sight], steps: int, rng: Random) -> None:
    """Below the last layers, each patch reports on the figure that it touches.

    At the end, each of the first pooled tokens reports on one kind of figure, and all of them on the whole page.
    """
    tower, width = network.tower, len(network.image_newline)
    patch_head = nn.Linear(tower.embeddings.embed_dim, sum(_PATCH_SIZES) + 3)
    kind_head, page_head = nn.Linear(width, sum(_KIND_SIZES)), nn.Linear(width, sum(_PAGE_SIZES))
    parts = nn.ModuleList([tower.embeddings, tower.encoder, network.projector, patch_head, kind_head, page_head])
    torch.manual_seed(0)  # so that the tower does not depend on the size of the language model's vocabulary
    parts.apply(lambda part: getattr(part, "reset_parameters", lambda: None)())
    nn.init.normal_(tower.embeddings.position_embedding.weight, std=0.2)

    def forward(pixels: Tensor) -> tuple[Tensor, Tensor]:
        states = [tower.embeddings(pixels)]
        for layer in tower.encoder.layers:
            states.append(layer(states[-1], None))
        return patch_head(states[-3]).float(), states[-1]

    guess = compiled(forward, steps)

    def loss() -> Tensor:
        batch = [_flipped(sight, rng) for sight in rng.choices(sights, k=_BATCH)]
        with mixed_precision():
            patches, states = guess(to_pixels([sight.picture for sight in batch]))
        tokens = network.pool(states).flatten(1, 2)
        classes, places = _patch_facts(batch)
        touched = classes[..., 0] > 0
        kinds = torch.tensor([_kind_facts(sight) for sight in batch])
        pages = torch.tensor([[(None, *DOUBTS).index(s.doubt), min(len(s.figures), _MANY)] for s in batch])
        return (
            3 * facts_loss(patches[..., :-3].flatten(0, 1), classes.flatten(0, 1), _PATCH_SIZES)
            + smooth_l1_loss(patches[touched][:, -3:], places[touched], beta=0.2)
            + 8 * facts_loss(kind_head(tokens[:, : len(KINDS)]).flatten(0, 1), kinds.flatten(0, 1), _KIND_SIZES)
            + 1.5 * facts_loss(page_head(tokens).flatten(0, 1), pages.repeat_interleave(_TOKENS, dim=0), _PAGE_SIZES)
        )

    fit("tower", parts.parameters(), loss, steps, 3e-3)
