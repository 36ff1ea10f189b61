"""Changing the plan: recombining two prompts (section 3.5) and perturbing Qs (section 3.4)."""

from dataclasses import replace
from typing import Literal, get_args

import torch
from torch import Tensor

from .errors import IVCoTError
from .limits import check_range
from .noise import generator
from .queries import Queries

Perturbation = Literal["random", "noise", "dropout", "zero"]
PERTURBATIONS: tuple[Perturbation, ...] = get_args(Perturbation)


def _editable_plan(queries: Queries, action: str) -> Tensor:
    plan = queries.plan(action)
    if queries.origin.kind != "stage2":
        raise IVCoTError(
            f"{action} needs a stage 2 checkpoint. This one has had stage 1 only, so its Qs draws sketches and has no "
            "say in pictures. Continue with `python -m train.stage2` (docs/training.md)."
        )
    return plan


def swap(look: Queries, structure: Queries, amount: float = 1.0) -> Queries:
    """The Qm of `look`, with its Qs moved `amount` of the way to that of `structure`. One structure serves a batch."""
    check_range("amount", amount, 0, 1)
    look.origin.require_same(structure.origin)
    if len(structure.qs) not in (1, len(look.qs)):
        raise IVCoTError(f"Give one structure, or one for each of the {len(look.qs)} prompts, not {len(structure.qs)}.")
    return replace(look, qs=_editable_plan(look, "Swapping structure").lerp(structure.qs, amount))


def perturb(queries: Queries, mode: Perturbation = "random", strength: float = 1.0, seed: int = 0) -> Queries:
    """Damage Qs and leave Qm. Strength 0 changes nothing.

    random: move to Gaussian queries with the mean and spread of Qs, the paper's experiment at strength 1.
    noise: add Gaussian noise of `strength` times that spread.
    dropout: zero that share of the queries.
    zero: fade all of them towards zero.
    """
    check_range("strength", strength, 0, 1)
    qs = _editable_plan(queries, "Perturbing Qs").float()
    spread, mean = torch.std_mean(qs, dim=(1, 2), keepdim=True)
    noise = torch.randn(qs.shape[1:], generator=generator(seed)).to(qs.device)
    if mode == "random":
        qs = qs.lerp(mean + spread * noise, strength)
    elif mode == "noise":
        qs = qs + strength * spread * noise
    elif mode == "dropout":
        dropped = torch.randperm(qs.shape[1], generator=generator(seed))[: round(strength * qs.shape[1])]
        qs = qs.index_fill(1, dropped.to(qs.device), 0)
    elif mode == "zero":
        qs = qs * (1 - strength)
    else:
        raise IVCoTError(f"mode must be one of {', '.join(PERTURBATIONS)}, not {mode!r}.")
    return replace(queries, qs=qs.to(queries.qs.dtype))
