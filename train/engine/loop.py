"""The one training loop behind stage 1, stage 2 and the ablations."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from tqdm import tqdm

from ivcot_core.errors import IVCoTError
from ivcot_core.model.config import Config, Description
from ivcot_core.model.network import Network
from ivcot_core.runtime.precision import Precision, in_memory

from ..processes import process_group
from .batches import BatchLoader, Schedule
from .checkpoints import RunFolder
from .compatibility import check_signals, described_for
from .dataset import Dataset
from .lineage import Lineage
from .lora import to_peft
from .mixing import mixing_for
from .monitor import Monitor, grid_rows, require_trackers
from .objective import PRECISIONS, Objective
from .optimizer import Learner
from .recipe import Recipe, recipe_for
from .saving import Saver
from .settings import Settings, Stage1

# Latents x width x layers in one pass: two pictures of OpenUni-L-1024, which suits both an A800 and stage 1 in 24 GB.
_PASS_BUDGET = 2 * 1024 * 2240 * 20
# What terminals and job schedulers send before they end a process. Each system has some of them.
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGBREAK")


def train(settings: Settings) -> None:
    require_trackers(settings.trackers)
    data = Dataset(settings)
    with process_group(settings.out, settings.trackers) as accelerator:
        Run(settings, data, accelerator).finish()


def _precision(settings: Settings, device: torch.device, begun: Config) -> str:
    """`auto` is the device's best, unless the run has begun: `begun` is then its identity, and it keeps its own."""
    precision = begun.get("precision") if settings.precision == "auto" else settings.precision
    if precision in PRECISIONS:
        return precision
    best = next(name for name, each in PRECISIONS.items() if each == Precision.on(device))
    # Release 0.1.0 recorded `auto`, which was float32 on all but CUDA devices that have bfloat16.
    return best if not begun or (best, device.type) == ("bfloat16", "cuda") else "float32"


