"""The paper's table 2, measured as its appendix C describes: the mean time from a prompt to its picture."""

import gc
import platform
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import torch
from tqdm import tqdm

from ivcot_core import IVCoT
from ivcot_core.model.network import Network

from ..data.tables import read_prompt_list
from .made_up import made_up_prompts
from .sampling import Sampling
from .statistics import table, with_interval

_PAPER = "The paper has 1.693 s for IV-CoT on one A800, and 15.261 to 25.362 s for three methods with explicit CoT."


@dataclass(frozen=True)
class Timing:
    parameters: int
    first: float  # the picture before the timed ones, which loads kernels and compiles
    seconds: list[float]
    conditions: str


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} {device.type}, {torch.get_num_threads()} threads"


def _parameters(network: Network) -> int:
    """Of an empty copy, since quantised matrices hold their scales too."""
    with torch.device("meta"):
        return sum(weight.numel() for weight in Network(network.description, network.tokenizer).parameters())


def time_pictures(model: IVCoT, prompts: Sequence[str], sampling: Sampling) -> Timing:
    """One picture at a time. Its pixels reach the host before the clock stops, so a GPU's work is all counted."""
    options, seconds = sampling.options(model.description), []
    for prompt in tqdm([prompts[-1], *prompts], unit="picture", mininterval=1):
        start = time.perf_counter()
        model.generate(prompt, seed=sampling.seed, **options)
        seconds.append(time.perf_counter() - start)
    conditions = f"{options['width']} px, {str(model.dtype).removeprefix('torch.')}, {_hardware(model.device)}"
    return Timing(_parameters(model.network), seconds[0], seconds[1:], conditions)


def latency_table(
    models: Sequence[str], loading: dict[str, Any], file: Path | None, count: int, sampling: Sampling
) -> str:
    """Each model gets the same `count` prompts, drawn from `file` if it has more. `loading` goes to `IVCoT.load`."""
    listed = list(read_prompt_list(file).items()) if file else []
    prompts, timings = dict(Random(sampling.seed).sample(listed, min(count, len(listed)))), []
    for name in models:
        model = IVCoT.load(name, **loading)
        prompts = prompts or made_up_prompts(model.description, count, sampling.seed)
        for place, prompt in prompts.items():
            model.network.tokenizer.check(prompt, place)
        timings.append(time_pictures(model, list(prompts.values()), sampling))
        del model
        gc.collect()
    rows = [
        (
            name,
            f"{timing.parameters / 1e6:,.1f} M",
            with_interval(timing.seconds, ".3f", low=0),
            f"{fmean(timing.seconds) / fmean(timings[0].seconds):.2f}x",
            f"{timing.first:.3f}",
            timing.conditions,
        )
        for name, timing in zip(models, timings, strict=True)
    ]
    header = ("Model", "Parameters", "Seconds a picture", "Relative", "Untimed first picture", "Conditions")
    savings = "".join(f", {name}" for name in ("fp8", "int8", "offload") if loading[name])
    method = (
        f"The mean of {len(prompts)} prompts at batch size 1, with its 95% interval: {sampling.steps} steps of "
        f"{sampling.solver}, guidance {sampling.cfg}, acceleration {loading['acceleration']}{savings}."
    )
    return f"{table(header, rows)}\n\n{method}\n{_PAPER}"
