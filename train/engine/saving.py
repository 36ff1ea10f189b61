"""Writing a run's saves, snapshots and result. Every process calls each method, since shards have to be gathered."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from accelerate import Accelerator

from ivcot_core.loading.locate import CHECKPOINT_FILE
from ivcot_core.loading.weights import write_safetensors

from .checkpoints import KEPT_SAVES, MOMENT_FILES, SAVE_PARTS, RunFolder
from .consensus import Consensus
from .lineage import Lineage
from .optimizer import Learner
from .recipe import Recipe


@dataclass(frozen=True)
class Saver:
    folder: RunFolder
    lineage: Lineage
    recipe: Recipe
    learner: Learner
    accelerator: Accelerator

    def require_space(self, steps: int, snapshot_every: int) -> None:
        """For all that a run of `steps` steps has yet to write."""
        if self.accelerator.is_main_process:
            saves = max(1, min(steps, KEPT_SAVES + 1) - len(self.folder.saved_steps()))
            snapshots = snapshot_every and steps // snapshot_every - self.learner.steps // snapshot_every
            model = self.learner.trained_bytes + self.lineage.untrained_bytes(self.recipe)
            self.folder.require_space(saves * self._save_bytes() + (1 + snapshots) * model, "the run needs")

    def save(self) -> None:
        learner = self.learner
        if not self.accelerator.is_main_process:
            learner.trained_weights()
            for moment in MOMENT_FILES:
                learner.moments(moment)
            return
        self.folder.require_space(self._save_bytes(), "a save needs")
        with self.folder.new_save(learner.steps) as save:  # one part at a time, to spare host memory
            self.lineage.write(save / CHECKPOINT_FILE, self.recipe, learner.trained_weights(), learner.steps, True)
            for moment, name in MOMENT_FILES.items():
                write_safetensors(save / name, learner.moments(moment))

    def write_model(self, path: Path) -> None:
        """A snapshot or the result."""
        trained = self.learner.trained_weights()
        if self.accelerator.is_main_process:
            self.lineage.write(path, self.recipe, trained, self.learner.steps)

    @contextmanager
    def saving_on_error(self, consensus: Consensus) -> Iterator[None]:
        """Unless all processes know of the error, the main one saves alone: the others may be dead, or be waiting."""
        try:
            yield
        except Exception:
            step, main = self.learner.steps, self.accelerator.is_main_process
            unsaved = main and step not in (0, *self.folder.saved_steps())
            try:
                if consensus.largest(unsaved)[0] if consensus.failed else unsaved and self.learner.can_save_alone:
                    self.save()
                    self.accelerator.print(
                        f"\nSaved step {step}. Once the error is mended, the same command continues."
                    )
                if consensus.failed:  # a launcher kills all its workers soon after the first has ended
                    self.accelerator.wait_for_everyone()
            except Exception as error:  # it must not hide the first
                self.accelerator.print(f"\nStep {step} could not be saved: {error}")
            raise

    def _save_bytes(self) -> int:
        return len(SAVE_PARTS) * self.learner.trained_bytes + self.lineage.untrained_bytes(self.recipe, True)
