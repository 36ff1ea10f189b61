"""IV-CoT Sana Sampler."""

from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..ivcot_core import limits
from ..ivcot_core.errors import IVCoTError
from ..ivcot_core.model.config import Description
from ..ivcot_core.sampling.noise import latent_shape
from ..ivcot_core.sampling.options import PRESETS, Options
from .sockets import CATEGORY, Encoded, TraceSocket, branches, negative_input, query_inputs, seed_input

Latent = dict[str, Any]


def model_input() -> io.Input:
    return io.Model.Input("model", tooltip="From Load IV-CoT.")


def vae_input() -> io.Input:
    return io.Vae.Input("vae", tooltip="From Load IV-CoT.")


def size_inputs() -> list[io.Input]:
    tooltip = "In pixels. 0 is the size the model was trained at, where it draws best, or a start latent's."
    return [
        io.Int.Input(side, default=0, min=0, max=limits.MAX_SIDE, step=32, tooltip=tooltip)
        for side in ("width", "height")
    ]


def run_inputs() -> list[io.Input]:
    return [
        seed_input("Chooses the start noise. Python and the command line draw the same picture from it."),
        io.Int.Input(
            "steps",
            default=0,
            min=0,
            max=limits.MAX_STEPS,
            tooltip=f"0 is the usual number: {limits.DEFAULT_STEPS}, or fewer with the fast preset. "
            "From 8 to 30 is useful: fewer is faster, and more gives cleaner detail.",
        ),
        io.Float.Input(
            "cfg",
            default=limits.DEFAULT_CFG,
            min=0.0,
            max=limits.MAX_CFG,
            step=0.1,
            tooltip="Guidance. From 2 to 7 is useful: higher follows the prompt more strictly, then burns the colours. "
            "1 is off.",
        ),
    ]


class SanaSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTSanaSampler",
            display_name="IV-CoT Sana Sampler",
            category=CATEGORY,
            description="Draws Qs and Qm with OpenUni's own solver and schedule (DPM-Solver++).",
            search_aliases=["ksampler", "sampler", "text to image", "openuni"],
            inputs=[
                model_input(),
                *query_inputs(),
                *size_inputs(),
                io.Int.Input(
                    "batch", default=1, min=1, max=limits.MAX_BATCH, tooltip="How many pictures to draw of each plan."
                ),
                *run_inputs(),
                io.Float.Input(
                    "denoise",
                    default=1.0,
                    min=0.0,
                    max=1.0,
                    step=0.01,
                    tooltip="How much of the start latent to redraw: 1 is all of it, 0 none. "
                    "Up to about 0.3 keeps the layout, and from about 0.7 little of it is left.",
                ),
                negative_input(),
                io.Latent.Input("latent", optional=True, tooltip="A picture to start from, through VAE Encode."),
                io.Mask.Input("mask", optional=True, tooltip="Redraws the start latent only where the mask is white."),
                io.Combo.Input(
                    "preset",
                    options=list(PRESETS),
                    default="standard",
                    optional=True,
                    tooltip="standard is OpenUni's sampling. fast takes about half the time, for a similar picture: "
                    f"{PRESETS['fast'].steps} steps, of which only the first are guided.",
                ),
            ],
            outputs=[
                io.Latent.Output("latent", tooltip="For VAE Decode."),
                TraceSocket.Output("trace", tooltip="For Attention Maps. It costs nothing while unconnected."),
            ],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        qs: Encoded,
        qm: Encoded,
        width: int,
        height: int,
        batch: int,
        seed: int,
        steps: int,
        cfg: float,
        denoise: float,
        negative: str = "",
        latent: Latent | None = None,
        mask: Tensor | None = None,
        preset: str = "standard",
    ) -> io.NodeOutput:
        from .native.sampler import sample

        if latent is not None:
            latent = _repeated(_start_latent(latent, qm.encoder.description, width, height), batch)
        elif denoise < 1 or mask is not None:
            raise IVCoTError("A mask, or denoise below 1, needs a start latent. Connect one, or set denoise to 1.")
        else:
            shape = latent_shape(qm.encoder.description, batch, width or None, height or None)
            latent = {"samples": torch.zeros(shape)}
        options = Options(preset=preset, steps=steps or None, cfg=cfg, denoise=denoise) if denoise else None
        start, places = latent["samples"], latent.get("batch_index")
        mask = latent.get("noise_mask") if mask is None else mask
        drawn, trace = sample(model, *branches(qs, qm, negative), start, seed, options, mask, places)
        for_each_plan = {} if places is None else {"batch_index": places * (len(drawn) // len(start))}
        return io.NodeOutput(latent | for_each_plan | {"samples": drawn}, trace)


def _start_latent(latent: Latent, description: Description, width: int, height: int) -> Latent:
    """An empty one made for another model gives only its size."""
    from .native.latents import picture_size

    samples = latent["samples"]
    own_width, own_height = picture_size(description, samples, latent.get("downscale_ratio_spacial"))
    if (width or own_width, height or own_height) != (own_width, own_height):
        raise IVCoTError(
            f"The start latent is {own_width} x {own_height} pixels, which width and height contradict. Set them to 0."
        )
    shape = latent_shape(description, len(samples), own_width, own_height)
    kept = {key: value for key, value in latent.items() if not key.startswith("downscale_ratio")}
    return kept if samples.any() else kept | {"samples": torch.zeros(shape)}


def _repeated(latent: Latent, times: int) -> Latent:
    """Each copy has its original's mask, and noise of its own."""
    samples = latent["samples"]
    limits.check_range("batch times start latents", times * len(samples), 1, limits.MAX_BATCH)
    copies = latent | {"samples": samples.repeat(times, 1, 1, 1)}
    if (masks := latent.get("noise_mask")) is not None:  # samplers go round the masks, so one for each original will do
        copies["noise_mask"] = masks[torch.arange(len(samples)) % len(masks)]
    if places := latent.get("batch_index"):
        span = max(places) - min(places) + 1
        copies["batch_index"] = [place + copy * span for copy in range(times) for place in places]
    return copies
