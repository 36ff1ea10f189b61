"""A reasoner under ComfyUI's memory management."""

from collections.abc import Sequence
from pathlib import Path

import comfy.model_management as management
from comfy.model_patcher import ModelPatcher
from PIL import Image

from ...ivcot_core.loading.sources import Store
from ...ivcot_core.reasoning.loading import load_reasoner
from ...ivcot_core.reasoning.ranking import Ranking
from ...ivcot_core.reasoning.reasoner import Reasoner
from ...ivcot_core.reasoning.reply import Reply
from ...ivcot_core.reasoning.settings import Settings
from ...ivcot_core.runtime.precision import Precision
from .host import make_ready, report_progress
from .offloading import make_offloadable

_FRAME_TOKENS = 1200  # a picture, and the words that go around a question
_LOOKING_MEMORY = 1 << 30  # MAGVITv2's feature maps, which are larger than SigLIP's
_BYTES_PER_LOGIT = 32  # both branches, their guided sum, and its probabilities in float64


class NativeReasoner:
    def __init__(self, model: str | Path, store: Store, precision: Precision) -> None:
        network = load_reasoner(model, None, store)
        self._dtype = precision.dtype
        network.store_as(precision)
        make_offloadable(network)
        self.reasoner = Reasoner(network)
        self.patcher = ModelPatcher(network, management.get_torch_device(), management.unet_offload_device())

    @property
    def summary(self) -> str:
        if vocabulary := self.reasoner.network.defaults.vocabulary:
            return f"A miniature for trying the pack. {vocabulary.summary}"
        return "A reasoner, for Ask a Picture and Pick Best."

    def ask(self, pictures: Sequence[Image.Image], question: str, settings: Settings) -> list[Reply]:
        self._load(question, settings.length)
        replies: list[Reply] = []

        def progress(step: int, steps: int) -> None:
            report_progress(len(replies) * steps + step, len(pictures) * steps)

        for picture in pictures:
            replies.append(self.reasoner.reply(picture, question, settings, progress))
        return replies

    def rank(self, pictures: Sequence[Image.Image], prompt: str, threshold: float) -> Ranking:
        self._load(prompt, Settings.length)
        return self.reasoner.rank(pictures, prompt, threshold=threshold, progress=report_progress)

    def _load(self, question: str, length: int) -> None:
        """With room for two branches' keys and values in every layer, one layer's activations, and the logits."""
        llama = self.reasoner.network.backbone.llama.config
        widths = 2 * llama.num_hidden_layers * llama.hidden_size + 4 * llama.intermediate_size
        states = (
            2
            * min(_FRAME_TOKENS + len(question) + length, llama.max_position_embeddings)
            * widths
            * self._dtype.itemsize
        )
        needed = max(_LOOKING_MEMORY, states + length * llama.vocab_size * _BYTES_PER_LOGIT)
        make_ready(self.patcher, needed)
