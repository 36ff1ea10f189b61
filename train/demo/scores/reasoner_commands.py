"""The subcommands that measure the miniature reasoner. Each imports what it needs when it runs."""

import argparse
from pathlib import Path

import ivcot_core
from ivcot_core.cli.ask import add_reasoner_flags, reasoner_from
from ivcot_core.files import atomic_write, refuse_existing
from ivcot_core.limits import check_range
from ivcot_core.loading.catalog import DEMO

from ...evaluation.vqa.commands import MOST_QUESTIONS, reply_size


def _sights(arguments: argparse.Namespace) -> None:
    check_range("--questions", arguments.questions, 1, MOST_QUESTIONS)
    from .reasoner import topics_table

    print(topics_table(reasoner_from(arguments), arguments.questions, arguments.seed))


def _psp_vrg(arguments: argparse.Namespace) -> None:
    length, steps = reply_size(arguments.size)
    check_range("--questions", arguments.questions, 1, MOST_QUESTIONS)
    if arguments.figure:
        refuse_existing(arguments.figure, "delete it")
    from .reasoner import ablation_figure, ablation_table, run_ablation

    results = run_ablation(reasoner_from(arguments), arguments.questions, arguments.seed, length, steps)
    print(ablation_table(results))
    if arguments.figure:
        refuse_existing(arguments.figure, "delete it")  # it may have appeared meanwhile
        with atomic_write(arguments.figure) as partial:
            ablation_figure(results, steps).save(partial, "PNG")


def _pick_best(arguments: argparse.Namespace) -> None:
    check_range("--batches", arguments.batches, 1, MOST_QUESTIONS)
    from .picking import picking_table

    generator = ivcot_core.IVCoT.load(arguments.generator, device=arguments.device, models_dir=arguments.models_dir)
    print(picking_table(generator, reasoner_from(arguments), arguments.batches, arguments.seed))


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    def command(name: str, summary: str, run: object) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(run=run)
        add_reasoner_flags(added)
        added.add_argument("--seed", type=int, default=0, help="default: %(default)s")
        return added

    add = command("sights", "score the miniature reasoner on unseen drawings", _sights).add_argument
    add("--questions", type=int, default=100, help="of each kind (default: %(default)s)")

    add = command("psp-vrg", "compare decoding with and without PSP and VRG on unseen drawings", _psp_vrg).add_argument
    add("--questions", type=int, default=500, help="default: %(default)s")
    add("--size", default="64/32", metavar="LENGTH/STEPS", help="default: %(default)s")
    add("--figure", type=Path, metavar="FILE", help="a PNG of the answer's step and the PDM curve")

    add = command("pick-best", "compare Pick Best with a random and a perfect pick", _pick_best).add_argument
    add("--generator", default=DEMO, help="a generator of the shapes scenes (default: %(default)s)")
    add("--batches", type=int, default=200, help="of four pictures, for each kind of prompt (default: %(default)s)")
