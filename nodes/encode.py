"""From a prompt to queries, and from queries to stock CONDITIONING."""

from typing import TYPE_CHECKING

import torch
from comfy_api.latest import io

from ..ivcot_core.sampling.noise import latent_shape
from .conditioning import as_conditioning
from .sockets import (
    CATEGORY,
    Encoded,
    EncoderSocket,
    QmSocket,
    QsSocket,
    branches,
    negative_input,
    query_inputs,
)

if TYPE_CHECKING:
    from ..ivcot_core.model.encoder import Encoder


class EncodeCascade(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTEncodeCascade",
            display_name="Encode Cascade",
            category=CATEGORY,
            description="Reads a prompt in one pass: first the plan (Qs), then the appearance (Qm) built on it.",
            search_aliases=["prompt", "text encode", "clip text encode", "text encoder", "openuni"],
            inputs=[
                EncoderSocket.Input("encoder", tooltip="From Load IV-CoT."),
                io.String.Input(
                    "prompt",
                    multiline=True,
                    default="three red circles",
                    tooltip="What to draw, in plain words; brackets and weights have no special meaning. "
                    "An empty box gives the model's unconditional queries.",
                ),
            ],
            outputs=[
                QsSocket.Output(
                    "qs", tooltip="Structural queries: the plan. Empty for OpenUni models, but connect it."
                ),
                QmSocket.Output("qm", tooltip="Semantic queries: the appearance."),
            ],
        )

    @classmethod
    def execute(cls, encoder: "Encoder", prompt: str) -> io.NodeOutput:
        encoded = Encoded(encoder.encode(prompt.strip() or None), encoder)
        return io.NodeOutput(encoded, encoded)


class QueriesToConditioning(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTConditioning",
            display_name="Queries to Conditioning",
            category=CATEGORY,
            description="Turns Qs and Qm into CONDITIONING for the stock KSampler and its relatives.",
            search_aliases=["ksampler", "conditioning", "negative prompt", "text encode"],
            inputs=[*query_inputs(), negative_input()],
            outputs=[
                io.Conditioning.Output("positive", tooltip="Qs and Qm, with their steering."),
                io.Conditioning.Output("negative", tooltip="The negative prompt's queries, or the unconditional ones."),
                io.Latent.Output(
                    "latent", tooltip="Empty, of the model's own size, one for each plan. Others work too."
                ),
            ],
        )

    @classmethod
    def execute(cls, qs: Encoded, qm: Encoded, negative: str = "") -> io.NodeOutput:
        queries, *conditions = branches(qs, qm, negative)
        empty: dict[str, object] = {
            "samples": torch.zeros(latent_shape(qm.encoder.description, len(queries.qs), None, None))
        }
        if len(queries.qs) > 1:
            empty["batch_index"] = [0] * len(queries.qs)  # the frames of a morph share their noise
        return io.NodeOutput(*(as_conditioning(condition, queries.origin) for condition in conditions), empty)
