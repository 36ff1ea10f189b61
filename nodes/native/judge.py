"""A judge under ComfyUI's memory management."""

from collections.abc import Sequence
from pathlib import Path

import comfy.model_management as management
from comfy.model_patcher import ModelPatcher
from PIL import Image
from torch import nn

from ...ivcot_core.loading.sources import Store
from ...ivcot_core.reasoning.judge import Judge
from ...ivcot_core.reasoning.judge_loading import load_model
from ...ivcot_core.reasoning.ranking import Ranking
from ...ivcot_core.runtime.precision import Precision, convert
from .host import make_ready, report_progress
from .offloading import make_offloadable

_BATCH = 4
_MEMORY_FOR_A_PICTURE = 1 << 28  # a thousand patches or tokens, through one layer at a time


class NativeJudge:
    summary = "A judge, for Pick Best. It checks each object, count and position that a prompt names."

    def __init__(self, model: str | Path, store: Store, precision: Precision) -> None:
        network, processor = load_model(store.open(model), precision.dtype)
        convert(network, precision)
        # Only the repeated blocks may be offloaded: transformers takes a model's first weight for its device.
        for blocks in [module for module in network.modules() if isinstance(module, nn.ModuleList)]:
            make_offloadable(blocks)
        self.judge = Judge(network, processor)
        holder = nn.ModuleDict({"judge": network})  # ComfyUI sets the `device` of a model, which transformers forbids
        self.patcher = ModelPatcher(holder, management.get_torch_device(), management.unet_offload_device())

    def rank(self, pictures: Sequence[Image.Image], prompt: str, threshold: float) -> Ranking:
        make_ready(self.patcher, min(len(pictures), _BATCH) * _MEMORY_FOR_A_PICTURE)
        return self.judge.rank(pictures, prompt, threshold=threshold, batch_size=_BATCH, progress=report_progress)
