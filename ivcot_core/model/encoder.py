"""Equation 9 for inference: prompts to queries."""

from collections.abc import Callable, Sequence

import torch

from ..errors import IVCoTError
from ..queries import Queries
from .network import Network

Prompts = str | Sequence[str | None] | None


class Encoder:
    """Encodes each prompt alone, so that not even rounding depends on its batch mates.

    `before_pass` runs whenever the cascade is about to be used; a host loads it onto its device there.
    """

    def __init__(self, network: Network, before_pass: Callable[[], object] = lambda: None) -> None:
        self.description, self.origin = network.description, network.origin
        self._tokenizer, self._cascade, self._before_pass = network.tokenizer, network.cascade, before_pass
        self._remembered: dict[str | None, Queries] = {}

    @torch.no_grad()
    def encode(self, prompts: Prompts) -> Queries:
        """`None` stands for the unconditional text. A prompt that is repeated in the list is encoded once."""
        texts = [prompts] if prompts is None or isinstance(prompts, str) else prompts
        if not texts:
            raise IVCoTError("The list of prompts is empty.")
        tokens = {text: self._tokenizer(text) for text in dict.fromkeys(texts)}
        self._before_pass()
        encoded = {text: self._cascade([ids]) for text, ids in tokens.items()}
        qs, qm = zip(*(encoded[text] for text in texts), strict=True)
        return Queries(torch.cat(qs), torch.cat(qm), self.origin)

    def negative(self, prompt: str | None) -> Queries:
        """Like `encode`, but the unconditional queries and the latest negative prompt's are computed only once."""
        if prompt not in self._remembered:
            if prompt is not None:
                self._tokenizer.check(prompt, "The negative prompt")
            self._remembered = {text: queries for text, queries in self._remembered.items() if text is None}
            self._remembered[prompt] = self.encode(prompt)
        return self._remembered[prompt]
