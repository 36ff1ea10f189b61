"""The time and host memory that loading takes, for full-size models with random weights in the published files."""

import argparse
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

from harness.full_size import write_release
from ivcot_core.loading import hashes
from ivcot_core.loading.catalog import RELEASES
from ivcot_core.pipeline import IVCoT
from train.evaluation.statistics import table

from ..measuring import isolated, machine, status_gb, timed

_PRECISIONS: dict[str, dict[str, Any]] = {
    "float32": {"dtype": torch.float32},
    "bfloat16": {"dtype": torch.bfloat16},
    "fp8": {"dtype": torch.bfloat16, "fp8": True},
    "int8": {"dtype": torch.bfloat16, "int8": True},
}


def _measure(checkpoint: Path, precision: str, cache: str) -> list[str]:
    """Linux keeps no peak of the memory that is not mapped files, so that is read every millisecond."""
    seconds, readings = dict[str, float](), [status_gb("RssAnon")]

    def watch() -> None:
        while not seconds:
            readings.append(status_gb("RssAnon"))
            time.sleep(0.001)

    threading.Thread(target=watch, daemon=True).start()
    with patch.object(hashes, "user_cache", lambda: Path(cache)), timed(seconds, "load"):
        model = IVCoT.load(checkpoint, device="cpu", **_PRECISIONS[precision])
    weights, peak = sum(weight.nbytes for weight in model.network.parameters()) / 1e9, max(readings) - readings[0]
    return [f"{seconds['load']:.1f} s", f"{weights:.1f} GB", f"{peak:.1f} GB", f"{peak / weights:.2f}"]


def _first_and_later(checkpoint: Path, precision: str) -> list[str]:
    """Each in a new process. Only the first hashes the frozen parts."""
    with TemporaryDirectory() as cache:
        first, later = (isolated(_measure, checkpoint, precision, cache) for _ in range(2))
    return [first[0], *later]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.inference.loading", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=RELEASES, default=["openuni-l-1024"])
    parser.add_argument("--precisions", nargs="+", choices=_PRECISIONS, default=list(_PRECISIONS))
    parser.add_argument("--work", type=Path, default=Path("runs/full-size"), help="keeps the files: 8 GB a model")
    arguments, rows = parser.parse_args(), []
    for name in arguments.models:
        checkpoint = isolated(write_release, name, arguments.work / name)
        rows += [[name, kept, *_first_and_later(checkpoint, kept)] for kept in arguments.precisions]
    header = ("Model", "Precision", "First load", "Later", "Weights", "Peak", "Peak / weights")
    print(machine(), table(header, rows), sep="\n")


if __name__ == "__main__":
    main()
