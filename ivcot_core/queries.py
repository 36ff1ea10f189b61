"""The conditioning that a prompt becomes, and which model it belongs to."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from .errors import IVCoTError
from .model.config import NEUTRAL, Kind, Steering


@dataclass(frozen=True)
class Origin:
    """The model that made some queries. Those of another can have the same shape and mean nothing to it."""

    fingerprint: str
    kind: Kind
    swap_steering: Steering = field(default=NEUTRAL, compare=False)

    def require_same(self, other: "Origin") -> None:
        if self != other:
            raise IVCoTError(
                f"These queries come from another model ({other.kind} {other.fingerprint[:8]}, not {self.kind} "
                f"{self.fingerprint[:8]}). Encode every prompt with the model that will draw it."
            )


@dataclass(frozen=True, eq=False)
class Queries:
    """Structural and semantic queries, each [batch, queries, channels]. OpenUni's Qs has no queries."""

    qs: Tensor
    qm: Tensor
    origin: Origin
    steering: Steering = NEUTRAL
    displaced: Tensor | None = None  # the Qs that Qm was encoded with, once another has taken its place

    def to(self, device: torch.device, dtype: torch.dtype) -> "Queries":
        displaced = None if self.displaced is None else self.displaced.to(device, dtype)
        return replace(self, qs=self.qs.to(device, dtype), qm=self.qm.to(device, dtype), displaced=displaced)

    def context(self) -> Tensor:
        """Equation 4: what the denoiser attends to. Before stage 2 it cannot take both groups, and gets Qm alone."""
        return torch.cat([self.qs, self.qm], dim=1) if self.origin.kind == "stage2" else self.qm

    def plan(self, action: str = "Drawing a sketch") -> Tensor:
        """Qs, for an `action` that makes no sense without it."""
        if not self.qs.shape[1]:
            raise IVCoTError(
                f"{action} needs structural queries (Qs), and this model has none; no OpenUni model does. The "
                "text_to_image workflow works without them, and so does layout_then_look, which mixes two prompts. "
                "Teach the model with the teach workflow's Teach Plans node, or with `python -m train.teach`."
            )
        return self.qs

    def editable_plan(self, action: str) -> Tensor:
        """Qs, for an `action` that needs it to have a say in pictures."""
        plan = self.plan(action)
        if self.origin.kind != "stage2":
            raise IVCoTError(
                f"{action} needs a stage 2 checkpoint. This one has had stage 1 only, so its Qs draws sketches and has "
                "no say in pictures. Continue with `python -m train.stage2` (docs/training.md), or give its base to "
                "the teach workflow's Teach Plans node."
            )
        return plan
