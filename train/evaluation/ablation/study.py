"""Training and measuring the variants, in one process or several. Each step resumes."""

import argparse
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from accelerate import Accelerator

from ivcot_core import IVCoT, IVCoTError, Judge
from ivcot_core.loading.load import load_network
from ivcot_core.loading.sources import Store
from ivcot_core.model.config import Description

from ...data.preparation import prepare
from ...data.settings import PrepareSettings
from ...engine.checkpoints import RunFolder
from ...engine.dataset import Dataset
from ...engine.flags import parse_settings
from ...engine.loop import Run
from ...engine.settings import Settings, Stage1, Stage2
from ..compbench import prompts as compbench
from ..generate import draw, dtype_for
from ..geneval import prompts as geneval
from ..judged import JUDGED, as_list, judge_folder, read_lists
from ..made_up import made_up_prompts
from ..paper_commands import CATEGORIES
from ..picture_sets import PromptLists
from ..sampling import Sampling
from .budget import Budget, Values
from .folder import START, claim, is_unrecorded, write_shapes_score

_JUDGED_PROMPTS, _JUDGED_PICTURES, _GENEVAL_PICTURES, _COMPBENCH_PICTURES = 200, 4, 4, 10


@dataclass(frozen=True)
class Miniature:
    """What a model with a closed vocabulary gets by default: data, an exact scorer, and a budget of minutes."""

    file_name: str  # of the model in the folder that built it
    write_scenes: Callable[[Path, int], None]
    score: Callable[[IVCoT, int], float]
    pictures: int  # for each task of that score
    steps: int
    seeds: range
    stage_2: Values


