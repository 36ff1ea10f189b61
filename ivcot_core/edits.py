"""Changing the plan: recombining two prompts (section 3.5), perturbing Qs (section 3.4), and steering."""

from dataclasses import replace

import torch

from .errors import IVCoTError
from .limits import MAX_BATCH, PERTURBATIONS, Perturbation, check_choice, check_range
from .model.config import NEUTRAL, Steering
from .queries import Queries
from .sampling.noise import generator

_FULL_NOISE = 3  # standard deviations of Qs; noise of one leaves the plan legible to the denoiser


def swap(look: Queries, structure: Queries, amount: float = 1.0) -> Queries:
    """The Qm of `look`, with its Qs moved `amount` of the way to that of `structure`, at the model's swap steering.

    Either may be one prompt while the other is a batch.
    """
    check_range("amount", amount, 0, 1)
    look.origin.require_same(structure.origin)
    own = look.editable_plan("Swapping structure")
    if len({1, len(own), len(structure.qs)}) > 2:
        raise IVCoTError(f"Give one structure, or one for each of the {len(own)} prompts, not {len(structure.qs)}.")
    if amount == 0:
        return look
    qs, measured = own.lerp(structure.qs, amount), look.origin.swap_steering
    displaced = own if look.displaced is None else look.displaced
    steering = Steering(measured.weight**amount, measured.guidance)
    return Queries(qs, look.qm.expand(len(qs), -1, -1), look.origin, steering, displaced)


def morph(start: Queries, end: Queries, frames: int) -> Queries:
    """A batch whose plan goes in even steps from that of `start` to that of `end`, all with the Qm of `start`."""
    check_range("frames", frames, 2, MAX_BATCH)
    start.origin.require_same(end.origin)
    if len(start.qs) != 1 or len(end.qs) != 1:
        raise IVCoTError(f"A morph goes from one plan to one other, not from {len(start.qs)} to {len(end.qs)}.")
    amounts = torch.linspace(0, 1, frames).to(start.qs)[:, None, None]
    return swap(start, replace(end, qs=start.editable_plan("Morphing").lerp(end.qs, amounts)))


def steer(queries: Queries, weight: float | None = None, guidance: float | None = None) -> Queries:
    """Set the structure weight, the structure guidance or both. 1 and 0 are the paper's method."""
    now = queries.steering
    steering = Steering(now.weight if weight is None else weight, now.guidance if guidance is None else guidance)
    if steering != NEUTRAL:
        queries.editable_plan("Steering")
    return replace(queries, steering=steering)


def perturb(queries: Queries, mode: Perturbation = "random", strength: float = 1.0, seed: int = 0) -> Queries:
    """Damage Qs and leave Qm. Strength 0 changes nothing.

    random: move to Gaussian queries with the mean and standard deviation of Qs, the paper's experiment at strength 1.
    noise: add Gaussian noise, at strength 1 of three times that deviation.
    dropout: zero that share of the queries.
    zero: fade all of them towards zero.
    """
    check_choice("mode", mode, PERTURBATIONS)
    check_range("strength", strength, 0, 1)
    qs = queries.editable_plan("Perturbing Qs").float()
    spread, mean = torch.std_mean(qs, dim=(1, 2), keepdim=True)
    noise = torch.randn(qs.shape[1:], generator=generator(seed)).to(qs.device)
    if mode == "random":
        qs = qs.lerp(mean + spread * noise, strength)
    elif mode == "noise":
        qs = qs + strength * _FULL_NOISE * spread * noise
    elif mode == "dropout":
        dropped = torch.randperm(qs.shape[1], generator=generator(seed))[: round(strength * qs.shape[1])]
        qs = qs.index_fill(1, dropped.to(qs.device), 0)
    else:
        qs = qs * (1 - strength)
    return replace(queries, qs=qs.to(queries.qs.dtype))
