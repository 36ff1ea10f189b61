"""How well a picture matches a prompt: the probability that a vision-language model answers yes and not no."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial, wraps
from itertools import zip_longest
from os import PathLike
from typing import Any, Self

import torch
from PIL import Image, ImageOps
from scipy.special import expit
from torch import Tensor
from transformers import BatchFeature, PreTrainedModel, ProcessorMixin

from ..errors import IVCoTError
from ..limits import MAX_BATCH, MAX_PROMPT_TOKENS, MAX_QUESTION_CHARACTERS, check_whole
from ..loading.catalog import DEFAULT_JUDGE
from ..loading.download import Progress
from ..loading.sources import Location, Store
from ..runtime.devices import Device, usable_device
from ..runtime.precision import Precision, convert
from .claims import Claim, Question, claims_of
from .decoding import require_numbers, silent
from .judge_loading import load_model, missing_bytes
from .pictures import Shown, as_rgb
from .ranking import DEFAULT_THRESHOLD, Candidate, Ranking, check_ranking

# Objects, colours and places can be seen at this size, and many models' time grows with a picture's area.
_LONGEST_SIDE = 512
_SHORTEST_SIDE, _LONGEST_RATIO = 8, 8  # processors mistake a very short side for the colour channels, or refuse it
# The processors' names for cutting a picture into tiles, each of which costs as much as the whole.
_TILING_OPTIONS = ("do_image_splitting", "crop_to_patches")
# The left, top, right and bottom of each half, as shares of the picture's sides.
_HALVES = {"left": (0, 0, 0.5, 1), "right": (0.5, 0, 1, 1), "top": (0, 0, 1, 0.5), "bottom": (0, 0.5, 1, 1)}

_Folders = Location | Sequence[Location] | None


def _require_pictures(images: Sequence[object]) -> None:
    is_list = isinstance(images, Sequence) and not isinstance(images, str)
    if not is_list or not all(isinstance(image, Image.Image | str | PathLike) for image in images):
        raise IVCoTError("images must be a list of PIL images or paths. For one picture, pass [image].")


def _part(picture: Image.Image, half: str | None) -> Image.Image:
    """The picture or a half of it, reduced to the size at which it is judged."""
    box = [share * side for share, side in zip(_HALVES[half] if half else (0, 0, 1, 1), picture.size * 2, strict=True)]
    width, height = box[2] - box[0], box[3] - box[1]
    scale = min(1, _LONGEST_SIDE / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return picture.resize(size, Image.Resampling.LANCZOS, (box[0], box[1], box[2], box[3]), reducing_gap=2)


@contextmanager
def _encoding_once(model: PreTrainedModel) -> Iterator[None]:
    """Within it, every pass must be about the same pictures. A model without this method encodes them each time."""
    owner, features = model.base_model, list[object]()
    if not (encode := getattr(owner, "get_image_features", None)):
        yield
        return

    @wraps(encode)  # `generate` reads its signature
    def remembered(*arguments: Any, **options: Any) -> object:
        if not features:
            features.append(encode(*arguments, **options))
        return copy(features[0])

    owner.get_image_features = remembered
    try:
        yield
    finally:
        del owner.get_image_features


class Judge:
    """Any image-text-to-text model of transformers, asked short questions about each picture."""

    def __init__(self, model: PreTrainedModel, processor: ProcessorMixin) -> None:
        self.model, self._processor, self._tokenizer = model, processor, processor.tokenizer
        self._tokenizer.padding_side = "left"  # so that every answer comes at the last position
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        self._yes, self._no = self._token_ids("yes"), self._token_ids("no")
        self._digits = [ids[-1] for ids in self._tokenizer(list("0123456789"), add_special_tokens=False)["input_ids"]]
        self._control_marks = {token[0] for token in self._tokenizer.get_added_vocab() if re.match(r"[^\w\s].", token)}

    @classmethod
    def load(
        cls,
        model: Location = DEFAULT_JUDGE,
        *,
        device: Device = None,
        dtype: torch.dtype | None = None,
        fp8: bool = False,
        int8: bool = False,
        offload: bool = False,
        models_dir: _Folders = None,
    ) -> Self:
        """`model` is a hub id or a folder, with weights in safetensors. Code that comes with a model is never run."""
        precision = Precision.on(device := usable_device(device), dtype, fp8, int8)
        store = replace(Store.at(models_dir), announce=partial(print, file=sys.stderr))
        network, processor = load_model(store.open(model), precision.dtype)
        convert(network, precision, device, offload)
        return cls(network, processor)

    @staticmethod
    def missing_bytes(model: Location = DEFAULT_JUDGE, *, models_dir: _Folders = None) -> int:
        """The bytes that `load` would still download."""
        return missing_bytes(Store.at(models_dir).open(model))

    def match(self, images: Sequence[Shown], prompt: str | Sequence[str], *, batch_size: int = 8) -> list[float]:
        """For each picture, the probability that it shows `prompt`, which is one text or one for each picture.

        A prompt that lists objects is split into claims, and a picture scores as its least likely claim does.
        """
        _require_pictures(images)
        prompts = [prompt] * len(images) if isinstance(prompt, str) else list(prompt)
        if len(prompts) != len(images):
            raise IVCoTError(f"There are {len(prompts)} prompts for {len(images)} pictures. Give one, or one for each.")
        claims = {text: self._claims(text) for text in prompts}
        return list(map(min, self.check(images, [claims[text] for text in prompts], batch_size=batch_size)))

    def rank(
        self,
        images: Sequence[Shown],
        prompt: str,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        batch_size: int = 8,
        progress: Progress = silent,
    ) -> Ranking:
        """The scores of `match`, with the claims that each picture fails."""
        _require_pictures(images)
        check_ranking(len(images), threshold)
        claims, candidates = self._claims(prompt), []
        for chances in self.check(images, [claims] * len(images), batch_size=batch_size, progress=progress):
            failed = [claim.text for claim, chance in zip(claims, chances, strict=True) if chance < threshold]
            candidates.append(Candidate(min(chances), f"Not found: {'; '.join(failed)}." if failed else ""))
        return Ranking(prompt, candidates, threshold)

    def check(
        self,
        images: Sequence[Shown],
        claims: Sequence[Sequence[Claim]],
        *,
        batch_size: int = 8,
        progress: Progress = silent,
    ) -> list[list[float]]:
        """For each picture, the probability of each of its own claims."""
        check_whole("batch_size", batch_size, 1, MAX_BATCH)
        questions = [list(dict.fromkeys(q for claim in own for q in claim.weights)) for own in claims]
        log_odds: list[dict[Question, float]] = [{} for _ in images]
        done, total = 0, sum(map(len, questions))
        for start in range(0, len(images), batch_size):
            pictures = {index: as_rgb(images[index]) for index in range(len(images))[start : start + batch_size]}
            for answers in self._answers(pictures, questions):
                for index, question, value in answers:
                    log_odds[index][question] = value
                progress(done := done + len(answers), total)
        return [
            [float(expit(sum(weight * odds[q] for q, weight in claim.weights.items()))) for claim in own]
            for own, odds in zip(claims, log_odds, strict=True)
        ]

    def _claims(self, prompt: str) -> list[Claim]:
        if not isinstance(prompt, str) or not prompt.strip() or re.search("[\ud800-\udfff]", prompt):
            raise IVCoTError(f"A prompt must be text that is neither empty nor broken, not {prompt!a:.60}.")
        if len(prompt) > MAX_QUESTION_CHARACTERS or len(self._tokenizer.tokenize(prompt)) > MAX_PROMPT_TOKENS:
            raise IVCoTError(f"A prompt has more than {MAX_PROMPT_TOKENS:,} tokens. Shorten it.")
        return claims_of(prompt)

    def _answers(
        self, pictures: dict[int, Image.Image], questions: Sequence[Sequence[Question]]
    ) -> Iterator[list[tuple[int, Question, float]]]:
        """Each pass puts one question to each picture, and gives the picture's index, the question and its log-odds."""
        for half in (None, *_HALVES):
            asked = {index: own for index in pictures if (own := [q for q in questions[index] if q.half == half])}
            views = [self._whole(_part(pictures[index], half)) for index in asked]
            with _encoding_once(self.model):
                for turn in zip_longest(*asked.values()):
                    texts = [self._chat(question or Question("?")) for question in turn]  # the batch must stay whole
                    rows = zip(asked, turn, self._logits(self._inputs(views, texts)), strict=True)
                    yield [(index, q, self._log_odds(q, logits)) for index, q, logits in rows if q]

    def _log_odds(self, question: Question, logits: Tensor) -> float:
        """Of yes against no, or of the claimed count against the other digits."""
        agreeing, others = self._yes, self._no
        if question.number is not None:
            agreeing = [self._digits[question.number]]
            others = [token for token in self._digits if token not in agreeing]
        return require_numbers(logits[agreeing].logsumexp(dim=0) - logits[others].logsumexp(dim=0)).item()

    def _token_ids(self, word: str) -> list[int]:
        """The single tokens that spell `word`, with or without a capital and a space before it."""
        spellings = [space + form for space in ("", " ") for form in (word, word.capitalize())]
        encoded = self._tokenizer(spellings, add_special_tokens=False)["input_ids"]
        if not (ids := {ids[0] for ids in encoded if len(ids) == 1} - {self._tokenizer.unk_token_id}):
            raise IVCoTError(f"This model cannot judge: its tokenizer has no single token for {word!r}.")
        return sorted(ids)

    def _chat(self, question: Question) -> str:
        """The model's whole input as text. A space after its first mark makes "<image>" in a prompt ordinary text."""
        text = question.text.translate({ord(mark): f"{mark} " for mark in self._control_marks})
        chat = f"{getattr(self._processor, 'image_token', '')}Question: {text} Answer:"
        if template := self._processor.chat_template:
            turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}
            at_once = {"enable_thinking": False} if "enable_thinking" in str(template) else {}
            chat = self._processor.apply_chat_template([turn], add_generation_prompt=True, **at_once)
        # The space before a digit is a token of its own, while that before a word is part of the word.
        return chat if question.number is None or chat[-1].isspace() else f"{chat} "

    def _whole(self, picture: Image.Image) -> Image.Image:
        """The picture with a white margin wherever the processor would crop it or refuse its proportions."""
        crops = getattr(self._processor.image_processor, "do_center_crop", False)
        least = max(_SHORTEST_SIDE, max(picture.size) // (1 if crops else _LONGEST_RATIO))
        return ImageOps.pad(picture, (max(picture.width, least), max(picture.height, least)), color="white")

    def _inputs(self, views: Sequence[Image.Image], chats: list[str]) -> BatchFeature:
        start, pictures = self._tokenizer.bos_token, self._processor.image_processor
        options: dict[str, object] = {name: False for name in _TILING_OPTIONS if hasattr(pictures, name)}
        if tile := getattr(pictures, "max_image_size", None):  # SmolVLM's would first enlarge it to 4 x 4 tiles
            options["size"] = tile
        return self._processor(
            images=[[view] for view in views],
            text=chats,
            padding=True,
            add_special_tokens=not (start and chats[0].startswith(start)),
            return_tensors="pt",
            **options,
        ).to(self.model.device, self.model.dtype)

    @torch.inference_mode()
    def _logits(self, inputs: BatchFeature) -> Tensor:
        """One step of `generate` is one forward pass, with each model's own positions and only the last logits."""
        (logits,) = self.model.generate(
            **inputs,
            max_new_tokens=1,
            do_sample=False,
            use_cache=False,
            pad_token_id=self._tokenizer.pad_token_id,
            output_logits=True,
            return_dict_in_generate=True,
        ).logits
        return logits.float()
