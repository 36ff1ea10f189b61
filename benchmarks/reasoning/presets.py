"""The fast preset beside the standard one, on the miniature: passes of the model, accuracy and CPU time."""

import argparse
import time
from statistics import fmean
from typing import Any

from ivcot_core.reasoning import Reasoner
from ivcot_core.reasoning.settings import PRESETS
from train.demo.scores.reasoner import run_trials
from train.evaluation.statistics import Rate, table, with_interval

from ..measuring import machine

_CASES: dict[str, dict[str, Any]] = {
    "64/32": {},
    "128/64": {"length": 128, "steps": 64},
    "16/16, with little padding": {"length": 16, "steps": 16},
    "64/32, decoded as MMaDA is": {"prefix_cache": False, "schedule": "uniform"},
}


def _row(reasoner: Reasoner, questions: int, seed: int, options: dict[str, Any]) -> list[str]:
    """Both presets answer the same questions. The time includes drawing each scene and encoding it."""
    runs, seconds = [], []
    for preset in PRESETS:
        start = time.process_time()
        runs.append(run_trials(reasoner, questions, seed, preset=preset, **options))
        seconds.append(time.process_time() - start)
    standard, fast = (fmean(trial.reply.steps for trial in trials) for trials in runs)
    return [
        f"{standard:.0f} to {fast:.1f}",
        f"{standard / fast:.1f}",
        *(f"{Rate.of(trial.answered for trial in trials).share:.3f}" for trials in runs),
        with_interval([new.answered - old.answered for old, new in zip(*runs, strict=True)], "+.3f", -1, 1),
        f"{seconds[0] / seconds[1]:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reasoning.presets", description=__doc__)
    parser.add_argument("--questions", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments, reasoner = parser.parse_args(), Reasoner.load("demo", device="cpu")
    rows = [[name, *_row(reasoner, arguments.questions, arguments.seed, options)] for name, options in _CASES.items()]
    header = ("Length/steps", "Passes", "Times fewer", "Standard", "Fast", "Paired difference", "Times faster")
    print(machine(), table(header, rows), sep="\n")


if __name__ == "__main__":
    main()
