"""MMaDA: the picture as discrete tokens of the language model's own vocabulary."""

import torch
from PIL import Image
from torch import Tensor

from ...errors import IVCoTError
from ...images import to_pixels
from ...model.config import Config
from ...runtime.precision import Precision, convert
from .chat import Chat
from .magvit import Magvit, quantise
from .network import ChatDefaults, Network
from .views import Box, Size, centre_square, letterboxed, middle_box

_THINK = (
    "You should first think about the reasoning process in the mind and then provide the user with the answer. The "
    "reasoning process is enclosed within <think> </think> tags, i.e. <think> reasoning process here </think> answer "
    "here\n{question}"
)
_DEFAULTS = ChatDefaults(system="", think=_THINK, choose=_THINK, schedule="uniform", prefix_cache=False)
SIDE, CODEBOOK_SIZE = 512, 8192
# MMaDA's code gives these roles to tokens that its tokenizer only reserves. They are counted from the start of text.
_PICTURE_START, _PICTURE_END, _UNDERSTAND = 4, 5, 9


def require_room_for_codes(vocabulary: int, chat: Chat, codes: int) -> None:
    if (spare := vocabulary - chat.size) < codes:
        raise IVCoTError(
            f"The model has no vision tower, and room for {spare:,} picture tokens where the image tokenizer makes "
            f"{codes:,}. It is neither LaViDa nor MMaDA."
        )


class Mmada(Network):
    def __init__(self, config: Config, chat: Chat, magvit: Magvit) -> None:
        super().__init__(config, chat, _DEFAULTS)
        self.magvit = magvit
        require_room_for_codes(self.backbone.head.out_features, chat, magvit.codebook_size)

    def crop_box(self, size: Size) -> Box | None:
        return None if size[0] == size[1] else middle_box(size, min(size), min(size))

    def look(self, picture: Image.Image, whole: bool = False) -> Tensor:
        view = letterboxed(picture, (SIDE, SIDE)) if whole else centre_square(picture, SIDE)
        latents = self.magvit(to_pixels([view]).to(self.backbone.device))
        codes, start = quantise(latents[0]) + self.chat.size, self.chat.start
        return self.backbone.embed([start + _PICTURE_START, *codes.tolist(), start + _PICTURE_END])

    def frame(self, question: str, system: str) -> tuple[list[int], list[int]]:
        chat = self.chat
        turns = [*(chat.turn("system", f"\n{system}") if system else []), *chat.turn("user", f"\n{question}")]
        return [chat.start + _UNDERSTAND], [chat.start, *turns, *chat.header("assistant"), *chat.spell("\n")]

    def store_as(self, precision: Precision, device: torch.device | None = None, offload: bool = False) -> None:
        """The image tokenizer stays in float32: only the signs of its outputs count, and rounding flips them."""
        convert(self.backbone, precision, device, offload)
        convert(self.magvit, Precision(torch.float32), device)
