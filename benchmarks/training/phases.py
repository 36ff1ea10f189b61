"""One step of each phase of teaching, and one of the paper's stage 2, at OpenUni-L-1024's size with random weights."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from harness.random_model import describe_largest, empty_network, random_network
from ivcot_core import IVCoT
from ivcot_core.model.config import Description
from ivcot_core.runtime.devices import default_device
from train import prepare
from train.engine.dataset import SelfDrawn, write_self_drawn
from train.engine.loop import train
from train.engine.settings import Stage1, Stage2
from train.evaluation.statistics import table
from train.teaching.recipe import card_gigabytes, spare_gigabytes, stage_2_settings, stage_settings
from train.teaching.settings import TeachSettings

from ..measuring import isolated, machine, peak_gb, timed

_DEFAULTS = TeachSettings(model="", out=Path("plans.safetensors"))
_CAPTION = "a red cup to the left of a blue bowl"
_CUDA_GIGABYTES = 0.6  # its context, which is outside the allocator
_TEACHING = ("Drawing, one step", "Sketching and encoding", "Stage 1", "Stage 2", "A swap, one step")
_PAPERS = "Stage 2 of all weights"


def _write_base(description: Description, file: Path) -> None:
    device = default_device()
    IVCoT(random_network(torch.bfloat16, device, **vars(description)), device, torch.bfloat16).save(file)


def _phase(name: str, description: Description, work: Path, gigabytes: float) -> tuple[str, str]:
    """The time and peak memory of one picture or sample, with the loading of the model."""
    base, pictures, data, seconds = work / "base.safetensors", work / "pictures", work / "data", dict[str, float]()
    if torch.cuda.is_available() and name != _PAPERS:
        torch.cuda.set_per_process_memory_fraction(
            min(1.0, (gigabytes - _CUDA_GIGABYTES) / card_gigabytes(default_device()))
        )
    spare = spare_gigabytes(empty_network(description).bfloat16(), gigabytes, torch.bfloat16)
    one_step: dict[str, Any] = {"data": data, "steps": 1, "batch_size": 1, "validation_samples": 0, "trackers": ()}
    one_step["validate_every"] = 0
    teaching = stage_settings(_DEFAULTS, description, spare) | one_step
    with timed(seconds, name):
        if name == "Drawing, one step":
            pictures.mkdir()
            IVCoT.load(base).generate(_CAPTION, steps=1)[0].save(pictures / "0.png")
            (pictures / "0.txt").write_text(_CAPTION)
        elif name == "Sketching and encoding":
            prepare.main([str(pictures), f"--model={base}", f"--out={data}", "--sketches=edges"])
            write_self_drawn(data, {"pictures/0.png": SelfDrawn(0, 0.5)})
        elif name == "Stage 1":
            train(Stage1(model=str(base), out=work / "stage1", **teaching))
        elif name == "Stage 2":
            teaching |= stage_2_settings(_DEFAULTS, description)
            train(Stage2(model=str(work / "stage1"), out=work / "stage2", **teaching))
        elif name == _PAPERS:
            train(Stage2(model=str(work / "stage1"), out=work / "all", **one_step))
        else:
            IVCoT.load(work / "stage2").sample(_CAPTION, structure_from="two dogs", steps=1)
    return f"{seconds[name]:.0f} s", f"{peak_gb():.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.training.phases",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--depth", type=float, default=1.0, help="the share of each part's layers to keep")
    parser.add_argument("--size", type=int, default=1024, help="in pixels")
    parser.add_argument("--gigabytes", type=float, default=12.9, help="of the card that teaching may use, on CUDA")
    arguments = parser.parse_args()
    largest = describe_largest(arguments.depth)
    transformer = largest.transformer | {"sample_size": arguments.size // largest.compression}
    description = replace(largest, kind="openuni", structural_queries=0, transformer=transformer)
    header = "Phase", "Time", "Peak memory"
    print(f"{machine()}; depth {arguments.depth}, {arguments.size} px", table(header, []), sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        isolated(_write_base, description, Path(folder, "base.safetensors"))
        for name in (*_TEACHING, _PAPERS):
            row = name, *isolated(_phase, name, description, Path(folder), arguments.gigabytes)
            print(table(header, [row]).splitlines()[-1], flush=True)


if __name__ == "__main__":
    main()
