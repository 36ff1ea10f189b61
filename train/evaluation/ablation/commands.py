"""The subcommands for table 3. Each imports what it needs when it runs."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ivcot_core import limits
from ivcot_core.cli.flags import add_models_dir
from ivcot_core.loading.catalog import DEFAULT_JUDGE, DEMO_BASE

from ..paper_commands import PROMPTS_HELP
from . import VARIANTS

if TYPE_CHECKING:
    from .study import Miniature

_RANGES = {"steps": (2, 10**7), "seeds": (1, 100), "seed": (0, 2**62), "pictures": (1, 10_000)}
_RANGES |= {"sampling_steps": (1, limits.MAX_STEPS)}


def _ablation(miniature: Callable[[], "Miniature"], arguments: argparse.Namespace) -> None:
    for name, (least, most) in _RANGES.items():
        if (value := getattr(arguments, name)) is not None:
            limits.check_range(f"--{name.replace('_', '-')}", value, least, most)

    from ...processes import process_group
    from .study import Study
    from .table import ablation_table

    with process_group(arguments.out) as accelerator:
        Study(arguments, miniature(), accelerator).finish()
        if accelerator.is_main_process:
            print(f"\n{ablation_table([arguments.out])}")
            if arguments.geneval or arguments.compbench:
                print(f"Run the official scorers on each model's pictures, then ablation-table {arguments.out}.")


def _table(arguments: argparse.Namespace) -> None:
    from .table import ablation_table

    print(ablation_table(arguments.folders))


def add_commands(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]", miniature: Callable[[], "Miniature"]
) -> None:
    summary = "train the six variants of the paper's table 3 on equal budgets, and measure them"
    command = commands.add_parser("ablation", help=summary, description=summary)
    command.set_defaults(run=partial(_ablation, miniature), in_parallel=True)
    start = command.add_mutually_exclusive_group()
    start.add_argument("--model", default=DEMO_BASE, help="one with no structural queries (default: %(default)s)")
    start.add_argument("--demo", type=Path, metavar="DIR", help="the --work of train.demo, for its model and data")
    add = command.add_argument
    add("--data", type=Path, metavar="DIR", help="from train.prepare; the miniature makes its own")
    add("--out", type=Path, default=Path("runs/ablation"), metavar="DIR", help="the same command resumes")
    add_models_dir(command)

    add = command.add_argument_group("training").add_argument
    add("--variants", nargs="+", choices=VARIANTS, default=VARIANTS, metavar="NAME", help="of %(choices)s")
    add("--steps", type=int, help="in all, for each variant (default: the two stages' own; 200 for the miniature)")
    add("--batch-size", type=int, help="in both stages (default: stage 2's)")
    add("--seeds", type=int, help="runs of each variant (default: 1; 3 for the miniature)")
    add("--seed", type=int, help="of the first of them (default: 42; 0 for the miniature)")
    for stage in ("stage1", "stage2"):
        add(f"--{stage}", metavar="CONFIG", help=f"what train.{stage} takes as --config")

    add = command.add_argument_group("measuring").add_argument
    add("--geneval", type=Path, metavar="FILE", help="draw GenEval's pictures from evaluation_metadata.jsonl")
    add("--compbench", type=Path, metavar="DIR", help="draw T2I-CompBench's pictures from this folder of lists")
    add("--prompts", type=Path, nargs="+", metavar="FILE", help=f"for the judge: {PROMPTS_HELP}")
    add("--judge", default=DEFAULT_JUDGE, help="a hub id or a folder (default: %(default)s)")
    add("--pictures", type=int, help="for each of the judge's prompts (4), or each task of the miniature (40)")
    add("--size", type=int, help="the side of those pictures and the benchmarks' (default: the model's own)")
    add("--sampling-steps", type=int, default=limits.DEFAULT_STEPS, help="for the same (default: %(default)s)")

    summary = "print table 3 from the folders of one ablation or several"
    command = commands.add_parser("ablation-table", help=summary, description=summary)
    command.set_defaults(run=_table)
    command.add_argument("folders", type=Path, nargs="+", metavar="DIR", help="the --out of the ablation command")
