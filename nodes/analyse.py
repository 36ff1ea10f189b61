"""Nodes that show the plan."""

from typing import TYPE_CHECKING, Any

import torch
from comfy_api.latest import io

from ..ivcot_core.sampling.guidance import sketch_conditions
from ..ivcot_core.sampling.noise import latent_shape
from ..ivcot_core.sampling.options import Options
from .images import as_pictures, as_tensor
from .sample import model_input, run_inputs, size_inputs, vae_input
from .sockets import CATEGORY, Encoded, QsSocket, TraceSocket

if TYPE_CHECKING:
    from .native.sampler import Trace


class DecodePlan(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTDecodePlan",
            display_name="Decode Plan",
            category=CATEGORY,
            description="Draws Qs alone, as a sketch. Needs a stage 1 or stage 2 IV-CoT checkpoint.",
            search_aliases=["sketch", "show plan", "outlines"],
            inputs=[
                model_input(),
                vae_input(),
                QsSocket.Input("qs", tooltip="The plan."),
                *size_inputs(),
                *run_inputs(),
            ],
            outputs=[io.Image.Output("sketch", tooltip="The plan's outlines, white on black.")],
        )

    @classmethod
    def execute(
        cls, model: Any, vae: Any, qs: Encoded, width: int, height: int, seed: int, steps: int, cfg: float
    ) -> io.NodeOutput:
        from .native.sampler import sample

        conditions = sketch_conditions(qs.queries, qs.encoder.negative(None))
        start = torch.zeros(latent_shape(qs.encoder.description, 1, width or None, height or None))
        latents, _ = sample(model, qs.queries, *conditions, start, seed, Options(steps=steps or None, cfg=cfg))
        return io.NodeOutput(vae.decode(latents))


class AttentionMaps(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTAttentionMaps",
            display_name="Attention Maps",
            category=CATEGORY,
            description="Shows where cross-attention went to the plan (Qs) and where to the look (Qm). "
            "Needs a stage 2 IV-CoT checkpoint.",
            search_aliases=["heatmap", "cross attention"],
            inputs=[TraceSocket.Input("trace", tooltip="From IV-CoT Sana Sampler."), vae_input()],
            outputs=[
                io.Image.Output(
                    "overlay", tooltip="The picture and both shares, over the middle steps, with a legend."
                ),
                io.Mask.Output(
                    "qs_share", tooltip="The share on Qs, from 0 to 1, at the picture's size. Invert it for Qm."
                ),
                io.Image.Output("grid", tooltip="The same at four steps (across) and for groups of layers (down)."),
            ],
        )

    @classmethod
    def execute(cls, trace: "Trace", vae: Any) -> io.NodeOutput:
        from ..ivcot_core.analysis.figures import attention_views

        unscale = trace.model.model.process_latent_out
        views = []
        for maps in trace.attention():
            views += attention_views(maps, lambda latents: as_pictures(vae.decode(unscale(latents))))
        shares = torch.stack([view.share for view in views])[:, None]
        mask = torch.nn.functional.interpolate(shares, views[0].picture.size[::-1], mode="bilinear")[:, 0]
        return io.NodeOutput(
            as_tensor([view.overlay for view in views]), mask, as_tensor([view.grid for view in views])
        )
