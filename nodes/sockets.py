"""The pack's socket types and what travels on them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from comfy_api.latest import io

from ..ivcot_core.queries import Queries

if TYPE_CHECKING:
    from ..ivcot_core.encoder import Encoder

CATEGORY = "IV-CoT"
ORIGIN_KEY = "ivcot_origin"

EncoderSocket = io.Custom("IVCOT_ENCODER")
QsSocket = io.Custom("IVCOT_QS")
QmSocket = io.Custom("IVCOT_QM")

Conditioning = list[list[Any]]


@dataclass(frozen=True)
class Encoded:
    """The value on a Qs or a Qm socket. The socket's type says which group of `queries` it stands for."""

    queries: Queries
    encoder: "Encoder"

    def carrying(self, queries: Queries) -> "Encoded":
        return replace(self, queries=queries)


def joined(qs: Encoded, qm: Encoded) -> Queries:
    qm.queries.origin.require_same(qs.queries.origin)
    return replace(qm.queries, qs=qs.queries.qs)


def conditionings(qs: Encoded, qm: Encoded, negative: str) -> tuple[Conditioning, Conditioning]:
    """Positive and negative CONDITIONING. An empty box selects the unconditional text."""
    positive, away = joined(qs, qm), qm.encoder.negative(negative.strip() or None)
    return [[positive.context(), {ORIGIN_KEY: positive.origin}]], [[away.context(), {ORIGIN_KEY: away.origin}]]


def query_inputs(suffix: str = "", whose: str = "") -> list[io.Input]:
    return [
        QsSocket.Input(
            f"qs{suffix}", tooltip=f"Structural queries{whose}: the plan of counts, positions and outlines."
        ),
        QmSocket.Input(f"qm{suffix}", tooltip=f"Semantic queries{whose}: colours, materials and detail."),
    ]


def negative_input() -> io.Input:
    return io.String.Input(
        "negative",
        multiline=True,
        optional=True,
        default="",
        placeholder="negative prompt (optional)",
        tooltip="What the picture should move away from. Leave it empty for the guidance the model was trained with.",
    )
