"""Teaching from start to end: draw, judge and train in rounds, then report. Every phase resumes."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from random import Random
from statistics import fmean

from accelerate import Accelerator
from accelerate.utils import gather_object
from PIL import Image

from ivcot_core import IVCoT
from ivcot_core.errors import IVCoTError
from ivcot_core.files import atomic_write, read_text, readable_size
from ivcot_core.images import size_like
from ivcot_core.loading.checkpoint import copy_add_on
from ivcot_core.loading.download_size import download_size
from ivcot_core.loading.sources import Store
from ivcot_core.model.config import Description, Training

from ..data.maps import are_line_drawings
from ..data.settings import LINES, PrepareSettings
from ..data.sketches import PiDiNet
from ..data.sources import first_sketches, list_sources
from ..engine.checkpoints import RunFolder
from ..engine.dataset import SelfDrawn, write_self_drawn
from ..engine.recipe import require_query_count
from ..engine.settings import Stage1, Stage2
from ..evaluation.statistics import Rate, seeds
from ..processes import process_group
from ..records import read_record, require_same, write_record
from . import needs, report
from .phases import JudgeSource, Phases, free_memory
from .pictures import Order
from .progress import Phase, Progress, duration
from .prompts import Prompts
from .recipe import (
    BATCH_SIZE,
    DEFAULT_ROUNDS,
    ENOUGH_PASSED,
    Workload,
    card_gigabytes,
    spare_gigabytes,
    stage_1_settings,
    stage_2_settings,
    stage_settings,
)
from .settings import TeachSettings

FORMAT_VERSION = 1
PROPORTIONS = {(1, 1): 0.8, (3, 2): 0.1, (2, 3): 0.1}


def teach(settings: TeachSettings, choose_judge: Callable[[Description], JudgeSource | None]) -> None:
    """Write the add-on `settings.out`, and print the report."""
    if settings.out.exists() and not (settings.work / report.TEXT_FILE).exists():
        raise IVCoTError(f"{settings.out} already exists. Choose another name, or move it away.")
    if settings.data and not settings.data.exists():
        raise IVCoTError(f"{settings.data} does not exist. --data takes a folder of captioned pictures.")
    if settings.data and settings.work.resolve().is_relative_to(settings.data.resolve()):
        raise IVCoTError(f"--out must lie outside {settings.data}, or the model's pictures would be taken for yours.")
    with process_group(settings.work) as accelerator:
        teaching = _Teaching(settings, accelerator, choose_judge)
        if not settings.out.exists():
            teaching.finish()
        accelerator.print(f"\n{read_text(settings.work / report.TEXT_FILE)}")
        accelerator.print(f"The add-on is {settings.out}. Look at {settings.work / report.SHEET_FILE}.")


class _Teaching:
    def __init__(
        self,
        settings: TeachSettings,
        accelerator: Accelerator,
        choose_judge: Callable[[Description], JudgeSource | None],
    ) -> None:
        self._settings, self._accelerator, self._work = settings, accelerator, settings.work
        self._store = Store.at(settings.models_dir)
        self._progress = Progress(self._work / "progress.json" if accelerator.is_main_process else None)
        if size := download_size(settings.model, self._store):
            self._progress.announce(f"Download: {readable_size(size)} for the model.")
        self._base: IVCoT | None = IVCoT.load(settings.model, device=accelerator.device, models_dir=settings.models_dir)
        network = self._base.network
        self._description = about = network.description
        if about.kind == "stage2" and about.variant != "full":
            raise IVCoTError(f"{settings.model} is the ablation {about.variant}. Teach the model it was made from.")
        if about.kind == "stage1" and (signal := (about.sketch or {}).get("signal", LINES)) != LINES:
            raise IVCoTError(
                f"The Qs of {settings.model} has learned {signal}, and teaching draws {LINES}. Teach the model it was "
                "made from, or go on with `python -m train.stage2`."
            )
        require_query_count(settings.model, about, settings.structural_queries)
        # Every process must choose the same micro-batches.
        card = min(gather_object([card_gigabytes(accelerator.device)]))
        self._spare = spare_gigabytes(network, card, self._base.dtype)
        self._judge = choose_judge(about)
        sketches = settings.sketches
        if sketches == "auto":
            sketches = "edges" if about.vocabulary and not settings.pidinet else "pidinet"
        self._phases = Phases(settings, accelerator, self._progress, self._judge, sketches)
        self._workload = Workload.of(settings, about, judged=bool(self._judge))
        self._prompts = Prompts(network, settings.prompts, self._workload, settings.seed)
        self._trials = report.Trials.of(self._prompts.held_out, about)
        self._identity = {
            **settings.model_dump(
                include={"effort", "rounds", "structural_queries", "lora_rank", "learning_rate", "seed"}
            ),
            "model": network.fingerprint(),
            "judge": self._judge and self._judge.name,
            "sketches": sketches,
            "data": settings.data and settings.data.resolve().name,
            "prompts": hashlib.sha256(json.dumps(self._prompts.users).encode()).hexdigest()[:16],
        }
        if accelerator.is_main_process:
            self._claim()

    def finish(self) -> None:
        data, begun = self._settings.data, any(self._work.glob("round-1/stage2/saves/step-*"))
        if data and not begun:
            self._require_lines(data)
        self._announce_needs()
        if data and begun:
            self._progress.announce("Your pictures count as they were when training began.")
        elif data:
            self._phases.prepare("Preparing your pictures", data, self._work / "data")
        model, drawn = self._settings.model, []
        for number in range(1, self._workload.rounds + 1):
            rate = self._make_data(number, model)
            drawn += [rate] if rate else []
            # A round pays by its judge's pull, and each new teacher passes on a little of its own training's harm.
            nothing_to_gain = rate is not None and rate.share >= ENOUGH_PASSED
            steps = self._workload.stage_2_steps
            if nothing_to_gain:  # this round does the next one's steps too
                steps *= min(self._workload.rounds - number + 1, DEFAULT_ROUNDS)
                self._progress.expect(self._expected_phases(number, steps))
            model = self._train(number, model, steps)
            if nothing_to_gain or (len(drawn) > 1 and drawn[-1].share <= drawn[-2].share):
                break
        self._report(model, drawn)
        if self._accelerator.is_main_process:
            copy_add_on(Path(model), self._settings.out, self._with_record)
        self._accelerator.wait_for_everyone()

    def _require_lines(self, data: Path) -> None:
        if not are_line_drawings(first_sketches(list_sources([str(data)], self._store, self._work), None)):
            raise IVCoTError(
                f"The sketches in {data} do not look like line drawings, and teaching uses nothing else. Move them "
                "away, and it will make its own. To plan in other maps, use `python -m train.prepare --signal NAME` "
                "and the two stages."
            )

    def _claim(self) -> None:
        """Start here, or check that the teaching already here is the same."""
        record = self._work / "teaching.json"
        if record.exists() and any(self._work.glob("*/pictures")):
            require_same(f"The teaching in {self._work} began", read_record(record, FORMAT_VERSION), self._identity)
        write_record(record, FORMAT_VERSION, self._identity)

    def _expected_phases(self, rounds: int, last_steps: int) -> dict[str, Phase]:
        load, trials = self._workload, self._trials
        phases = {"Preparing your pictures": Phase("preparing", 0)}
        for number in range(1, rounds + 1):
            steps = last_steps if number == rounds else load.stage_2_steps
            phases |= {
                f"Round {number}: drawing": Phase("drawing", load.pictures),
                f"Round {number}: judging": Phase("judging", load.pictures * bool(self._judge)),
                f"Round {number}: sketching": Phase("preparing", load.pictures),
                f"Round {number}: stage 1": Phase("stage 1", BATCH_SIZE * load.stage_1_steps * (number == 1)),
                f"Round {number}: stage 2": Phase("stage 2", BATCH_SIZE * steps),
            }
        for name, count in (("base", len(trials.plain)), ("result", len(trials.plain) + len(trials.swaps))):
            phases[f"Report: drawing with the {name}"] = Phase("drawing", count)
            phases[f"Report: judging the {name}"] = Phase("judging", count * bool(self._judge))
        return phases | {"Report: drawing plans": Phase("drawing", len(trials.illustrations))}

    def _announce_needs(self) -> None:
        """Then fetch and try all that later phases need, so that nothing is found missing after hours."""
        assert self._base
        disk = needs.disk_bytes(self._base.network, self._workload, self._settings.lora_rank)
        seconds = needs.seconds_for_a_picture(self._base, self._prompts.held_out[0])
        self._base = None
        self._progress.guess_speeds(seconds / self._accelerator.num_processes)
        self._progress.expect(self._expected_phases(self._workload.rounds, self._workload.stage_2_steps))
        download = (
            f"{readable_size(self._judge.download)} for the judge" if self._judge and self._judge.download else ""
        )
        self._progress.announce(
            f"Download: {download or 'nothing more'}. Disk: {readable_size(disk)}. "
            f"Time: about {duration(self._progress.seconds_left())}."
        )
        if self._accelerator.is_main_process:
            needs.require_disk(self._work, disk)
        import_module("peft")
        if self._phases.sketches == "pidinet":
            PiDiNet(self._settings.pidinet, PrepareSettings.model_fields["detect_size"].default, self._store).load()
        if self._judge:
            free_memory()
            blank = Image.new("RGB", (self._description.size,) * 2)
            self._judge.load(self._accelerator.device).match([blank] * 2, self._prompts.held_out[:1] * 2)
        self._accelerator.wait_for_everyone()

    def _make_data(self, number: int, model: str) -> Rate | None:
        """Draw, judge and prepare a round's pictures. Returns how many the judge passed."""
        name, folder, load = f"Round {number}", self._work / f"round-{number}", self._workload
        drawn = self._phases.draw(f"{name}: drawing", folder, self._orders(number), model)
        scores = self._phases.score(f"{name}: judging", drawn)
        if not RunFolder(folder / "stage2").result.exists():  # preparing reads every picture, even with nothing to do
            self._phases.prepare(f"{name}: sketching", drawn.pictures, data := folder / "data")
            if self._accelerator.is_main_process:
                advantages = _advantages(scores or [0.0] * load.pictures, load.pictures_of_a_prompt)
                samples = zip(drawn.paths, drawn.orders, advantages, strict=True)
                write_self_drawn(data, {f"pictures/{path.name}": SelfDrawn(o.seed, a) for path, o, a in samples})
        self._accelerator.wait_for_everyone()
        return report.passed(scores) if scores else None

    def _train(self, number: int, model: str, steps: int) -> str:
        """The result of teaching `model` a round's pictures."""
        name, folder, load = f"Round {number}", self._work / f"round-{number}", self._workload
        shared = stage_settings(self._settings, self._description, self._spare)
        shared |= {"data": folder / "data", "seed": self._settings.seed + number}
        if number == 1 and load.stage_1_steps:
            first = shared | stage_1_settings(self._description)
            stage_1 = Stage1(model=model, out=folder / "stage1", steps=load.stage_1_steps, **first)
            model = self._phases.train(f"{name}: stage 1", stage_1)
        shared |= stage_2_settings(self._settings, self._description)
        shared |= {"judge_pull": self._judge.pull} if self._judge else {}
        shared |= {"extra_data": self._work / "data"} if self._settings.data else {}
        return self._phases.train(f"{name}: stage 2", Stage2(model=model, out=folder / "stage2", steps=steps, **shared))

    def _orders(self, number: int) -> list[Order]:
        """A prompt's pictures follow each other, and have one size."""
        rng, about = Random(f"round {self._settings.seed} {number}"), self._description
        sizes = [size_like(proportions, about.size, about.size_multiple) for proportions in PROPORTIONS]
        prompts = self._prompts.of_round(number - 1)
        return [
            Order(prompt, seed, size)
            for prompt, size in zip(
                prompts, rng.choices(sizes, list(PROPORTIONS.values()), k=len(prompts)), strict=True
            )
            for seed in seeds(self._workload.pictures_of_a_prompt, rng)
        ]

    def _report(self, result: str, drawn: list[Rate]) -> None:
        folder, trials = self._work / "report", self._trials
        before = self._phases.draw(
            "Report: drawing with the base", folder / "before", trials.plain, self._settings.model
        )
        old = self._phases.score("Report: judging the base", before)
        after = self._phases.draw(
            "Report: drawing with the result", folder / "after", trials.plain + trials.swaps, result
        )
        new = self._phases.score("Report: judging the result", after)
        illustrations = self._phases.draw("Report: drawing plans", folder / "plans", trials.illustrations, result)
        if not self._accelerator.is_main_process:
            return
        text = "With no judge, nothing was measured. Compare the pictures of the sheet."
        if self._judge:
            text = report.measurements(old, new[: len(old)], new[len(old) :], self._judge.name)
            text += f" Of each round's training pictures it passed {', '.join(f'{r.share:.1%}' for r in drawn)}."
        report.write_sheet(self._work / report.SHEET_FILE, before, after, illustrations)
        with atomic_write(self._work / report.TEXT_FILE) as partial:
            partial.write_text(f"{text}\n", "utf-8")

    def _with_record(self, description: Description) -> Description:
        teaching = Training({"command": "teach", **self._identity}, {"pictures_in_a_round": self._workload.pictures})
        runs = (*description.provenance.runs, teaching)
        return replace(description, provenance=replace(description.provenance, runs=runs))


def _advantages(scores: list[float], group: int) -> list[float]:
    """Each score, less the mean of its prompt's `group` pictures."""
    groups = [scores[start : start + group] for start in range(0, len(scores), group)]
    return [score - fmean(alike) for alike in groups for score in alike]