def _micro_batch_size(description: Description, data: Dataset) -> int:
    sana, latents = description.transformer, (max(part.size for part in data.parts) // description.size_multiple) ** 2
    return max(
        1, _PASS_BUDGET // (latents * sana["num_attention_heads"] * sana["attention_head_dim"] * sana["num_layers"])
    )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Signals are only noted, so that the loop can save between two steps. Under nohup, SIGHUP stays ignored."""
    received: list[int] = []
    known = [s for s in signal.Signals if s.name in _STOP_SIGNALS]
    handled = [s for s in known if s.name != "SIGHUP" or signal.getsignal(s) != signal.SIG_IGN]
    previous = {s: signal.signal(s, lambda number, _: received.append(number)) for s in handled}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class Run:
    """One stage's training, in a group of processes that already exists."""

    def __init__(self, settings: Settings, data: Dataset, accelerator: Accelerator) -> None:
        self._data, self._accelerator, self._folder = data, accelerator, RunFolder(settings.out)
        # The machines may differ, and all must compute alike.
        (precision,) = broadcast_object_list([_precision(settings, accelerator.device, self._folder.begun())])
        self._settings = settings = settings.model_copy(update={"precision": precision})
        self._precision = PRECISIONS[precision]
        self._lineage = lineage = Lineage(settings, self._precision.dtype)
        recipe = recipe_for(settings, lineage.network, bool(data.self_drawn))
        description = described_for(data, recipe)
        if recipe.sketch_weight:
            check_signals(settings, data, lineage.network.description)
        # A run that release 0.1.0 began in this way may still end.
        if isinstance(settings, Stage1) and description.kind == "stage2" and not self._folder.has_progress():
            raise IVCoTError(
                f"{settings.model} has had stage 2, and stage 1 would turn its Qs into one that ruins its pictures. "
                "To go on training it, give it to `python -m train.stage2`."
            )
        self._tokenizer = lineage.network.tokenizer.serialized
        self._mixing = mixing_for(settings, data.captions, description.vocabulary)
        self._steps = settings.total_steps(len(data.training))
        identity = {**settings.decisive(), "steps": self._steps, "model": lineage.fingerprint}
        identity |= {**data.identity, "recombinations": self._mixing.fingerprint}
        if accelerator.is_main_process:
            identity = self._folder.check(identity, settings)
            self._folder.discard_leftovers()
            lineage.remember_base()
        (identity,) = broadcast_object_list([identity])
        self._identity, self._extended_at = identity, identity.get("extended_at", [0])[-1]
        description = lineage.recorded(description, identity, data)
        self._recipe: Recipe = replace(recipe, description=description, adapters=lineage.adapters)

    def finish(self, on_step: Callable[[int], object] = lambda step: None) -> None:
        """Train from wherever the run stands to its end."""
        folder, main = self._folder, self._accelerator.is_main_process
        done = folder.latest_whole_save() if main and not folder.is_finished(self._steps) else None
        (done,) = broadcast_object_list([done])
        if done is None:
            self._accelerator.print(f"This run is finished: {folder.result}")
            return
        if self._mixing.coverage is not None:
            self._accelerator.print(f"Recombinations cover {self._mixing.coverage:.1%} of the captions.")
        network, learner = self._build()
        if main:
            self._data.check(network.tokenizer)
        rows = grid_rows(network, self._data.validation, self._settings.sample_prompts)
        if done:
            self._restore(learner, done)
        saver = Saver(folder, self._lineage, self._recipe, learner, self._accelerator)
        saver.require_space(self._steps, self._settings.snapshot_every)
        with _deferred_signals() as signals:
            monitor = Monitor(self._accelerator, network, self._data.validation, rows, folder.path, done)
            if main:
                folder.claim(self._identity, self._settings)
            with saver.saving_on_error(learner.consensus):
                self._train(learner, monitor, saver, signals, on_step)
            saver.write_model(folder.result)
            if main:
                print(f"Wrote {folder.result}")
            (stop,) = learner.consensus.largest(max(signals, default=0))
            if stop:  # a caller must not go on to its next stage
                sys.exit(128 + stop)

    def _restore(self, learner: Learner, step: int) -> None:
        save = self._folder.read_save(step)
        learner.restore(save | {"weights": to_peft(save["weights"], self._recipe.lora_rank)}, step)
        self._accelerator.print(f"Continuing from step {step}.")

    def _build(self) -> tuple[Network, Learner]:
        settings, accelerator, description = self._settings, self._accelerator, self._recipe.description
        device, dtype = accelerator.device, self._precision.dtype
        if accelerator.is_main_process:  # it writes the result from these, hours after they were read
            self._recipe.weights.update({name: in_memory(weight) for name, weight in self._recipe.weights.items()})
        network = Network.assemble(description, self._tokenizer, self._recipe.weights, settings.model)
        if accelerator.is_main_process:
            network.vae.to(device, dtype)
        torch.manual_seed(settings.seed)  # LoRA's initial values
        micro = settings.micro_batch_size or _micro_batch_size(description, self._data)
        loader = BatchLoader(
            self._data, network.tokenizer, micro, accelerator.process_index, accelerator.num_processes, device
        )
        objective = Objective(network, self._recipe, self._precision)
        return network, Learner(objective, loader, settings, accelerator, dtype)

    def _train(
        self, learner: Learner, monitor: Monitor, saver: Saver, signals: list[int], on_step: Callable[[int], object]
    ) -> None:
        settings, steps, done, saved_at = self._settings, self._steps, learner.steps, time.monotonic()
        schedule = Schedule(self._data.training, settings.batch_size, self._mixing, settings.seed, settings.sigma_shift)
        quiet = not self._accelerator.is_main_process
        with tqdm(desc=f"stage {settings.stage}", initial=done, total=steps, disable=quiet, mininterval=1) as progress:
            if learner.consensus.largest(not quiet and not self._folder.snapshot(done).exists())[0]:
                self._snapshot(saver, done)  # an error may have saved this step before its snapshot
            for step in range(done + 1, steps + 1):
                rate = settings.rate_at(step - 1, steps, self._extended_at)
                losses = learner.step(schedule.draws(step - 1), rate)
                with learner.consensus.sharing_errors():
                    monitor.log(step, "train", {**losses, "learning_rate": rate})
                    progress.set_postfix(losses, refresh=False)
                    progress.update()
                    on_step(step)
                self._snapshot(saver, step)
                stop, due = learner.consensus.largest(
                    max(signals, default=0), time.monotonic() - saved_at > 60 * settings.save_minutes
                )
                if stop or due or step % settings.save_every == 0 or step == steps:
                    saver.save()
                    self._accelerator.wait_for_everyone()
                    saved_at = time.monotonic()
                if stop and step < steps:
                    self._accelerator.print(f"\nSaved step {step}. Run the same command to continue.")
                    sys.exit(128 + stop)
                if not stop and settings.validate_every and (step % settings.validate_every == 0 or step == steps):
                    shown = ", ".join(f"{term} {loss:.4f}" for term, loss in monitor.validate(learner, step).items())
                    self._accelerator.print(f"\nValidation loss at step {step}: {shown}")

    def _snapshot(self, saver: Saver, step: int) -> None:
        if step and (every := self._settings.snapshot_every) and step % every == 0:
            saver.write_model(self._folder.snapshot(step))
