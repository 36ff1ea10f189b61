"""The decoding loop at the 8B models' width, beside a plain loop, with the prefix cache on and off.

One layer with random weights is run for a few steps. The layer's time is kept apart from the rest, so that the whole
model's 32 layers and the paper's 32 steps can be projected. CPU time is the process's own; the least of the repeats.
"""

import argparse
import time
import timeit
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ivcot_core.loading.catalog import DEMO_REASONER_FOLDER
from ivcot_core.loading.sources import Source
from ivcot_core.reasoning.branches import Branches
from ivcot_core.reasoning.decoding import Predict, SpecialTokens, decode
from ivcot_core.reasoning.equations import position_step_penalty
from ivcot_core.reasoning.models import layout
from ivcot_core.reasoning.models.chat import Chat
from ivcot_core.reasoning.models.lavida import Lavida
from ivcot_core.reasoning.models.llada import Prefix
from ivcot_core.reasoning.models.network import Network
from ivcot_core.reasoning.settings import Settings
from ivcot_core.runtime.precision import Precision
from train.evaluation.statistics import table

from ..measuring import machine

_WIDTH, _VOCABULARY, _LAYERS = 4096, 126464, 32
_PROMPT, _LENGTH, _STEPS = 1088, 64, 32  # either model's prompt with a square picture and a short question


def _one_layer() -> Network:
    """The head shares the embedding's memory, which changes no timing."""
    source = Source(DEMO_REASONER_FOLDER)
    config = source.config(layout.CONFIG_FILE) | {"d_model": _WIDTH, "mlp_hidden_size": 12288, "n_heads": 32}
    chat = Chat(source.file(layout.TOKENIZER_FILE).read_bytes(), config)
    network = Lavida(config | {"n_layers": 1}, chat, patch=8, width=16, hidden=16, layers=1)
    backbone, network.columns = network.backbone, None
    backbone.head.weight = backbone.llama.embed_tokens.weight = nn.Parameter(torch.randn(_VOCABULARY, _WIDTH).div_(50))
    network.store_as(Precision(torch.float32))
    return network.eval()


def _plain(network: Network, prompt: Tensor, cached: bool) -> Predict:
    """As a language model's usual forward pass does it: logits for every position that goes in."""
    prefix: Prefix | None = {} if cached else None
    positions = torch.arange(_PROMPT + _LENGTH, device=prompt.device)[None]
    if cached:
        network.logits(network.backbone(prompt, positions[:, :_PROMPT], prefix))

    def predict(tokens: Tensor, undecided: Tensor) -> Tensor:
        reply = network.backbone.embed(tokens)[None]
        embeds = reply if cached else torch.cat([prompt, reply], dim=1)
        states = network.backbone(embeds, positions[:, -embeds.shape[1] :], prefix)
        return network.logits(states)[:, undecided - _LENGTH]

    return predict


_Loop = Callable[[Network, Tensor, bool], Predict]


def _in_turn(loop: _Loop) -> _Loop:
    def build(network: Network, prompt: Tensor, cached: bool) -> Predict:
        branches = [loop(network, branch, cached) for branch in prompt.split(1)]
        return lambda tokens, undecided: torch.cat([branch(tokens, undecided) for branch in branches])

    return build


# Each loop, and whether it has PSP and VRG.
_CASES: list[tuple[str, _Loop, bool]] = [
    ("plain", _plain, False),
    ("ours", Branches, False),
    ("plain, PSP and VRG", _in_turn(_plain), True),
    ("ours, PSP and VRG, branches in turn", _in_turn(Branches), True),
    ("ours, PSP and VRG", Branches, True),
]


class _Times(NamedTuple):
    """Seconds in the layer and outside it: once for the prompt, and for each step."""

    prompt_layer: float
    prompt_rest: float
    step_layer: float
    step_rest: float

    def whole(self, layers: int) -> float:
        return layers * self.prompt_layer + self.prompt_rest + _STEPS * (layers * self.step_layer + self.step_rest)


def _now() -> float:
    if not torch.cuda.is_available():
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def _measure(network: Network, prompt: Tensor, loop: _Loop, methods: bool, cached: bool) -> tuple[_Times, list[int]]:
    layer, marks = network.backbone.llama.layers[0], list[float]()
    special = SpecialTokens(network.chat.mask, network.chat.end_of_turn, network.chat.end_of_text)
    settings = Settings(length=_LENGTH, steps=8 if cached else 2, gamma=0.5 * methods, guidance=0.5 * methods)
    with (
        layer.register_forward_pre_hook(lambda *_: marks.append(-_now())),
        layer.register_forward_hook(lambda *_: marks.append(_now())),
    ):
        start = _now()
        predict = loop(network, prompt[: 1 + methods], cached)
        ready, prompt_layer = _now(), sum(marks)
        tokens = decode(predict, special, settings, lambda *_: None).tokens
        step, step_layer = (_now() - ready) / settings.steps, (sum(marks) - prompt_layer) / settings.steps
    return _Times(prompt_layer, ready - start - prompt_layer, step_layer, step - step_layer), tokens


def _rows(network: Network, prompt: Tensor, cached: bool, repeats: int) -> list[list[object]]:
    """The repeats are interleaved, so that a busy moment does not fall on one loop alone."""
    rounds = [[_measure(network, prompt, *case[1:], cached) for case in _CASES] for _ in range(repeats)]
    replies = {(methods, tuple(tokens)) for (_, _, methods), (_, tokens) in zip(_CASES, rounds[0], strict=True)}
    assert len(replies) == 2, "every loop must give the same tokens"
    least = [_Times(*torch.tensor([run[0] for run in runs]).amin(dim=0).tolist()) for runs in zip(*rounds, strict=True)]
    return [
        [
            "on" if cached else "off",
            name,
            f"{times.prompt_layer + times.prompt_rest:.2f} s",
            f"{times.step_layer:.2f} s",
            f"{times.step_rest:.2f} s",
            f"{times.whole(_LAYERS):,.0f} s",
            f"{times.whole(_LAYERS) / least[1].whole(_LAYERS):.2f}",
        ]
        for (name, _, _), times in zip(_CASES, least, strict=True)
    ]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    repeats, device = parser.parse_args().repeats, "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    network, prompt = _one_layer().to(device), torch.randn(2, _PROMPT, _WIDTH, device=device) / 50
    rows = [row for cached in (True, False) for row in _rows(network, prompt, cached, repeats)]
    header = ("Prefix cache", "Loop", "Prompt", "Step: layer", "Step: head and scores", "Projected reply", "Ratio")
    scores, places = torch.rand(_LENGTH, dtype=torch.float64), torch.arange(_LENGTH)
    penalty = timeit.timeit(lambda: scores * position_step_penalty(places, _LENGTH, 1, _STEPS, 0.5), number=1000)
    print(machine(), table(header, rows), f"PSP alone takes {penalty:.3f} ms a step.", sep="\n")


if __name__ == "__main__":
    main()
