"""All that needs a GPU, in under ten minutes and with no download. Without a GPU, a rehearsal at small size."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import torch


class _Part(NamedTuple):
    command: str
    rehearsal: str  # further flags, on a CPU
    seconds: int  # what a part does not use goes to the next


_SPEED, _SMALL = "benchmarks.inference.speed", "--depth 0.05 --sizes 128 --batches 1 --steps 2 --repeats 1"
_PARTS = (
    _Part(f"{_SPEED} --sizes 1024 --batches 1 --only diffusers default cuda-graphs fast int8", _SMALL, 100),
    _Part("pytest -q -k a_gpu tests/ivcot_core tests/train", "", 130),
    _Part("benchmarks.training.phases", "--depth 0.05 --size 128", 170),
    _Part(f"{_SPEED} --sizes 1024 --batches 1 --only diffusers-compiled compile compile-int8", _SMALL, 170),
)


def _passes(command: str, deadline: float | None) -> bool:
    """A part that overruns is stopped with its workers. What it has printed by then stands."""
    with subprocess.Popen([sys.executable, "-m", *command.split()], start_new_session=True) as process:
        try:
            return process.wait(deadline and deadline - time.monotonic()) == 0
        except subprocess.TimeoutExpired:
            print("Out of time.")
            return False
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    rehearsing, deadline, failed = not torch.cuda.is_available(), time.monotonic(), []
    for part in _PARTS:
        command, deadline = f"{part.command} {part.rehearsal * rehearsing}".strip(), deadline + part.seconds
        print(f"\npython -m {command}", flush=True)
        if not _passes(command, None if rehearsing else deadline):
            failed.append(command)
    if failed:
        sys.exit("\n  ".join(["These did not finish:", *failed]))


if __name__ == "__main__":
    main()
