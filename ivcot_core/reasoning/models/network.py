"""What MMaDA and LaViDa have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from PIL import Image
from pydantic import TypeAdapter
from torch import Tensor, nn

from ...model.config import Config
from ...model.vocabulary import Vocabulary
from ...runtime.precision import Precision, convert
from ..settings import Schedule
from .chat import Chat
from .llada import Backbone
from .views import Box, Size

# A config.json may change a family's `ChatDefaults` under this key.
DEFAULTS_KEY = "ivcot"


@dataclass(frozen=True)
class ChatDefaults:
    """The wording and the decoding that a family of models was trained with."""

    system: str  # the system message; an empty one has no turn
    think: str  # a request for reasoning, around {question}
    choose: str  # the same, for a multiple-choice question
    schedule: Schedule
    prefix_cache: bool
    vocabulary: Vocabulary | None = None  # the closed language of a miniature


class Network(nn.Module, ABC):
    """A prompt is the tokens that `frame` gives, around the embeddings that `look` gives."""

    masked_words = 0  # text tokens after the picture that guidance masks with it
    columns: int | None = None  # how many of the head's outputs count; by default, all

    def __init__(self, config: Config, chat: Chat, defaults: ChatDefaults) -> None:
        super().__init__()
        self.backbone, self.chat = Backbone(config), chat
        self.defaults = TypeAdapter(ChatDefaults).validate_python(vars(defaults) | config.get(DEFAULTS_KEY, {}))
        # What a model answers when it cannot tell; empty if it was taught no such answer.
        self.decline = TypeAdapter(str).validate_python(config.get("decline", ""))

    @abstractmethod
    def look(self, picture: Image.Image, whole: bool = False) -> Tensor:
        """An RGB picture as [tokens, width]. With `whole`, a model that would crop it sees all of it instead."""

    def crop_box(self, size: Size) -> Box | None:
        """The part of a picture that `look` sees without `whole`; None if that is all of it."""
        return None

    @abstractmethod
    def frame(self, question: str, system: str) -> tuple[list[int], list[int]]:
        """The tokens before the picture, and those after it."""

    def store_as(self, precision: Precision, device: torch.device | None = None, offload: bool = False) -> None:
        convert(self, precision, device, offload)

    def logits(self, states: Tensor) -> Tensor:
        return self.backbone.head(states)[..., : self.columns].float()
