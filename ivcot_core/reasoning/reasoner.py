"""Load a masked-diffusion language model, and ask it about pictures."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from ..errors import IVCoTError
from ..images import as_viewed, on_white, read_picture
from ..limits import MAX_QUESTION_CHARACTERS
from ..loading.catalog import REASONERS
from ..loading.download import Progress
from ..loading.sources import Location, Store
from ..runtime.devices import Device, usable_device
from ..runtime.precision import Precision
from .branches import Branches, embed_prompt
from .decoding import decode, require_numbers
from .equations import probabilities
from .loading import load_reasoner
from .models.network import Network
from .reply import Reply
from .settings import Schedule, Score, Settings

MATCH_QUESTION = "Does the picture show {prompt}? Answer yes or no."
VERDICT_LENGTH = 2  # the word, and the end of the turn


class NoRoomError(IVCoTError):
    """This question is too long, though the model is sound."""


class Seen(NamedTuple):
    """A picture as one reasoner's embeddings, [tokens, width]."""

    embeds: Tensor


Picture = Image.Image | Location | Seen


def _silent(done: int, total: int) -> None:
    pass


def _as_rgb(image: Image.Image | Location) -> Image.Image:
    if not isinstance(image, Image.Image):
        return on_white(read_picture(Path(image)))
    if 0 in image.size:
        raise IVCoTError(f"The picture is empty: {image.width} x {image.height} pixels.")
    try:
        return on_white(as_viewed(image))
    except OSError as error:  # Pillow reads a file only now
        raise IVCoTError(f"The picture is damaged ({error}). Save it again as a PNG.") from error


