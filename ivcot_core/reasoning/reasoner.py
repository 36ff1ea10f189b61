"""Load a masked-diffusion language model, and ask it about pictures."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from ..errors import IVCoTError
from ..limits import MAX_QUESTION_CHARACTERS
from ..loading.catalog import REASONERS
from ..loading.download import Progress
from ..loading.sources import Location, Store
from ..runtime.devices import Device, usable_device
from ..runtime.precision import Precision
from .branches import Branches, RefreshedBranches, embed_prompt
from .decoding import Predict, SpecialTokens, decode, require_numbers, silent
from .equations import probabilities
from .loading import load_reasoner
from .models.network import Network
from .pictures import Shown, as_rgb
from .ranking import DEFAULT_THRESHOLD, Candidate, Ranking, check_ranking
from .reply import Reply
from .settings import Preset, Schedule, Score, Settings

_SHOWS = "Does the picture show {prompt}?"
MATCH_QUESTION = f"{_SHOWS} Answer yes or no."
VERDICT_LENGTH = 2  # the word, and the end of the turn
_EXPLAINING = Settings(think=True, preset="fast")
_SMALL_MODEL = 10**8  # parameters
_Frame = tuple[list[int], list[int]]  # the tokens before the picture, and those after it


class NoRoomError(IVCoTError):
    """This question is too long, though the model is sound."""


class Seen(NamedTuple):
    """A picture as one reasoner's embeddings, [tokens, width]."""

    embeds: Tensor
    picture: Image.Image
    box: tuple[int, int, int, int] | None  # the part of `picture` that they show, if not all of it

    @property
    def unseen(self) -> str:
        if not self.box:
            return ""
        (width, height), (left, top, right, bottom) = self.picture.size, self.box
        sides = f"{left} px at the left and right" if width > height else f"{top} px at the top and bottom"
        return (
            f"The model saw only the middle {right - left} x {bottom - top} of this {width} x {height} picture, and "
            f"not the {sides}. Pad the picture to a square to ask about all of it."
        )


Picture = Shown | Seen


def _listed(images: Picture | Sequence[Picture]) -> Sequence[Picture]:
    return [images] if isinstance(images, Image.Image | str | os.PathLike | Seen) else images


