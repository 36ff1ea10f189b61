"""The miniature reasoner's language model, trained by masked diffusion on what the frozen tower sees."""

from random import Random

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from ivcot_core.reasoning.lavida import Lavida
from ivcot_core.reasoning.reasoner import VERDICT_LENGTH
from ivcot_core.reasoning.views import to_pixels

from ..shapes.questions import TOPICS, rationale
from ..shapes.scenes import SIZE
from ..shapes.sights import Sight
from .fitting import fit

# Each step takes a batch of one-word verdicts and a batch of reasoned replies, at one of these lengths.
_BATCH = 16
_LENGTHS = {16: 50, 24: 15, 32: 15, 64: 15, 128: 3, 256: 2}  # with their weights
_BLIND = 0.03  # the share of pictures that are masked, so that guidance has something to contrast
_PADDING_WEIGHT = 0.1


def exchange(sight: Sight, rng: Random, briefly: bool) -> tuple[str, str]:
    """A question and its reply: a verdict alone, or a rationale and then the answer."""
    if briefly:
        question = TOPICS["match"](sight, rng)
        return f"{question.text} answer yes or no", question.answer
    question = rng.choice(list(TOPICS.values()))(sight, rng)
    return question.text, f"{rationale(sight)} Answer: {question.answer}"


@torch.no_grad()
def _views(network: Lavida, sights: list[Sight]) -> Tensor:
    """[sights, rows, columns, width]. The two views of a square picture are the same, so one is kept."""
    batches = (sights[start : start + 64] for start in range(0, len(sights), 64))
    return torch.cat([network.pool(network.tower(to_pixels([s.picture for s in batch]))) for batch in batches])


def _padded(rows: list[list[int]], value: int, least: int = 0) -> Tensor:
    tensors = [torch.tensor(row, dtype=torch.long) for row in [*rows, [value] * least]]
    return pad_sequence(tensors, batch_first=True, padding_value=value)[:-1]


def _reply_logits(network: Lavida, views: Tensor, questions: list[str], replies: Tensor) -> Tensor:
    """What `Branches` computes with the prefix cache, for prompts of several lengths and with gradients."""
    backbone, square = network.backbone, (SIZE, SIZE)
    frames = [network.frame(question, system="") for question in questions]
    before, after = torch.tensor([frame[0] for frame in frames]), _padded([frame[1] for frame in frames], -1)
    pictures = torch.stack([network.arrange(view.expand(2, -1, -1, -1), square, square) for view in views])
    words = [backbone.embed(ids.clamp(min=0)) for ids in (before, after, replies)]
    embeds = torch.cat([words[0], pictures, *words[1:]], dim=1)
    picture_end, reply_start = before.shape[1] + pictures.shape[1], embeds.shape[1] - replies.shape[1]
    blind = torch.rand(len(embeds)) < _BLIND
    embeds[blind, before.shape[1] : picture_end + network.blinded_words] = backbone.embed([network.chat.mask])
    real = torch.ones(embeds.shape[:2], dtype=torch.bool)
    real[:, picture_end:reply_start] = after >= 0
    in_reply = torch.arange(embeds.shape[1]) >= reply_start
    visible = real[:, None, None, :] & (in_reply[:, None] | ~in_reply)
    return network.logits(backbone(embeds, real.cumsum(dim=1) - 1, visible=visible)[:, reply_start:])


def train_voice(network: Lavida, sights: list[Sight], steps: int, rng: Random) -> None:
    chat, views = network.chat, _views(network, sights)

    def batch_loss(length: int, briefly: bool) -> Tensor:
        chosen = rng.choices(range(len(sights)), k=_BATCH)
        questions, replies = zip(*(exchange(sights[index], rng, briefly) for index in chosen), strict=True)
        targets = _padded([[*chat.spell(reply), chat.end_of_turn] for reply in replies], chat.end_of_text, length)
        # Decoding starts from nothing but masks, so heavy masking is the commoner.
        masked = torch.rand(targets.shape) < (1 if briefly else 0.1 + 1.3 * torch.rand(_BATCH, 1))
        logits = _reply_logits(network, views[chosen], list(questions), targets.masked_fill(masked, chat.mask))
        weights = masked * torch.where(targets == chat.end_of_text, _PADDING_WEIGHT, 1)
        return (cross_entropy(logits.mT, targets, reduction="none") * weights).sum() / weights.sum()

    def loss() -> Tensor:
        (length,) = rng.choices(list(_LENGTHS), list(_LENGTHS.values()))
        return batch_loss(VERDICT_LENGTH, briefly=True) + 3 * batch_loss(length, briefly=False)

    fit("voice", [*network.backbone.parameters(), network.image_newline], loss, steps, 3e-3)
