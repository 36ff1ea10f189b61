"""Timing one job through Python, a running ComfyUI and the command line."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from uuid import uuid4

from harness.comfy_server import comfyui
from ivcot_core.runtime.devices import default_device

from .measuring import timed

COLUMNS = "Python", "ComfyUI", "Command"
IVCOT = Path(sys.executable).with_name("ivcot")


def serving(base: Path) -> AbstractContextManager[Any]:
    """ComfyUI on the device that Python and the command choose."""
    return comfyui(base, ["--cpu"] * (default_device().type == "cpu"))


def fresh_copy(file: Path) -> str:
    """The name of a copy of an input file, which ComfyUI must read again."""
    return Path(shutil.copy(file, file.with_stem(uuid4().hex))).name


def python_seconds(job: Callable[[], object]) -> float:
    seconds: dict[str, float] = {}
    with timed(seconds, "job"):
        job()
    return seconds["job"]


def comfyui_seconds(server: Any, graph: dict[str, Any]) -> float:
    result = server.run(graph)
    assert result.status == "execution_success", result.error
    time.sleep(1)  # ComfyUI collects its garbage after a run, and would slow the next
    return result.seconds


def command_seconds(command: Sequence[object]) -> float:
    return python_seconds(lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True))


def through_each(
    python: Callable[[], object],
    server: Any,
    graph: Callable[[int], dict[str, Any]],
    command: Sequence[object] | None,
    trials: int = 3,
) -> list[str]:
    """Medians, and one run of the command. Each trial needs a graph of its own, or ComfyUI reuses its result."""
    pairs = [(python_seconds(python), comfyui_seconds(server, graph(t))) for t in range(trials)]
    medians = [f"{statistics.median(seconds):.2f} s" for seconds in zip(*pairs, strict=True)]
    return [*medians, f"{command_seconds(command):.2f} s" if command else ""]
