"""A short teaching of the miniature through Python, a running ComfyUI and the command line."""

import argparse
import sys
import tempfile
from pathlib import Path

from harness.comfy_server import inputs_of, workflow
from train import teach
from train.evaluation.statistics import table

from ..interfaces import COLUMNS, serving, through_each
from ..measuring import machine


def _row(effort: float) -> list[object]:
    graph, flags = workflow("teach"), ["--model=demo-base", f"--effort={effort}"]
    inputs_of(graph, "IVCoTTeachPlans")[0]["effort"] = effort
    with tempfile.TemporaryDirectory() as work, serving(Path(work)) as server:
        called, commanded = (f"--out={Path(work, name)}.safetensors" for name in ("called", "commanded"))
        command = [sys.executable, "-m", "train.teach", *flags, commanded]
        return [effort, *through_each(lambda: teach.main([*flags, called]), server, lambda _: graph, command, 1)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.training.interfaces", description=__doc__)
    parser.add_argument("--efforts", type=float, nargs="+", default=[0.01, 0.04], help="default: %(default)s")
    print(machine(), table(("Effort", *COLUMNS), list(map(_row, parser.parse_args().efforts))), sep="\n")


if __name__ == "__main__":
    main()
