"""A run's folder: what it was started with, its saves, snapshots and result. docs/training.md has the format."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ivcot_core.errors import IVCoTError
from ivcot_core.loading.catalog import refuse_demo_1_mismatch
from ivcot_core.loading.locate import CHECKPOINT_FILE
from ivcot_core.loading.weights import Weights, read_metadata, read_safetensors
from ivcot_core.model.config import Config

from ..records import read_record, require_same, write_record
from .settings import Settings

FORMAT_VERSION = 1
MOMENT_FILES = {moment: f"{moment}.safetensors" for moment in ("exp_avg", "exp_avg_sq")}  # of AdamW
SAVE_PARTS = ("weights", *MOMENT_FILES)
KEPT_SAVES = 2
_RETIRED = ("ghosts", "semantic_dropout")  # settings that runs of release 0.1.0 may have


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.result = path, path / CHECKPOINT_FILE
        self._record, self._saves, self._snapshots = path / "run.json", path / "saves", path / "snapshots"

    def check(self, identity: Config, settings: Settings) -> Config:
        """Check that any run already here is the same. Returns its identity, with any extensions, and changes nothing.

        A setting that is newer than the run counts as having had its default.
        """
        if begun := self.begun():
            subject = f"The run in {self.path} was made"
            refuse_demo_1_mismatch(begun.get("model"), identity["model"], f"{subject} with another model")
            stored = settings.defaults() | begun
            if stored["precision"] == "auto":  # release 0.1.0 did not record what that came to
                stored["precision"] = identity["precision"]
            steps, extensions = identity["steps"], begun.get("extended_at", [])
            resized = isinstance(stored["steps"], int) and (
                steps > stored["steps"] or (extensions and stored["steps"] > steps >= self.latest_whole_save())
            )
            require_same(subject, stored, identity | ({"steps": stored["steps"]} if resized else {}))
            if retired := [name for name in _RETIRED if begun.get(name)]:
                print(f"The run goes on without {' and '.join(retired)}, which this release no longer has.")
            if resized:
                done = self._extension_start(stored["steps"], extensions, settings)
                extensions = [step for step in extensions if step < done] + [done] * (done < steps)
            return identity | ({"extended_at": extensions} if extensions else {})
        if self.has_progress():
            raise IVCoTError(f"{self.path} holds a model that no run here made. Choose another --out.")
        if self._record.exists():
            read_record(self._record, FORMAT_VERSION)  # refuses a file that is someone else's
        return identity

    def _extension_start(self, steps: int, extensions: list[int], settings: Settings) -> int:
        """For a run of `steps` steps. An extension that has saved nothing yet can be taken back without --extend."""
        if not (settings.extend or self.latest_whole_save() in extensions):
            raise IVCoTError(
                f"The run in {self.path} was made with {steps} steps. Add --extend to change its length, or choose "
                "another --out."
            )
        if not (done := self.latest_whole_save()):
            raise IVCoTError(
                f"The run in {self.path} has no save to go on from. Give its model as the --model of a new run."
            )
        return done

    def claim(self, identity: Config, settings: Settings) -> None:
        """Record a new run or a new length, once nothing stands in its way. An earlier result becomes a snapshot."""
        if (steps := self.begun().get("steps", 0)) == identity["steps"]:
            return
        if self.result.exists():
            self._snapshots.mkdir(exist_ok=True)
            print(f"The earlier result is kept as {self.result.replace(self.snapshot(steps))}.")
        write_record(self._record, FORMAT_VERSION, {"identity": identity, "settings": settings.model_dump(mode="json")})

    def is_finished(self, steps: int) -> bool:
        return self.result.exists() and self.begun().get("steps") == steps

    def has_progress(self) -> bool:
        return self.result.exists() or bool(self.saved_steps()) or any(self._snapshots.glob("step-*"))

    def begun(self) -> Config:
        """The identity of the run that is under way or finished here; empty if there is none."""
        if not (self._record.exists() and self.has_progress()):
            return {}
        if not isinstance(identity := read_record(self._record, FORMAT_VERSION).get("identity"), dict):
            raise IVCoTError(f"{self._record} is damaged. Choose another --out.")
        return identity

    def predates(self, name: str) -> bool:
        """Whether a run is under way here that began before its identity had this entry."""
        return bool(begun := self.begun()) and name not in begun

    def snapshot(self, step: int) -> Path:
        return self._snapshots / f"step-{step:08}.safetensors"

    def saved_steps(self) -> list[int]:
        """Oldest first."""
        return sorted(int(path.name[5:]) for path in self._saves.glob("step-" + "[0-9]" * 8))

    def require_space(self, size: int, purpose: str) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        if (free := shutil.disk_usage(self.path).free) < size:
            raise IVCoTError(
                f"{self.path} has {free / 1e9:.2f} GB free, and {purpose} {size / 1e9:.2f} GB. Free some space and "
                "run the same command again; it continues from the last save."
            )

    def read_save(self, step: int) -> dict[str, Weights]:
        return {part: read_safetensors(path)[0] for part, path in self._files(step).items()}

    def latest_whole_save(self) -> int:
        """Its step, or 0 for a run that has none yet."""
        steps = self.saved_steps()
        for step in reversed(steps):
            try:
                for path in self._files(step).values():
                    read_metadata(path)
            except (IVCoTError, FileNotFoundError) as error:
                if step == steps[0]:
                    raise IVCoTError(f"No save in {self._saves} can be read: {error}") from error
                print(f"The save of step {step} is damaged; continuing from the one before.")
            else:
                return step
        return 0

    @contextmanager
    def new_save(self, step: int) -> Iterator[Path]:
        """A folder to fill. It gets its name only when it is complete, and only then is an older save deleted."""
        self.discard_leftovers()
        partial = self._saves / ".partial"
        try:
            yield partial
            if self._save(step).exists():  # a damaged one, which the run has caught up with
                self._delete(step)
            partial.rename(self._save(step))
            for old in [saved for saved in self.saved_steps() if saved <= step][:-KEPT_SAVES]:
                self._delete(old)
        finally:
            self.discard_leftovers()

    def discard_leftovers(self) -> None:
        """What a kill in the middle of writing or deleting a save leaves behind."""
        for name in (".partial", ".deleted"):
            shutil.rmtree(self._saves / name, ignore_errors=True)

    def _files(self, step: int) -> dict[str, Path]:
        """Release 0.1.0 saved the bare trained weights in the place of a model."""
        save = self._save(step)
        weights = bare if (bare := save / "weights.safetensors").exists() else save / CHECKPOINT_FILE
        return {"weights": weights} | {moment: save / name for moment, name in MOMENT_FILES.items()}

    def _delete(self, step: int) -> None:
        shutil.rmtree(self._save(step).rename(self._saves / ".deleted"))

    def _save(self, step: int) -> Path:
        return self._saves / f"step-{step:08}"
