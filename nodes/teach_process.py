"""`python -m train.teach` as a child process, so that training shares neither memory nor modules with ComfyUI."""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from packaging.requirements import Requirement
from pydantic import TypeAdapter

from ..ivcot_core.errors import IVCoTError

WORK_SUFFIX = ".teaching"
_PACK = Path(__file__).parent.parent
# The Python of ComfyUI's portable build ignores both the working folder and PYTHONPATH, so `-m` would find nothing.
_RUN = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module('train.teach', None, '__main__', True)"
_POLL_SECONDS, _SAVE_SECONDS = 0.5, 300


@dataclass(frozen=True)
class Progress:
    """The content of the command's progress.json."""

    phase: str = "Starting"
    done: float = 0.0
    seconds_left: float | None = None
    needs: str | None = None


_PROGRESS = TypeAdapter(Progress)


def _training_requirements() -> dict[str, Requirement]:
    extra = tomllib.loads((_PACK / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]["train"]
    return {requirement.name: requirement for requirement in map(Requirement, extra)}


def require_packages(names: Sequence[str]) -> None:
    """Refuse to start without these packages of the `train` extra, and say how to install them into this Python."""

    def is_met(requirement: Requirement) -> bool:
        try:
            return requirement.specifier.contains(version(requirement.name), prereleases=True)
        except PackageNotFoundError:
            return False

    if unmet := [f'"{r}"' for name, r in _training_requirements().items() if name in names and not is_met(r)]:
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        raise IVCoTError(
            f"Teaching needs {' and '.join(unmet)}. Install with the line below, and press Run again.\n"
            f"{python} -m pip install {' '.join(unmet)}"
        )


def run_teaching(
    out: Path, flags: Sequence[str], environment: Mapping[str, str], watch: Callable[[Progress], object]
) -> None:
    """Run the command to its end. If `watch` raises, the command saves and stops before the exception goes on."""
    python = [sys.executable, "-X", "utf8", *["-s"] * sys.flags.no_user_site]
    command = [*python, "-c", _RUN, str(_PACK), f"--out={out}", *flags, "--hosted"]
    progress_file, progress = out.with_suffix(WORK_SUFFIX) / "progress.json", Progress()
    stale = progress_file.stat().st_mtime_ns if progress_file.exists() else None
    with tempfile.TemporaryFile() as log:  # a pipe would break if ComfyUI died, just as the command was saving
        child = subprocess.Popen(
            command, cwd=_PACK, env={**os.environ, **environment}, stdin=subprocess.PIPE, stderr=log
        )
        try:
            while not _ends_within(child, _POLL_SECONDS):
                with suppress(OSError):  # it is not there yet, or Windows is replacing it
                    if progress_file.stat().st_mtime_ns != stale:
                        progress = _PROGRESS.validate_json(progress_file.read_bytes())
                watch(progress)
        finally:
            _stop(child)
        if child.returncode:
            log.seek(0)
            _explain_failure(child.returncode, log.read().decode(errors="replace"))


def _ends_within(child: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(seconds)
    return child.returncode is not None


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Closing its input tells the command to save and stop."""
    try:
        child.communicate(timeout=_SAVE_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def _explain_failure(code: int, log: str) -> None:
    ending = "\n".join(log.splitlines()[-30:])
    require_packages(re.findall(r"No module named '(\w+)", ending))
    if mistake := re.search(r"^error: (.*)", ending, re.MULTILINE | re.DOTALL):
        raise IVCoTError(mistake[1])
    raise IVCoTError(
        f"Teaching ended with exit code {code}. If no cause is given below, the system may have run out of memory. "
        f"Press Run to continue from its last save.\n{ending}"
    )
