"""The subcommands that measure plans and the miniature. Each imports what it needs when it runs."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import ivcot_core
from ivcot_core.cli.flags import add_models_dir
from ivcot_core.files import refuse_existing
from ivcot_core.limits import check_range
from ivcot_core.loading.catalog import DEMO
from ivcot_core.sampling.options import PRESETS

if TYPE_CHECKING:
    from ...evaluation.ablation.study import Miniature

_MOST_PICTURES = 10_000
_FAILURES_SHOWN = 48


def _shapes(arguments: argparse.Namespace) -> None:
    from ivcot_core.analysis.canvas import save_sheet

    from ..shapes.captions import plain_caption
    from .shapes import run_benchmark, shapes_table

    if arguments.failures:
        refuse_existing(arguments.failures, "delete it")
    model = _model(arguments, fp8=arguments.fp8, int8=arguments.int8)
    outcomes = list(run_benchmark(model, arguments.pictures, arguments.seed, preset=arguments.preset))
    print(shapes_table(outcomes))
    failed = [(f"{o.task}: {plain_caption(o.request)}", [o.picture]) for o in outcomes if not o.passed]
    if arguments.failures and failed:
        refuse_existing(arguments.failures, "delete it")  # it may have appeared meanwhile
        save_sheet(arguments.failures, shown := failed[:: -(-len(failed) // _FAILURES_SHOWN)])
        print(f"{arguments.failures} shows {len(shown)} of the {len(failed)} failures.")


def _plans(arguments: argparse.Namespace) -> None:
    from ...evaluation.statistics import table
    from .plans import measure_plans

    rows = measure_plans(_model(arguments), arguments.pictures, arguments.seed, arguments.only)
    print(table(("Measure", "Rate", "Of"), [(name, rate, rate.tried) for name, rate in rows]))


def _steering(arguments: argparse.Namespace) -> None:
    from ivcot_core.loading.sources import Store

    from ...evaluation.steering import store_steering
    from .swaps import tuning_trials

    refuse_existing(arguments.out, "delete it")
    model = _model(arguments)
    trials = tuning_trials(model, arguments.pictures, arguments.seed, arguments.detector)
    store_steering(model, trials, arguments.model, arguments.out, Store.at(arguments.models_dir))


def miniature() -> "Miniature":
    from .ablation import MINIATURE

    return MINIATURE


def _model(arguments: argparse.Namespace, fp8: bool = False, int8: bool = False) -> "ivcot_core.IVCoT":
    check_range("--pictures", arguments.pictures, 1, _MOST_PICTURES)
    return ivcot_core.IVCoT.load(arguments.model, models_dir=arguments.models_dir, fp8=fp8, int8=int8)


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    def add(name: str, run: object, summary: str, pictures: int, each: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=run)
        command.add_argument("--pictures", type=int, default=pictures, help=f"for each {each} (default: %(default)s)")
        return command

    shapes = add("shapes", _shapes, "score a model of the shapes scenes by the pixel rule", 200, "cell of the table")
    plans = add("plans", _plans, "measure swaps, sketches, random Qs and drawings on the shapes scenes", 200, "measure")
    steering = add(
        "steering", _steering, "find Swap's best steering, and store it in a copy of the model", 100, "setting"
    )
    for command in (shapes, plans, steering):
        command.add_argument("--model", default=DEMO, required=command is steering, help="a name, a file or a hub id")
        add_models_dir(command)
        command.add_argument("--seed", type=int, default=0, help="chooses prompts and noise (default: %(default)s)")
    plans.add_argument("--only", choices=("swaps", "drawings", "sketches", "random"), help="one measure")
    shapes.add_argument("--preset", choices=PRESETS, default="standard", help="default: %(default)s")
    shapes.add_argument("--fp8", action="store_true", help="keep the weights in 8 bits")
    shapes.add_argument("--int8", action="store_true", help="also multiply in 8 bits")
    shapes.add_argument("--failures", type=Path, metavar="PNG", help="write a contact sheet of failed pictures")
    steering.add_argument("--out", type=Path, required=True, metavar="FILE", help="the checkpoint to write")
    steering.add_argument("--detector", help="judges the pictures (default: DETR, or the pixel rule for the miniature)")