class Reasoner:
    def __init__(self, network: Network) -> None:
        self.network = network

    @classmethod
    def load(
        cls,
        model: Location,
        *,
        image_tokenizer: Location | None = None,
        device: Device = None,
        dtype: torch.dtype | None = None,
        fp8: bool = False,
        offload: bool = False,
        models_dir: Location | Sequence[Location] | None = None,
    ) -> "Reasoner":
        """Load a known name, a folder or a hub id. `image_tokenizer` is MMaDA's MAGVITv2, found or fetched if None.

        With `offload`, the layers' matrices stay in host memory, and each is sent to the device for its turn.
        """
        device = usable_device(device)
        precision = Precision.on(device, dtype, fp8)
        store = replace(Store.at(models_dir), announce=lambda notice: print(notice, file=sys.stderr))
        network = load_reasoner(model, image_tokenizer, store)
        network.store_as(precision, device, offload)
        return cls(network)

    @torch.no_grad()
    def look(self, image: Picture) -> Seen:
        """Encode a picture, or the file of one, for several questions."""
        return image if isinstance(image, Seen) else Seen(self.network.look(_as_rgb(image)))

    def ask(
        self,
        image: Picture,
        question: str,
        *,
        think: bool = Settings.think,
        system: str | None = None,
        length: int = Settings.length,
        steps: int = Settings.steps,
        block: int | None = None,
        gamma: float = Settings.gamma,
        guidance: float = Settings.guidance,
        score: Score = Settings.score,
        schedule: Schedule | None = None,
        prefix_cache: bool | None = None,
        pdm: bool = Settings.pdm,
        progress: Progress = _silent,
    ) -> Reply:
        """Answer a question about a picture. None stands for the model's own default.

        Args:
            think: add the model's own request for reasoning.
            system: the system message.
            length: tokens in the reply.
            steps: decoding steps for the whole reply; blocks share them equally.
            block: decode blocks of this many tokens in turn; by default there is one block.
            gamma: the strength of the Position and Step Penalty; 0 turns it off.
            guidance: the scale of Visual Reasoning Guidance; 0 turns it off.
            score: which positions are unmasked first.
            schedule: how many positions are unmasked at each step.
            prefix_cache: read the prompt once, so that it never attends to the reply.
            pdm: measure how much each token depends on the picture.
            progress: is called with the steps done and the steps in all.
        """
        settings = Settings(
            think=think,
            system=system,
            length=length,
            steps=steps,
            block=block,
            gamma=gamma,
            guidance=guidance,
            score=score,
            schedule=schedule,
            prefix_cache=prefix_cache,
            pdm=pdm,
        )
        return self.reply(image, question, settings, progress)

    @torch.no_grad()
    def reply(self, image: Picture, question: str, settings: Settings, progress: Progress = _silent) -> Reply:
        """`ask`, with its options already checked."""
        defaults = self.network.defaults
        settings = replace(settings, schedule=settings.schedule or defaults.schedule)
        if not question.strip():
            raise IVCoTError("The question is empty. Write what you want to know about the picture.")
        question = defaults.think.replace("{question}", question.strip()) if settings.think else question
        unconditional = bool(settings.guidance or settings.pdm)
        prompt = self._prompt(image, question, settings.system, settings.length, unconditional)
        cached = defaults.prefix_cache if settings.prefix_cache is None else settings.prefix_cache
        decoded = decode(Branches(self.network, prompt, cached), self.network.chat.mask, settings, progress)
        return Reply(*decoded, self.network.chat.pieces(decoded.tokens))

    @torch.no_grad()
    def match(self, images: Picture | Sequence[Picture], prompt: str, progress: Progress = _silent) -> list[float]:
        """For each picture, the probability of yes rather than no when asked whether it shows `prompt`."""
        if not prompt.strip():
            raise IVCoTError("The prompt is empty. Write what the pictures should show.")
        images = [images] if isinstance(images, Image.Image | str | os.PathLike | Seen) else images
        network, question = self.network, MATCH_QUESTION.format(prompt=prompt.strip().rstrip("."))
        masks, chances = torch.full([VERDICT_LENGTH], network.chat.mask), []
        words = [sorted({network.chat.spell(form)[0] for form in (word, word.title())}) for word in ("yes", "no")]
        for done, image in enumerate(images, start=1):
            embeds = self._prompt(image, question, None, VERDICT_LENGTH, unconditional=False)
            logits = Branches(network, embeds, network.defaults.prefix_cache)(masks, torch.tensor([0]))[0, 0]
            verdicts = require_numbers(torch.stack([logits[ids].logsumexp(dim=0) for ids in words]))
            chances.append(probabilities(verdicts)[0].item())
            progress(done, len(images))
        return chances

    def _prompt(self, image: Picture, question: str, system: str | None, length: int, unconditional: bool) -> Tensor:
        system = self.network.defaults.system if system is None else system
        if (size := len(question) + len(system)) > MAX_QUESTION_CHARACTERS:
            raise NoRoomError(f"The question has {size:,} characters; the limit is {MAX_QUESTION_CHARACTERS:,}.")
        before, after = self.network.frame(self._understood(question.strip()), system)
        self._require_room(question=len(before) + len(after), reply=length)  # before the picture costs anything
        picture = self.look(image).embeds
        self._require_room(question=len(before) + len(after), picture=len(picture), reply=length)
        return embed_prompt(self.network, before, picture, after, unconditional)

    def _understood(self, question: str) -> str:
        vocabulary = self.network.defaults.vocabulary
        if vocabulary and not vocabulary.knows(question):
            raise IVCoTError(
                f"This reasoner is a miniature for trying the pack, and cannot read {question[:100]!r}. "
                f"{vocabulary.summary} For anything else choose {' or '.join(REASONERS)}."
            )
        return vocabulary.read(question) if vocabulary else question

    def _require_room(self, **tokens: int) -> None:
        if sum(tokens.values()) > (context := self.network.backbone.context):
            parts = ", ".join(f"{count:,} for the {part}" for part, count in tokens.items())
            raise NoRoomError(
                f"The model reads at most {context:,} tokens, and this needs {parts}. "
                "Shorten the question or lower length."
            )
