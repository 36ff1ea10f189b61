"""Running a measurement in a process of its own, and saying what it ran on."""

import platform
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import torch

_T = TypeVar("_T")


def machine() -> str:
    device = (
        torch.cuda.get_device_name()
        if torch.cuda.is_available()
        else f"{platform.machine()}, {torch.get_num_threads()} threads"
    )
    return f"{device}; " + ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "diffusers"))


def isolated(function: Callable[..., _T], *arguments: Any) -> _T:
    """So that peak memory is the measurement's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_resident_gb() -> float:
    """On Linux. It includes imports and the pages of mapped files."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def status_gb(name: str) -> float:
    """A line of what Linux says about this process's memory."""
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(f"{name}:"))
    return int(line.split()[1]) * 1024 / 1e9


def reset_peak() -> None:
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    else:
        Path("/proc/self/clear_refs").write_text("5")


def peak_gb() -> float:
    """Since `reset_peak`: of tensors on the GPU, or without one the resident size."""
    return torch.cuda.max_memory_allocated() / 1e9 if torch.cuda.is_available() else status_gb("VmHWM")


@contextmanager
def timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    seconds[name] = time.perf_counter() - start
