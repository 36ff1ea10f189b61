"""The four kinds of work in teaching. Each loads only the model that it needs, shows its progress, and resumes."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from accelerate import Accelerator

from ivcot_core import IVCoT

from ..data.preparation import prepare
from ..data.settings import LINES, PrepareSettings
from ..engine.checkpoints import RunFolder
from ..engine.dataset import Dataset
from ..engine.loop import Run
from ..engine.settings import Settings
from .pictures import Order, PictureFolder, Scorer
from .progress import Progress
from .settings import TeachSettings


@dataclass(frozen=True)
class JudgeSource:
    """A judge that is loaded only while it works, as it may not fit beside the model."""

    name: str
    load: Callable[[torch.device], Scorer]
    download: int = 0  # in bytes
    pull: float = 0.3  # a wrong score pulls as hard as a right one, so only an exact rule gets more


def free_memory() -> None:
    """Of the last phase's model, before the next is loaded."""
    gc.collect()
    torch.cuda.empty_cache()


@dataclass(frozen=True)
class Phases:
    """Every process calls each of these, with the `name` that `progress` knows the phase by."""

    settings: TeachSettings
    accelerator: Accelerator
    progress: Progress
    judge: JudgeSource | None
    sketches: Literal["pidinet", "edges"]

    def draw(self, name: str, folder: Path, orders: list[Order], model: str) -> PictureFolder:
        free_memory()
        pictures, device = PictureFolder(folder, orders, self.accelerator), self.accelerator.device
        with self.progress.phase(name) as update:
            pictures.draw(lambda: IVCoT.load(model, device=device, models_dir=self.settings.models_dir), update)
        return pictures

    def score(self, name: str, pictures: PictureFolder) -> list[float]:
        """With no judge there are no scores."""
        if not (judge := self.judge):
            return []
        free_memory()
        with self.progress.phase(name) as update:
            return pictures.judge(lambda: judge.load(self.accelerator.device), update)

    def prepare(self, name: str, source: Path, out: Path) -> None:
        free_memory()
        shared = self.settings.model_dump(include={"model", "models_dir", "pidinet"})
        settings = PrepareSettings(sources=(str(source),), out=out, sketches=self.sketches, signal=LINES, **shared)
        with self.progress.phase(name):
            prepare(settings, self.accelerator)

    def train(self, name: str, stage: Settings) -> str:
        """The stage's result."""
        if (result := RunFolder(stage.out).result).exists():
            return str(result)
        free_memory()
        with self.progress.phase(name) as update:
            Run(stage, Dataset(stage), self.accelerator).finish(lambda step: update(step / (stage.steps or step)))
        self.accelerator.free_memory()
        self.accelerator.wait_for_everyone()
        return str(result)
