"""Having ComfyUI load a model afresh once any of its files has changed, and only then."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..ivcot_core.loading.stamps import Stamp, stamp, watching


class Reloading:
    """A loader's memory of the files that it read. A model's parts are known only once it has been loaded."""

    def __init__(self) -> None:
        self._files: dict[str, dict[Path, Stamp]] = {}
        self._changes: Counter[str] = Counter()

    @contextmanager
    def watching(self, model: str) -> Iterator[None]:
        """Load `model` within this."""
        with watching() as files:
            yield
        self._files[model] = files

    def fingerprint(self, model: str | None) -> int:
        """For `fingerprint_inputs`, which gets None for a name that comes from another node."""
        for name, files in list(self._files.items()):
            if any(stamp(path) != seen for path, seen in files.items()):
                del self._files[name]
                self._changes[name] += 1
        return self._changes[model] if model else self._changes.total()
