"""A prompt with its picture and without, and the model's predictions for a reply to it."""

import torch
from torch import Tensor

from .models.llada import Prefix
from .models.network import Network

_REFRESH_STEPS = 8


def embed_prompt(network: Network, before: list[int], picture: Tensor, after: list[int], unconditional: bool) -> Tensor:
    """[branches, tokens, width]. With `unconditional`, a second branch has masks in the picture's positions."""
    embed = network.backbone.embed
    conditional = torch.cat([embed(before), picture, embed(after)])
    if not unconditional:
        return conditional[None]
    both = torch.stack([conditional, conditional])
    both[1, len(before) : len(before) + len(picture) + network.masked_words] = embed([network.chat.mask])
    return both


class Branches:
    """Predicts the logits of both branches of guidance as one batch, so that each weight is read once for both."""

    def __init__(self, network: Network, prompt: Tensor, prefix_cache: bool) -> None:
        self._network, self._uncached, self._cached = network, prompt, 0
        self._prefix: Prefix | None = {} if prefix_cache else None
        if prefix_cache:
            self._states(prompt)
            self._uncached, self._cached = prompt[:, :0], prompt.shape[1]

    def __call__(self, tokens: Tensor, positions: Tensor) -> Tensor:
        reply = self._network.backbone.embed(tokens).expand(len(self._uncached), -1, -1)
        states = self._states(torch.cat([self._uncached, reply], dim=1))
        return self._network.logits(states[:, self._uncached.shape[1] + positions])

    def _states(self, embeds: Tensor) -> Tensor:
        positions = self._cached + torch.arange(embeds.shape[1], device=embeds.device)
        return self._network.backbone(embeds, positions[None], self._prefix)


class RefreshedBranches:
    """For a prompt that attends to the reply. Its keys and values change slowly, and are reused for several steps."""

    def __init__(self, network: Network, prompt: Tensor) -> None:
        self._network, self._prompt, self._steps = network, prompt, 0
        self._prefix: Prefix = {}

    def __call__(self, tokens: Tensor, positions: Tensor) -> Tensor:
        backbone, (branches, start, _) = self._network.backbone, self._prompt.shape
        reply = backbone.embed(tokens).expand(branches, -1, -1)
        places = torch.arange(start + len(tokens), device=reply.device)[None]
        if self._steps % _REFRESH_STEPS:
            states = backbone(reply, places[:, start:], self._prefix)
        else:
            self._prefix = {}
            states = backbone(torch.cat([self._prompt, reply], dim=1), places, self._prefix)[:, start:]
            self._prefix = {layer: (k[:, :, :start], v[:, :, :start]) for layer, (k, v) in self._prefix.items()}
        self._steps += 1
        return self._network.logits(states[:, positions])
