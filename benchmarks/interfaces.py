"""Timing one job through Python, a running ComfyUI and the command line."""

import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .measuring import timed

COLUMNS = "Python", "ComfyUI", "Command"
IVCOT = Path(sys.executable).with_name("ivcot")


def python_seconds(job: Callable[[], object]) -> float:
    seconds: dict[str, float] = {}
    with timed(seconds, "job"):
        job()
    return seconds["job"]


def comfyui_seconds(server: Any, graph: dict[str, Any]) -> float:
    result = server.run(graph)
    assert result.status == "execution_success", result.error
    return result.seconds


def command_seconds(command: Sequence[object]) -> float:
    return python_seconds(lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True))


def through_each(
    python: Callable[[int], object],
    server: Any,
    graph: Callable[[int], dict[str, Any]],
    command: Sequence[object] | None,
    trials: int = 3,
) -> list[str]:
    """Medians, and one run of the command. Each trial needs a graph of its own, or ComfyUI reuses its result."""
    pairs = [(python_seconds(partial(python, t)), comfyui_seconds(server, graph(t))) for t in range(trials)]
    medians = [f"{statistics.median(seconds):.2f} s" for seconds in zip(*pairs, strict=True)]
    return [*medians, f"{command_seconds(command):.2f} s" if command else ""]
