"""The conditioning that a prompt becomes, and which model it belongs to."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .description import Kind
from .errors import IVCoTError


@dataclass(frozen=True)
class Origin:
    """The model that made some queries. Those of another can have the same shape and mean nothing to it."""

    fingerprint: str
    kind: Kind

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

    def context(self) -> Tensor:
        """Equation 4: what the denoiser attends to. Before stage 2 it cannot take both groups, and gets Qm alone."""
        return torch.cat([self.qs, self.qm], dim=1) if self.origin.kind == "stage2" else self.qm

    def plan(self, action: str = "Drawing a sketch") -> Tensor:
        """Qs, for an `action` that makes no sense without it."""
        if not self.qs.shape[1]:
            raise IVCoTError(
                f"{action} needs structural queries (Qs), and this model has none; no OpenUni model does. Train them "
                "with `python -m train.stage1`, then `python -m train.stage2` (docs/training.md). Meanwhile the "
                "text_to_image workflow works with this model, and the swap and perturb workflows with `demo`."
            )
        return self.qs
