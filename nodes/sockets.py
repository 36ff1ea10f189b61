"""The pack's socket types and what travels on them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from comfy_api.latest import io

from ..ivcot_core.errors import IVCoTError
from ..ivcot_core.limits import MAX_SEED
from ..ivcot_core.queries import Queries
from ..ivcot_core.sampling.guidance import Condition, picture_conditions

if TYPE_CHECKING:
    from ..ivcot_core.model.encoder import Encoder

CATEGORY = "IV-CoT"

EncoderSocket = io.Custom("IVCOT_ENCODER")
QsSocket = io.Custom("IVCOT_QS")
QmSocket = io.Custom("IVCOT_QM")
TraceSocket = io.Custom("IVCOT_TRACE")


@dataclass(frozen=True)
class Encoded:
    """The value on a Qs or a Qm socket. The socket's type says which group of `queries` it stands for."""

    queries: Queries
    encoder: "Encoder"

    def carrying(self, queries: Queries) -> "Encoded":
        return replace(self, queries=queries)


def joined(qs: Encoded, qm: Encoded) -> Queries:
    """Steering and the displaced plan travel with Qs. One of either serves a batch of the other."""
    plan, look = qs.queries, qm.queries
    look.origin.require_same(plan.origin)
    batch = max(len(plan.qs), len(look.qm))
    if {len(plan.qs), len(look.qm)} - {1, batch}:
        raise IVCoTError(f"{len(plan.qs)} plans cannot be paired with {len(look.qm)} looks.")
    return replace(plan, qs=plan.qs.expand(batch, -1, -1), qm=look.qm.expand(batch, -1, -1))


def branches(qs: Encoded, qm: Encoded, negative: str) -> tuple[Queries, Condition, Condition]:
    """The joined queries, and both branches of guidance. An empty box selects the unconditional text."""
    queries = joined(qs, qm)
    return queries, *picture_conditions(queries, qm.encoder.negative(negative.strip() or None))


def query_inputs(suffix: str = "", whose: str = "") -> list[io.Input]:
    return [
        QsSocket.Input(
            f"qs{suffix}", tooltip=f"Structural queries{whose}: the plan of counts, positions and outlines."
        ),
        QmSocket.Input(f"qm{suffix}", tooltip=f"Semantic queries{whose}: colours, materials and detail."),
    ]


def seed_input(tooltip: str) -> io.Input:
    return io.Int.Input("seed", default=0, min=0, max=MAX_SEED, control_after_generate=True, tooltip=tooltip)


def negative_input() -> io.Input:
    return io.String.Input(
        "negative",
        multiline=True,
        optional=True,
        default="",
        placeholder="negative prompt (optional)",
        tooltip="What the picture should move away from. Leave it empty for the guidance the model was trained with.",
    )
