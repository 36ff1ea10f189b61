"""Scores a model on the scenes by the pixel rule: `python -m train.shapes.benchmark`."""

import argparse
from collections.abc import Callable
from itertools import permutations
from random import Random

from ivcot_core import IVCoT
from ivcot_core.errors import exit_with_message

from .captions import plain_caption
from .judge import find_figures, satisfies
from .scenes import COUNTS, DIRECTIONS, KINDS, Figure, Request

Rule = Callable[[list[Figure], Request], bool]

_ALIKE = [Request((kind,) * count) for count in COUNTS for kind in KINDS]
_PAIRS = [Request(pair) for pair in permutations(KINDS, 2)]
TASKS: dict[str, tuple[list[Request], Rule]] = {
    "count": (_ALIKE, lambda figures, request: len(figures) == len(request.kinds)),
    "colour": (_ALIKE, lambda figures, request: {f.kind.colour for f in figures} == {request.kinds[0].colour}),
    "shape": (_ALIKE, lambda figures, request: {f.kind.shape for f in figures} == {request.kinds[0].shape}),
    "position": ([Request(pair.kinds, direction) for pair in _PAIRS for direction in DIRECTIONS], satisfies),
    "colour binding": (
        [p for p in _PAIRS if p.kinds[0].colour != p.kinds[1].colour and p.kinds[0].shape != p.kinds[1].shape],
        satisfies,
    ),
}


def accuracy(model: IVCoT, task: str, held_out: bool, pictures: int, seed: int = 0) -> float:
    """The share of pictures that pass, over requests that training did or did not include. Each has its own seed."""
    requests, rule = TASKS[task]
    rng = Random(f"{task} {held_out} {seed}")
    pool = [request for request in requests if request.held_out == held_out]
    rng.shuffle(pool)
    passed = 0
    for index in range(pictures):
        request = pool[index % len(pool)]
        (picture,) = model.generate(plain_caption(request), seed=rng.getrandbits(63))
        passed += rule(find_figures(picture), request)
    return passed / pictures


def report(model: IVCoT, pictures: int, seed: int = 0) -> None:
    print("| Task | Trained combinations | Never trained on |\n|---|---:|---:|")
    for task in TASKS:
        seen, unseen = (accuracy(model, task, held_out, pictures, seed) for held_out in (False, True))
        print(f"| {task} | {seen:.3f} | {unseen:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m train.shapes.benchmark", description=__doc__)
    parser.add_argument("--model", default="demo")
    parser.add_argument("--pictures", type=int, default=200, help="for each cell of the table")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with exit_with_message():
        report(IVCoT.load(arguments.model), arguments.pictures, arguments.seed)


if __name__ == "__main__":
    main()
