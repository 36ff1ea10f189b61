"""Builds the bundled miniature from nothing, in about an hour and a half on one core. Run it again to resume."""

import argparse
import shutil
from pathlib import Path

from ivcot_core import IVCoT
from ivcot_core.errors import exit_with_message
from ivcot_core.files import atomic_write, refuse_existing

from ..evaluation.shapes import run_benchmark, shapes_table
from .phases import Effort, build


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m train.demo", description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs/demo"), help="for every phase (default: %(default)s)")
    parser.add_argument("--out", type=Path, help="also copy the model here, such as ivcot_core/demo.safetensors")
    parser.add_argument("--overwrite", action="store_true", help="replace --out if it exists")
    parser.add_argument("--effort", type=float, default=1.0, help="scales every phase; 0.002 only tries the machinery")
    arguments = parser.parse_args()
    with exit_with_message():
        if arguments.out and not arguments.overwrite:
            refuse_existing(arguments.out, "add --overwrite")
        effort = Effort().scaled(arguments.effort)
        result = build(arguments.work, effort)
        if arguments.out:
            with atomic_write(arguments.out) as partial:
                shutil.copyfile(result, partial)
        print(shapes_table(list(run_benchmark(IVCoT.load(result), effort.scoring, seed=0))))


if __name__ == "__main__":
    main()
