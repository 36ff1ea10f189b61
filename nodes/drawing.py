"""Layout from Drawing."""

import logging
import shutil
from itertools import cycle
from pathlib import Path
from typing import Any

import folder_paths
import torch
from comfy_api.latest import io
from PIL import Image, ImageChops
from torch import Tensor

from ..ivcot_core.errors import IVCoTError
from ..ivcot_core.sampling.noise import layout_denoise
from .images import as_pictures
from .page import shown
from .sample import model_input, size_inputs, vae_input
from .sockets import CATEGORY

_SAMPLE_PAGES = Path(__file__).parent.parent / "workflows" / "input"


def offer_sample_pages() -> None:
    """Load Image lists only the input folder, and the from_drawing template starts from one of these."""
    for page in _SAMPLE_PAGES.glob("*.png"):
        if not (target := Path(folder_paths.get_input_directory(), page.name)).exists():
            try:
                shutil.copyfile(page, target)
            except OSError as error:
                logging.warning("IV-CoT could not put its sample drawing in the input folder: %s", error)


def _pages(drawing: Tensor, mask: Tensor | None) -> list[Image.Image]:
    """The pictures with the transparency that Load Image took from them. One of either serves a batch of the other."""
    pages = as_pictures(drawing)
    if mask is None:
        if any(page.getcolors(maxcolors=1) for page in pages):
            raise IVCoTError(
                "The drawing has no lines. The mask editor's pen and lines on transparency are in Load Image's mask. "
                "Connect that to this node's mask."
            )
        return pages
    opacities = as_pictures(1 - mask.reshape(-1, *mask.shape[-2:], 1))
    count = max(len(pages), len(opacities))
    if {len(pages), len(opacities)} - {1, count}:
        raise IVCoTError(f"There are {len(opacities)} masks for {len(pages)} drawings. Give one, or one for each.")
    joined = [pages[index % len(pages)].convert("RGBA") for index in range(count)]
    for page, opacity in zip(joined, cycle(opacities), strict=False):
        page.putalpha(ImageChops.darker(page.getchannel("A"), opacity.convert("L").resize(page.size)))
    return joined


class LayoutFromDrawing(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTLayoutFromDrawing",
            display_name="Layout from Drawing",
            category=CATEGORY,
            description="Turns a line drawing into a start latent, so that objects come out where they are drawn. "
            "It works with every model, OpenUni's too.",
            search_aliases=["sketch", "scribble", "controlnet", "composition"],
            inputs=[
                model_input(),
                vae_input(),
                io.Image.Input(
                    "drawing",
                    tooltip="Outlines in any colours. Trace a photograph with the mask editor, or put it through an "
                    "edge preprocessor. At size 0 the picture takes the drawing's proportions.",
                ),
                *size_inputs(),
                io.Mask.Input(
                    "mask",
                    optional=True,
                    tooltip="From the same Load Image. It holds the mask editor's strokes, and any transparency.",
                ),
            ],
            outputs=[
                io.Latent.Output("latent", tooltip="For the sampler's latent input."),
                io.Float.Output(
                    "denoise",
                    tooltip="For the sampler's denoise. Set your own lower to follow the drawing more closely, or "
                    "higher for richer pictures. demo follows it from 0.1 to 0.3.",
                ),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    def execute(
        cls, model: Any, vae: Any, drawing: Tensor, width: int, height: int, mask: Tensor | None = None
    ) -> io.NodeOutput:
        from ..ivcot_core.sampling.drawing import silhouettes
        from .native.model import description_of

        pages = _pages(drawing, mask)
        pixels = torch.cat([silhouettes(page, description_of(model), width or None, height or None) for page in pages])
        layouts = pixels.movedim(1, -1) / 2 + 0.5
        latents = vae.encode(layouts)
        denoise = layout_denoise(latents.shape)
        summary = f"Objects go where it is grey. {pixels.shape[3]} x {pixels.shape[2]} px, denoise {denoise:.2f}."
        return io.NodeOutput({"samples": latents}, denoise, ui=shown(summary, layouts))
