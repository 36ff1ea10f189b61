"""LaViDa: SigLIP's features of several views, projected into the prompt."""

import math
from typing import Annotated

import torch
from einops import rearrange
from PIL import Image
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor, nn
from transformers import SiglipVisionConfig
from transformers.models.siglip.modeling_siglip import SiglipEncoder, SiglipVisionEmbeddings

from ...images import to_pixels
from ...limits import MAX_SIDE
from ...model.config import Config
from .chat import Chat
from .llada import require_options
from .margins import crop_margins
from .network import ChatDefaults, Network
from .views import Size, best_canvas, whole_and_tiles, without_padding

_DEFAULTS = ChatDefaults(
    system="You are a helpful language and vision assistant. You are able to understand the visual content that the "
    "user provides, and assist the user with a variety of tasks using natural language.",
    think="{question}\n\nPlease reason step by step, and answer the question in the format of Answer: <answer>.",
    choose="{question}\n\nPlease reason step by step, and answer the question with option letter from given choices in "
    "the format of Answer: <option letter>.",
    schedule="shift",
    prefix_cache=True,
)
_POOLING = 2  # of every picture; the config's mm_spatial_pool_stride is for videos
_CROP_MARGINS = "crop_margins"  # the miniature's one view of a drawing, in the place of "anyres"
_Length = Annotated[int, Field(gt=0, le=MAX_SIDE)]
_SUPPORTED = {
    "image_aspect_ratio": ("anyres", _CROP_MARGINS),
    "mm_patch_merge_type": ("spatial_unpad",),
    "mm_projector_type": ("mlp2x_gelu",),
    "mm_spatial_pool_mode": ("bilinear",),
    "mm_use_im_start_end": (False, None),
}


class VisionOptions(BaseModel):
    image_aspect_ratio: str = "anyres"
    image_grid_pinpoints: Annotated[list[tuple[_Length, _Length]], Field(min_length=1)]
    tower_heads: PositiveInt = 16  # which no published file states

    @classmethod
    def of(cls, config: Config) -> "VisionOptions":
        require_options(config, _SUPPORTED)
        return cls.model_validate(config)


class Tower(nn.Module):
    def __init__(self, side: int, patch: int, width: int, hidden: int, layers: int, heads: int) -> None:
        super().__init__()
        config = SiglipVisionConfig(
            image_size=side,
            patch_size=patch,
            hidden_size=width,
            intermediate_size=hidden,
            num_hidden_layers=layers,
            num_attention_heads=heads,
            attn_implementation="sdpa",
        )
        self.embeddings = SiglipVisionEmbeddings(config)
        self.encoder = SiglipEncoder(config)
        self.post_layernorm = nn.LayerNorm(width)  # stored, and never applied

    def forward(self, pixels: Tensor) -> Tensor:
        """[views, 3, side, side] to [views, patches, width]."""
        return self.encoder(self.embeddings(pixels)).last_hidden_state


class Lavida(Network):
    masked_words = 1

    def __init__(self, config: Config, chat: Chat, patch: int, width: int, hidden: int, layers: int) -> None:
        """The sizes are the tower's, which `config` lacks."""
        super().__init__(config, chat, _DEFAULTS)
        options = VisionOptions.of(config)
        self.columns = chat.size
        self.canvases, self.crops_margins = options.image_grid_pinpoints, options.image_aspect_ratio == _CROP_MARGINS
        self.side = math.gcd(*(length for canvas in self.canvases for length in canvas))
        self.tower = Tower(self.side, patch, width, hidden, layers, options.tower_heads)
        out = config["d_model"]
        self.projector = nn.Sequential(nn.Linear(width, out), nn.GELU(), nn.Linear(out, out))
        self.image_newline = nn.Parameter(torch.zeros(out))

    def look(self, picture: Image.Image, whole: bool = False) -> Tensor:
        if self.crops_margins:
            (view,) = self._features([crop_margins(picture, self.side)])
            return torch.cat([view.flatten(0, 1), self.image_newline[None]])
        canvas = best_canvas(picture.size, self.canvases)
        return self.arrange(self._features(whole_and_tiles(picture, canvas, self.side)), canvas, picture.size)

    def _features(self, views: list[Image.Image]) -> Tensor:
        return self.pool(self.tower(to_pixels(views).to(self.backbone.device)))

    def pool(self, patches: Tensor) -> Tensor:
        """The tower's output, projected and shrunk to [views, rows, columns, width]."""
        side = math.isqrt(patches.shape[1])
        grids = rearrange(self.projector(patches), "views (h w) c -> views c h w", h=side)
        return nn.functional.interpolate(grids, math.ceil(side / _POOLING), mode="bilinear").movedim(1, -1)

    def arrange(self, views: Tensor, canvas: Size, picture: Size) -> Tensor:
        """The first view, then the tiles stitched into one grid, each of whose rows ends in a newline."""
        stitched = rearrange(views[1:], "(down across) h w c -> (down h) (across w) c", across=canvas[0] // self.side)
        grid = without_padding(stitched, picture)
        lines = torch.cat([grid, self.image_newline.expand(len(grid), 1, -1)], dim=1)
        return torch.cat([views[0].flatten(0, 1), lines.flatten(0, 1)])

    def frame(self, question: str, system: str) -> tuple[list[int], list[int]]:
        chat, gap = self.chat, self.chat.spell("\n\n")
        opening = chat.turn("system", f"\n\n{system}") if system else []
        words = chat.spell(f"\n{question}")[1:]  # LaViDa's code drops the token that follows the picture
        before = [chat.start, *opening, *chat.header("user"), *gap]
        return before, [*words, chat.end_of_turn, *chat.header("assistant"), *gap]
