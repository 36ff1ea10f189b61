"""Builds demo-base or the miniature reasoner from nothing, in an hour or two on one core. It resumes."""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path

from ivcot_core import IVCoT
from ivcot_core.errors import exit_with_message
from ivcot_core.files import atomic_write, refuse_existing
from ivcot_core.reasoning import Reasoner

from ..processes import require_one_process
from .generator.phases import Effort, build
from .reasoner.build import ReasonerEffort, build_reasoner
from .scores.reasoner import topics_table
from .scores.shapes import run_benchmark, shapes_table


def _copy(source: Path, target: Path) -> None:
    """A file, or the files of a folder."""
    pairs = [(file, target / file.name) for file in source.iterdir()] if source.is_dir() else [(source, target)]
    for file, copy in pairs:
        with atomic_write(copy) as partial:
            shutil.copyfile(file, partial)


def _check_out(arguments: argparse.Namespace) -> None:
    if arguments.out and not arguments.overwrite:
        refuse_existing(arguments.out, "add --overwrite")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m train.demo", description=__doc__)
    add = parser.add_argument
    add("miniature", nargs="?", choices=("generator", "reasoner"), default="generator", help="default: %(default)s")
    add("--work", type=Path, default=Path("runs/demo"), help="for every phase (default: %(default)s)")
    add("--out", type=Path, help="also copy it here: a file or folder in ivcot_core/bundled")
    add("--overwrite", action="store_true", help="replace --out if it exists")
    add("--effort", type=float, default=1.0, help="scales every phase; 0.002 only tries the machinery")
    arguments = parser.parse_args(argv)
    with exit_with_message():
        require_one_process()
        _check_out(arguments)
        effort = Effort().scaled(arguments.effort)
        if arguments.miniature == "reasoner":
            result = build_reasoner(arguments.work, ReasonerEffort().scaled(arguments.effort))
        else:
            result = build(arguments.work, effort)
        if arguments.out:
            _check_out(arguments)  # a file may have appeared meanwhile
            _copy(result, arguments.out)
        if arguments.miniature == "reasoner":
            print(topics_table(Reasoner.load(result), effort.scoring, seed=0))
        else:
            print(shapes_table(list(run_benchmark(IVCoT.load(result), effort.scoring, seed=0))))


if __name__ == "__main__":
    main()
