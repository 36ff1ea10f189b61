"""Measures a model: the paper's tables and figures, its steering, the miniature's shapes, or a reasoner's answers."""

import argparse
from collections.abc import Sequence

from ivcot_core.errors import exit_with_message

from .demo.scores import commands as plan_commands
from .demo.scores import reasoner_commands
from .evaluation import paper_commands
from .evaluation.ablation import commands as ablation_commands
from .evaluation.vqa import commands as vqa_commands
from .processes import require_one_process


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m train.evaluate", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    paper_commands.add_commands(commands)
    ablation_commands.add_commands(commands, plan_commands.miniature)
    plan_commands.add_commands(commands)
    vqa_commands.add_commands(commands)
    reasoner_commands.add_commands(commands)
    arguments = parser.parse_args(argv)
    with exit_with_message():
        if "in_parallel" not in arguments:
            require_one_process()
        arguments.run(arguments)


if __name__ == "__main__":
    main()
