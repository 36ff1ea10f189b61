"""A real judge on pairs of photographs, with the prompt put whole and split into claims; and its time and memory."""

import argparse
import time
from collections.abc import Iterator

import torch

from ivcot_core import Judge
from ivcot_core.reasoning.claims import claims_of, whole_claim
from ivcot_core.reasoning.ranking import DEFAULT_THRESHOLD
from train.evaluation.statistics import Rate, table

from ..measuring import machine, peak_gb, reset_peak
from .photographs import KINDS, Pair, pairs

_Scores = tuple[float, float]  # of the picture that fits a prompt, and of the one that does not


def _scores(judge: Judge, pair: Pair) -> Iterator[tuple[_Scores, _Scores]]:
    """For each of the two prompts, whole and split. Each picture is encoded once for all of their claims."""
    pictures, prompts = zip(*pair, strict=True)
    groups = [claims for prompt in prompts for claims in ([whole_claim(prompt)], claims_of(prompt))]
    checked = map(iter, judge.check(pictures, [[claim for group in groups for claim in group]] * 2))
    first, second = ([min(next(chances) for _ in group) for group in groups] for chances in checked)
    yield (first[0], second[0]), (first[1], second[1])
    yield (second[2], first[2]), (second[3], first[3])


def _print_row(name: str, results: list[tuple[_Scores, _Scores]]) -> None:
    ways = list(zip(*results, strict=True))
    picked = [Rate.of(right > wrong for right, wrong in way) for way in ways]
    passed = [f"{Rate.of(s[i] >= DEFAULT_THRESHOLD for s in way).share:.2f}" for i in (0, 1) for way in ways]
    print(f"| {name}", *picked, " / ".join(passed[:2]), " / ".join(passed[2:]), sep=" | ", end=" |\n", flush=True)


def _seconds(judge: Judge, kind: str) -> str:
    """For each picture of a batch of four. On a CPU it is the process's own time."""
    clock = time.perf_counter if torch.cuda.is_available() else time.process_time
    (picture, prompt), (other, _) = pairs(kind, 1, seed=1)[0]
    start = clock()
    judge.match([picture, other] * 2, prompt)
    return f"{(clock() - start) / 4:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reasoning.judging", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"))
    parser.add_argument("--pairs", type=int, default=12, help="of each kind; a pair gives two picks")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    judge, everything = Judge.load(arguments.model, dtype=arguments.dtype and getattr(torch, arguments.dtype)), []
    reset_peak()
    header = ("Prompt", "Picked, whole", "Picked, split", "Right ones passed, whole / split", "Wrong ones passed")
    print(f"{machine()}; {judge.model.dtype}", table(header, []), sep="\n")
    for kind in arguments.kinds:
        results = [result for pair in pairs(kind, arguments.pairs, arguments.seed) for result in _scores(judge, pair)]
        everything += results
        _print_row(kind, results)
    _print_row("all", everything)
    times = ", ".join(f"{_seconds(judge, kind)} for {kind}" for kind in ("one object", "count", "left or right"))
    print(f"A picture takes {times}. Peak memory is {peak_gb():.1f} GB.")


if __name__ == "__main__":
    main()