def _subject(prompt: str) -> str:
    if not prompt.strip():
        raise IVCoTError("The prompt is empty. Write what the pictures should show.")
    return prompt.strip().rstrip(".")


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
        int8: bool = False,
        offload: bool = False,
        models_dir: Location | Sequence[Location] | None = None,
    ) -> "Reasoner":
        """Load a known name, a folder or a hub id. `image_tokenizer` is MMaDA's MAGVITv2, found or fetched if None.

        With `offload`, the layers' matrices stay in host memory, and each is sent to the device for its turn.
        """
        precision = Precision.on(device := usable_device(device), dtype, fp8, int8)
        store = replace(Store.at(models_dir), announce=lambda notice: print(notice, file=sys.stderr))
        network = load_reasoner(model, image_tokenizer, store)
        network.store_as(precision, device, offload)
        return cls(network)

    @torch.no_grad()
    def look(self, image: Picture, whole: bool = False) -> Seen:
        """Encode a picture, or the file of one, for several questions. With `whole`, MMaDA pads it and cuts nothing."""
        if isinstance(image, Seen) and not (whole and image.box):
            return image
        picture = image.picture if isinstance(image, Seen) else as_rgb(image)
        return Seen(self.network.look(picture, whole), picture, None if whole else self.network.crop_box(picture.size))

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
        preset: Preset = Settings.preset,
        progress: Progress = silent,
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
            preset: "fast" also commits every token that the model is sure of, and stops at the reply's end.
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
            preset=preset,
        )
        return self.reply(image, question, settings, progress)

    @torch.no_grad()
    def reply(self, image: Picture, question: str, settings: Settings, progress: Progress = silent) -> Reply:
        """`ask`, with its options already checked."""
        defaults, chat = self.network.defaults, self.network.chat
        cached = defaults.prefix_cache if settings.prefix_cache is None else settings.prefix_cache
        settings = replace(settings, schedule=settings.schedule or defaults.schedule, prefix_cache=cached)
        if not question.strip():
            raise IVCoTError("The question is empty. Write what you want to know about the picture.")
        request = defaults.think.replace("{question}", question.strip()) if settings.think else question
        frame, seen = self._frame(request, settings.system, settings.length), self.look(image)
        prompt = self._prompt(frame, seen, settings.length, unconditional=bool(settings.guidance or settings.pdm))
        refreshed = settings.fast and not cached
        predict: Predict = (
            RefreshedBranches(self.network, prompt) if refreshed else Branches(self.network, prompt, cached)
        )
        special = SpecialTokens(chat.mask, chat.end_of_turn, chat.end_of_text)
        decoded = decode(predict, special, settings, progress)
        end = special.end_of(torch.tensor(decoded.tokens))
        pieces = chat.pieces(decoded.tokens[:end]) + [""] * (settings.length - end)
        return Reply(
            **decoded._asdict(),
            pieces=pieces,
            cut_off=end == settings.length,
            question=question,
            settings=settings,
            unseen=seen.unseen,
        )

    def match(self, images: Picture | Sequence[Picture], prompt: str, progress: Progress = silent) -> list[float]:
        """For each picture, seen whole, the probability of yes when asked whether it shows `prompt`."""
        return [chances[0] for _, chances in self._verdicts(_listed(images), prompt, progress)]

    def rank(
        self,
        images: Picture | Sequence[Picture],
        prompt: str,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        explain: bool | None = None,
        progress: Progress = silent,
    ) -> Ranking:
        """The scores of `match`. With `explain`, the model is asked for its reasons for each picture that fails.

        That takes a whole reply each time, so by default only a small model is asked.
        """
        check_ranking(len(images := _listed(images)), threshold)
        if explain is None:
            explain = sum(weight.numel() for weight in self.network.parameters()) <= _SMALL_MODEL
        candidates: list[Candidate] = []
        for seen, (yes, no, *declined) in self._verdicts(images, prompt, progress):
            fault = ""
            if yes < threshold and explain:
                question = _SHOWS.format(prompt=_subject(prompt))
                reply = self.reply(seen, question, _EXPLAINING, lambda *_: progress(len(candidates), len(images)))
                fault = (reply.reasoning or reply.text) + " (cut off)" * reply.cut_off
            if yes < threshold and sum(declined) > max(yes, no):
                fault = f"Cannot tell. {fault}"
            candidates.append(Candidate(yes, " ".join(fault.split())))
        return Ranking(prompt, candidates, threshold)

    @torch.no_grad()
    def _verdicts(
        self, images: Sequence[Picture], prompt: str, progress: Progress
    ) -> Iterator[tuple[Seen, list[float]]]:
        """Each picture, with the probabilities of yes, of no and, if the model can, of declining to say."""
        network, question = self.network, MATCH_QUESTION.format(prompt=_subject(prompt))
        masks, verdicts = torch.full([VERDICT_LENGTH], network.chat.mask), ("yes", "no")
        words = [sorted({network.chat.spell(form)[0] for form in (word, word.title())}) for word in verdicts]
        words += [network.chat.spell(network.decline)[:1]] if network.decline else []
        frame = self._frame(question, None, VERDICT_LENGTH)
        for done, image in enumerate(images, start=1):
            embeds = self._prompt(frame, seen := self.look(image, whole=True), VERDICT_LENGTH, unconditional=False)
            logits = Branches(network, embeds, network.defaults.prefix_cache)(masks, torch.tensor([0]))[0, 0]
            yield (
                seen,
                probabilities(require_numbers(torch.stack([logits[i].logsumexp(dim=0) for i in words]))).tolist(),
            )
            progress(done, len(images))

    def _frame(self, question: str, system: str | None, length: int) -> _Frame:
        """A question that cannot be put is refused here, before the picture costs anything."""
        system = self.network.defaults.system if system is None else system
        if (size := len(question) + len(system)) > MAX_QUESTION_CHARACTERS:
            raise NoRoomError(f"The question has {size:,} characters; the limit is {MAX_QUESTION_CHARACTERS:,}.")
        before, after = self.network.frame(self._understood(question.strip()), system)
        self._require_room(question=len(before) + len(after), reply=length)
        return before, after

    def _prompt(self, frame: _Frame, seen: Seen, length: int, unconditional: bool) -> Tensor:
        (before, after), picture = frame, seen.embeds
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
