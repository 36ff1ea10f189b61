"""Builds the bundled miniature from nothing, in about an hour on two cores. Run it again to resume."""

import argparse
from dataclasses import dataclass, fields
from pathlib import Path
from random import Random

import torch
from diffusers import AutoencoderDC

from ivcot_core import IVCoT
from ivcot_core.checkpoint import write_checkpoint
from ivcot_core.errors import exit_with_message
from ivcot_core.files import refuse_existing
from ivcot_core.loading import CHECKPOINT_FILE

from .. import prepare
from ..loop import train
from ..settings import Stage1, Stage2
from ..shapes import benchmark
from .autoencoder import train_autoencoder
from .base import train_base
from .dataset import write_scenes


@dataclass(frozen=True)
class Effort:
    """Steps for each part, scenes for the two stages, and pictures for each score."""

    autoencoder: int = 5000
    reader: int = 1200
    generator: int = 6500
    scenes: int = 24000
    stage1: int = 500
    stage2: int = 2000
    scoring: int = 200

    def scaled(self, share: float) -> "Effort":
        return Effort(*(max(1, round(getattr(self, field.name) * share)) for field in fields(self)))


def build(work: Path, effort: Effort) -> Path:
    """Each phase leaves its result in `work`, and is passed over if that is already there."""
    vae, base, scenes, data = work / "vae", work / "base.safetensors", work / "scenes", work / "data"
    if not vae.exists():
        torch.manual_seed(0)
        train_autoencoder(effort.autoencoder, Random(0)).save_pretrained(vae.with_suffix(".partial"))
        vae.with_suffix(".partial").rename(vae)
    if not base.exists():
        torch.manual_seed(0)
        network = train_base(AutoencoderDC.from_pretrained(vae), effort.reader, effort.generator, Random(1))
        write_checkpoint(base, network.description, network.tokenizer.serialized, network.state_dict())
    if not scenes.exists():
        write_scenes(scenes, effort.scenes, Random(2))
    prepare.main([str(scenes), "--model", str(base), "--out", str(data)])
    first, second = work / "stage1", work / "stage2"
    train(Stage1(model=str(base), data=data, out=first, steps=effort.stage1, batch_size=32, learning_rate=1e-2))
    train(Stage2(model=str(first), data=data, out=second, steps=effort.stage2, batch_size=32, learning_rate=5e-4))
    return second / CHECKPOINT_FILE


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
        model = IVCoT.load(build(arguments.work, effort), dtype=torch.float32)
        if arguments.out:
            model.save(arguments.out, overwrite=True)
        benchmark.report(model, effort.scoring)


if __name__ == "__main__":
    main()
