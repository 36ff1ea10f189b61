"""The miniature reasoner's language model, trained by masked diffusion on what the frozen tower sees."""

from random import Random

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from ivcot_core.images import to_pixels
from ivcot_core.reasoning.models.lavida import Lavida
from ivcot_core.reasoning.reasoner import VERDICT_LENGTH

from ..fitting import compiled, facts_loss, fit, mixed_precision
from ..shapes.questions import TOPICS, full_reply, match
from ..shapes.sights import Sight
from .hints import HINTS, NO_HINT, hints

# Each step takes a batch of verdicts and a batch of reasoned replies.
_VERDICTS, _REPLIES = 16, 24
_TOPIC_WEIGHTS = {"count": 24, "presence": 22, "colour": 15, "shape": 11, "relation": 23, "match": 2, "description": 3}
_LISTING = ("colour", "shape")
_LENGTHS = {8: 3, 16: 10, 32: 10, 64: 40, 128: 12, 256: 6, None: 19}  # with their weights; None is any other
_LONGEST = 460
_WORDS, _FAR = 32, 4  # the positions that can hold words, and how many of the later ones a training step samples
_BLIND = 0.03  # the share of pictures that are masked, so that guidance has something to contrast
_PADDING_WEIGHT, _ANSWER_WEIGHT = 0.2, 5.0


@torch.no_grad()
def _embedded(network: Lavida, sights: list[Sight]) -> Tensor:
    """[sights, tokens, width]."""
    batches = (sights[start : start + 64] for start in range(0, len(sights), 64))
    pixels = (to_pixels([sight.picture for sight in batch]) for batch in batches)
    return torch.cat([network.pool(network.tower(batch)).flatten(1, 2) for batch in pixels])


def _padded(rows: list[list[int]], value: int, width: int) -> Tensor:
    return torch.tensor([(row + [value] * width)[:width] for row in rows])