class Study:
    def __init__(self, arguments: argparse.Namespace, miniature: Miniature, accelerator: Accelerator) -> None:
        self._arguments, self._accelerator, self._out = arguments, accelerator, arguments.out
        self._model = str(arguments.demo / miniature.file_name) if arguments.demo else arguments.model
        self._data = arguments.data
        if not self._data and arguments.demo and (arguments.demo / "data").is_dir():
            self._data = arguments.demo / "data"
        if not self._data and is_unrecorded(self._out):
            raise IVCoTError(
                f"{self._out} holds runs that were trained on other data. To resume them, add --demo with the --work "
                "of train.demo, such as runs/demo. Or choose another --out."
            )
        network = load_network(self._model, Store.at(arguments.models_dir))
        about, self._fingerprint = network.description, network.fingerprint()
        if about.kind != "openuni":
            base = about.provenance.base
            raise IVCoTError(
                f"{self._model} has been through stage {about.kind[-1]}, and every variant starts before stage 1. "
                f"Give the model that it was made from{f', {base.name}' if base else ''}."
            )
        self._miniature = miniature if about.vocabulary and about.vocabulary.closed else None
        if not (self._data or self._miniature):
            raise IVCoTError(f"Give --data, a folder that train.prepare wrote for {self._model}.")
        self._sampling = Sampling(arguments.size, arguments.sampling_steps)
        self._sets = self._picture_sets(about)

    def finish(self) -> None:
        arguments, main = self._arguments, self._accelerator.is_main_process
        budget = self._budget()
        plans = [
            budget.runs(self._out, variant, seed) for seed in self._seeds(budget) for variant in arguments.variants
        ]
        if self._miniature and not self._data:
            self._prepare_scenes(self._miniature, budget.steps * budget.first["batch_size"])
        if is_unrecorded(self._out):  # its runs refuse a mistaken command before that is recorded
            for settings in chain(*plans):
                if RunFolder(settings.out).begun():
                    Run(settings, Dataset(settings), self._accelerator)
        self._accelerator.wait_for_everyone()
        if main:
            claim(self._out, {"model": self._fingerprint, **budget.data_fingerprints(), **budget.record})
        self._measure(self._model, self._out / START)  # first, so that a fault in measuring shows before any training
        for runs in plans:
            for settings in runs:
                self._train(settings)
            self._measure(str(runs[-1].out), runs[-1].out)

    def _seeds(self, budget: Budget) -> range:
        usual = self._miniature.seeds if self._miniature else range(42, 43)
        first = budget.second.get("seed", usual.start) if self._arguments.seed is None else self._arguments.seed
        return range(first, first + (self._arguments.seeds or len(usual)))

    def _budget(self) -> Budget:
        arguments, miniature = self._arguments, self._miniature
        shared = ["--model", self._model, "--data", str(self._data or self._out / "data"), "--out", str(self._out)]
        shared += [word for folder in arguments.models_dir or () for word in ("--models-dir", str(folder))]
        shared += ["--batch-size", str(arguments.batch_size)] * (arguments.batch_size is not None)
        first, second = (
            parse_settings(kind, shared + (["--config", file] if file else [])).model_dump(exclude_unset=True)
            for kind, file in ((Stage1, arguments.stage1), (Stage2, arguments.stage2))
        )
        if first.get("trackers") or second.get("trackers"):
            raise IVCoTError("An ablation logs to no tracker. Take trackers out of the stages' files.")
        if miniature is None:
            return Budget.of(first, second, arguments.steps)
        in_files = {"steps", "epochs"} & {*first, *second}
        if in_files and not (self._data or arguments.steps):
            raise IVCoTError("Give the length as --steps, since it decides how many scenes are made.")
        return Budget.of(first, miniature.stage_2 | second, arguments.steps or (None if in_files else miniature.steps))

    def _picture_sets(self, model: Description) -> dict[str, PromptLists]:
        """What each model draws, by the name of its folder."""
        arguments, pictures = self._arguments, self._arguments.pictures or _JUDGED_PICTURES
        sets: dict[str, PromptLists] = {}
        if arguments.prompts:
            sets[JUDGED] = read_lists(arguments.prompts, pictures)
        elif not (self._miniature or arguments.geneval or arguments.compbench):
            sets[JUDGED] = {"made-up": as_list("made-up", made_up_prompts(model, _JUDGED_PROMPTS, 0), pictures)}
        if JUDGED in sets:
            Judge.missing_bytes(arguments.judge, models_dir=arguments.models_dir)  # refuses an unknown one now
        if arguments.geneval:
            sets[geneval.GENEVAL] = {geneval.GENEVAL: geneval.read_prompts(arguments.geneval, _GENEVAL_PICTURES)}
        if folder := arguments.compbench:
            sets[compbench.COMPBENCH] = {c: compbench.read_prompts(folder, c, _COMPBENCH_PICTURES) for c in CATEGORIES}
        return sets

    def _prepare_scenes(self, miniature: Miniature, count: int) -> None:
        scenes, models_dir = self._out / "scenes", self._arguments.models_dir
        if self._accelerator.is_main_process and not scenes.exists():
            miniature.write_scenes(scenes, count)
        self._accelerator.wait_for_everyone()
        settings = PrepareSettings(
            sources=(str(scenes),), model=self._model, out=self._out / "data", models_dir=models_dir
        )
        prepare(settings, self._accelerator)

    def _train(self, settings: Settings) -> None:
        """A finished run's saves are deleted: at the paper's size, six runs' would take 260 GB."""
        self._accelerator.free_memory()
        self._accelerator.print(f"\nTraining {settings.out}")
        Run(settings, Dataset(settings), self._accelerator).finish()
        self._accelerator.wait_for_everyone()
        if self._accelerator.is_main_process:
            shutil.rmtree(settings.out / "saves", ignore_errors=True)

    def _measure(self, name: str, folder: Path) -> None:
        arguments, accelerator = self._arguments, self._accelerator
        accelerator.free_memory()
        # One table needs one precision, so every model keeps to that of the first pictures.
        begun = (dtype_for(benchmark, self._out / START / benchmark, accelerator.device) for benchmark in self._sets)
        dtype = next(filter(None, begun), None)
        model = IVCoT.load(name, device=accelerator.device, dtype=dtype, models_dir=arguments.models_dir)
        for benchmark, lists in self._sets.items():
            draw(benchmark, lists, model, name, self._sampling, folder / benchmark, accelerator)
        if self._miniature and accelerator.is_main_process:
            pictures = arguments.pictures or self._miniature.pictures
            write_shapes_score(folder, self._miniature.score(model, pictures), pictures)
        del model
        if JUDGED in self._sets:
            judge_folder(folder / JUDGED, self._sets[JUDGED], arguments.judge, arguments.models_dir, accelerator)
        accelerator.wait_for_everyone()
