"""The subcommand that scores a reasoner on its paper's benchmarks. It imports what it needs when it runs."""

import argparse
import re
from pathlib import Path

from ivcot_core.cli.ask import add_reasoner_flags, reasoner_from
from ivcot_core.errors import IVCoTError
from ivcot_core.limits import check_range
from ivcot_core.reasoning.settings import Settings

_BENCHMARKS = ("m3cot", "scienceqa", "mmbench", "vstar")
_TABLE_1 = ("ddcot", "ccot", "entropy", "margin", "confidence", "confidence+psp", "confidence+psp+vrg")
_GRID = ("64/32", "128/64", "256/128")
MOST_QUESTIONS = 1_000_000


def reply_size(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise IVCoTError(f"A size is a length and its steps, such as 64/32, not {text}.")
    settings = Settings(length=int(found[1]), steps=int(found[2]))
    return settings.length, settings.steps


def _answers(arguments: argparse.Namespace) -> None:
    from ivcot_core.loading.sources import Store

    from .datasets import DATASETS, download_dataset, read_dataset
    from .methods import decoding_options

    grid, dataset = list(map(reply_size, arguments.grid)), DATASETS[arguments.benchmark]
    check_range("--limit", arguments.limit, 1, MOST_QUESTIONS)
    for method in arguments.methods:
        decoding_options(method)
    rows = list(read_dataset(dataset, arguments.data or download_dataset(dataset, Store.at(arguments.models_dir))))
    if not (items := [item for item in rows if item.picture]):
        raise IVCoTError(f"None of the {len(rows):,} questions has a picture.")

    from .run import begun_in_float32, run_benchmark

    print(f"{arguments.benchmark}: {len(items):,} questions, leaving out {len(rows) - len(items):,} with no picture.")
    if not arguments.dtype and begun_in_float32(arguments.out):
        arguments.dtype = "float32"
    reasoner = reasoner_from(arguments)
    print(
        run_benchmark(reasoner, items, arguments.methods, grid, arguments.out, arguments.limit, arguments.second_pass)
    )


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "score a reasoner on one of its paper's benchmarks"
    command = commands.add_parser("answers", help=summary, description=summary)
    command.set_defaults(run=_answers)
    add_reasoner_flags(command)
    add = command.add_argument
    add("benchmark", choices=_BENCHMARKS)
    add("--out", type=Path, required=True, metavar="DIR", help="run the same command again to resume")
    add("--data", type=Path, nargs="+", metavar="FILE", help="Parquet or JSON lines (default: download the split)")
    add("--methods", nargs="+", default=_TABLE_1, metavar="METHOD", help=f"default: {' '.join(_TABLE_1)}")
    add("--grid", nargs="+", default=_GRID, metavar="LENGTH/STEPS", help=f"default: {' '.join(_GRID)}")
    add("--limit", type=int, default=MOST_QUESTIONS, metavar="N", help="only the first N questions")
    add("--second-pass", action="store_true", help="ask for the letter in a two-token reply after the reasoning")