def _reply_places(lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Positions in replies of these lengths, and how many positions each stands for. Both are [replies, places].

    A long reply is nearly all padding. A few samples of that, weighted in attention, cost no more than a short one.
    """
    near, spare = torch.arange(_WORDS).expand(len(lengths), -1), (lengths[:, None] - _WORDS).clamp(min=0)
    far = _WORDS + ((torch.arange(_FAR) + torch.rand(len(lengths), _FAR)) * spare / _FAR).long()
    return torch.cat([near, far], dim=1), torch.cat([near < lengths[:, None], spare.expand(-1, _FAR) / _FAR], dim=1)


def _prompts(network: Lavida, pictures: Tensor, before: list[int], after: Tensor) -> Tensor:
    """As `embed_prompt` makes them, some with masks for the picture. `after` is padded with -1."""
    embed, count = network.backbone.embed, len(pictures)
    newlines = network.image_newline.expand(count, 1, -1)
    embeds = torch.cat([embed(before).expand(count, -1, -1), pictures, newlines, embed(after.clamp(min=0))], dim=1)
    end = embeds.shape[1] - after.shape[1] + network.masked_words
    embeds[torch.rand(count) < _BLIND, len(before) : end] = embed([network.chat.mask])
    return embeds


def _layout(start: int, after: Tensor, places: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """The positions and the attention bias with which one pass computes what `Branches` does with the prefix cache."""
    real = torch.cat([torch.ones(len(after), start), after >= 0], dim=1)
    positions = torch.cat([real.cumsum(dim=1).long() - 1, real.sum(dim=1, keepdim=True).long() + places], dim=1)
    in_reply = torch.arange(positions.shape[1]) >= real.shape[1]
    return positions, (torch.cat([real, shares], dim=1)[:, None, None] * (in_reply[:, None] | ~in_reply)).log()


def train_language_model(network: Lavida, sights: list[Sight], steps: int, rng: Random, lists: bool = False) -> None:
    """With `lists`, it learns more gently, and mostly from the questions whose answers may list several things."""
    chat, backbone, pictures = network.chat, network.backbone, _embedded(network, sights)
    hint_sizes, colon = list(map(len, HINTS)), chat.spell(":")[0]
    hint_head = nn.Linear(pictures.shape[-1], sum(hint_sizes))
    words_of = [chat.pieces([token])[0].strip() for token in range(chat.size)]
    topics = [TOPICS[topic] for topic in _TOPIC_WEIGHTS]
    odds = [weight * (4 if lists and topic in _LISTING else 1) for topic, weight in _TOPIC_WEIGHTS.items()]
    llama = compiled(backbone.llama, steps, dynamic=True)

    def batch_loss(briefly: bool) -> Tensor:
        chosen = rng.choices(range(len(sights)), k=_VERDICTS if briefly else _REPLIES)
        batch = [sights[index] for index in chosen]
        if briefly:
            questions = [match(sight, rng) for sight in batch]
            places, shares = torch.arange(VERDICT_LENGTH).expand(len(batch), -1), torch.ones(len(batch), VERDICT_LENGTH)
        else:
            questions = [rng.choices(topics, odds)[0](sight, rng) for sight in batch]
            lengths = rng.choices(list(_LENGTHS), list(_LENGTHS.values()), k=len(batch))
            places, shares = _reply_places(torch.tensor([n or round(_LONGEST ** rng.uniform(0.2, 1)) for n in lengths]))
        replies = [[*chat.spell(full_reply(*pair)), chat.end_of_turn] for pair in zip(batch, questions, strict=True)]
        targets = _padded(replies, chat.end_of_text, places.shape[1])
        # Decoding starts from nothing but masks, so heavy masking is the commoner.
        masked = torch.rand(targets.shape) < (1 if briefly else 0.1 + 1.4 * torch.rand(len(batch), 1))
        is_answer = targets.roll(1, dims=1) == colon
        masked |= (is_answer.cumsum(dim=1) > 0) & (torch.rand(len(batch), 1) < 0.6)
        befores, afters = zip(*(network.frame(question.text, system="") for question in questions), strict=True)
        after = _padded(list(afters), -1, max(map(len, afters)))
        prompts = _prompts(network, pictures[chosen], befores[0], after)
        start = prompts.shape[1] - after.shape[1]
        positions, bias = _layout(start, after, places, shares)
        embeds = torch.cat([prompts, backbone.embed(targets.masked_fill(masked, chat.mask))], dim=1)
        with mixed_precision():
            states = llama(inputs_embeds=embeds, position_ids=positions, attention_mask=bias, use_cache=False)[0]
        asked, replied = states[:, start:].float().split([after.shape[1], targets.shape[1]], dim=1)

        scored = masked & (shares > 0)
        weights = torch.where(targets == chat.end_of_text, _PADDING_WEIGHT, 1).masked_fill(is_answer, _ANSWER_WEIGHT)
        if lists:
            weights = weights.masked_fill((is_answer.cumsum(dim=1) > 0) & (targets != chat.end_of_text), _ANSWER_WEIGHT)
        errors = cross_entropy(network.logits(replied[scored]), targets[scored], reduction="none")
        words = (errors * weights[scored]).sum() / weights[scored].sum()
        facts = [torch.tensor(hints(s, [words_of[t] for t in a])) for s, a in zip(batch, afters, strict=True)]
        wanted = pad_sequence(facts, batch_first=True, padding_value=NO_HINT)
        hinted = wanted[..., 0] != NO_HINT
        hint_loss = facts_loss(hint_head(asked[hinted]), wanted[hinted], hint_sizes) if hinted.any() else 0
        return (2 if briefly else 5) * words + hint_loss

    weights = [*backbone.parameters(), *hint_head.parameters(), network.image_newline]
    fit(
        "language model",
        weights,
        lambda: batch_loss(briefly=True) + batch_loss(briefly=False),
        steps,
        1e-3 if lists else 3e-3,
    )
