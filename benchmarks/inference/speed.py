"""Our settings beside the fastest peer, on the largest model with random weights. Each row has a process of its own."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import torch

from harness.random_model import describe_largest, random_network
from ivcot_core import IVCoT
from ivcot_core.images import to_images
from ivcot_core.limits import DEFAULT_STEPS
from ivcot_core.model.network import Network
from ivcot_core.runtime.devices import default_device, default_dtype
from ivcot_core.runtime.hardware import multiplies
from ivcot_core.sampling.options import Options
from train.evaluation.statistics import table

from ..measuring import isolated, machine, peak_gb, reset_peak, timed
from ..operations import matrix_rate, picture_operations
from .peers import Diffusers, OpenVINO

_PROMPT = "a photo of three red circles"
_HEADER = ["Contender", "Size", "Batch", "Warm-up", "Encode", "Sample", "Decode", "In all", "Speed"]
_HEADER += ["Sampling speed", "Matrix rate", "Peak", "Pixel error"]


def _peer(kind: Callable[..., Diffusers], network: Network, **settings: Any) -> Diffusers:
    return kind(IVCoT(network, dtype=default_dtype(default_device())).network, **settings)


@dataclass(frozen=True)
class _Contender:
    make: Callable[..., Any] = IVCoT
    settings: dict[str, Any] = field(default_factory=dict)
    preset: str = "standard"


_PEERS = {
    "diffusers": _Contender(partial(_peer, Diffusers)),
    "diffusers-compiled": _Contender(partial(_peer, Diffusers), {"compiled": True}),
    "openvino": _Contender(partial(_peer, OpenVINO)),
}
_CONTENDERS = _PEERS | {
    "default": _Contender(),
    "fast": _Contender(preset="fast"),
    "int8": _Contender(settings={"int8": True}),
    "int8-fast": _Contender(settings={"int8": True}, preset="fast"),
    "cuda-graphs": _Contender(settings={"acceleration": "cuda-graphs"}),
    "compile": _Contender(settings={"acceleration": "compile"}),
    "compile-int8": _Contender(settings={"acceleration": "compile", "int8": True}),
    "compile-fp8": _Contender(settings={"acceleration": "compile", "fp8": True}),
    "float32": _Contender(settings={"dtype": torch.float32}),
}
_ON_A_CPU = [*_PEERS, "default", "fast", "int8", "int8-fast"]
_ON_A_GPU = [name for name in _CONTENDERS if name not in ("openvino", "float32")]


class _Result(NamedTuple):
    warm_up: float
    phases: list[float]  # encoding, sampling and decoding
    peak: float
    pixels: np.ndarray


def _draw(model: Any, **options: Any) -> tuple[np.ndarray, list[float]]:
    seconds: dict[str, float] = {}
    with timed(seconds, "encode"):
        queries = model.encode(_PROMPT)
    with timed(seconds, "sample"):
        latents = model.sample(queries, seed=0, **options)
    with timed(seconds, "decode"):
        pictures = getattr(model, "to_images", to_images)(model.decode(latents))
    return np.array(pictures), list(seconds.values())


def _measure(name: str, size: int, batch: int, arguments: argparse.Namespace) -> _Result:
    """The warm-up is a picture of two steps, and includes any compilation."""
    contender, device = _CONTENDERS[name], default_device()
    model = contender.make(random_network(torch.bfloat16, device, arguments.depth), **contender.settings)
    draw = partial(_draw, model, width=size, height=size, batch=batch)
    if contender.preset == "fast":
        draw = partial(draw, preset="fast")
    warm_up = sum(draw(steps=2)[1])
    reset_peak()
    pixels, times = zip(
        *(draw(steps=_options(name, arguments).step_count) for _ in range(arguments.repeats)), strict=True
    )
    return _Result(warm_up, [statistics.median(phase) for phase in zip(*times, strict=True)], peak_gb(), pixels[0])


def _options(name: str, arguments: argparse.Namespace) -> Options:
    preset = _CONTENDERS[name].preset
    return Options(preset=preset, steps=arguments.steps if preset == "standard" else None)


def _rows(size: int, batch: int, arguments: argparse.Namespace, deadline: float) -> Iterator[list[object]]:
    """Speed is against the fastest peer. Sampling speed and the pixel error, in levels of 255, are against the first.

    The matrix rate is sampling's operations a second, as a share of a large product's in the same format.
    """
    device, results = default_device(), dict[str, _Result]()
    rates = {False: matrix_rate(device, default_dtype(device))}
    rates[True] = matrix_rate(device, torch.int8) if multiplies(device, torch.int8) else rates[False]
    evaluation = picture_operations(describe_largest(arguments.depth), size).evaluation * batch
    for name in arguments.only:
        if time.monotonic() > deadline:
            yield [name, size, batch, "out of time", *[""] * (len(_HEADER) - 4)]
            continue
        results[name] = result = isolated(_measure, name, size, batch, arguments)
        first, options = next(iter(results.values())), _options(name, arguments)
        fastest = min(sum(each.phases) for each in [first, *(results[peer] for peer in _PEERS if peer in results)])
        evaluations = sum(1 + (options.cfg_at(step) != 1) for step in range(options.step_count))
        rate = (
            evaluations * evaluation / result.phases[1] / rates[bool({"int8", "fp8"} & {*_CONTENDERS[name].settings})]
        )
        yield [
            *(name, size, batch),
            *(f"{seconds:.3g} s" for seconds in (result.warm_up, *result.phases, sum(result.phases))),
            "" if name in _PEERS else f"{fastest / sum(result.phases):.2f}",
            f"{first.phases[1] / result.phases[1]:.2f}",
            f"{rate:.0%}",
            f"{result.peak:.1f} GB",
            f"{np.abs(result.pixels.astype(float) - first.pixels).mean():.2g}",
        ]


def main() -> None:
    device = default_device()
    on_a_cpu = device.type == "cpu"
    usual = [name for name in (_ON_A_CPU if on_a_cpu else _ON_A_GPU) if name != "openvino" or find_spec("openvino")]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.inference.speed",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--depth", type=float, default=0.25 if on_a_cpu else 1.0, help="the share of each part's layers to keep")
    add("--sizes", type=int, nargs="+", default=[1024, 512], help="in pixels")
    add("--batches", type=int, nargs="+", default=[1] if on_a_cpu else [1, 4], help="pictures at once")
    add("--steps", type=int, default=DEFAULT_STEPS, help="of all but the fast preset")
    add("--repeats", type=int, default=3, help="timed pictures, of which the median is given")
    add("--only", nargs="+", choices=_CONTENDERS, default=usual, metavar="NAME", help="contenders, the peers first")
    add("--minutes", type=float, default=60, help="no row is begun after this long")
    arguments = parser.parse_args()
    deadline, dtype = time.monotonic() + 60 * arguments.minutes, default_dtype(device)
    about = f"{dtype} at {matrix_rate(device, dtype) / 1e12:.3g} TFLOP/s, depth {arguments.depth}"
    print(f"{machine()}; {about}, {arguments.steps} steps", table(_HEADER, []), sep="\n")
    for batch in arguments.batches:
        for size in arguments.sizes:
            for row in _rows(size, batch, arguments, deadline):
                print(table(_HEADER, [row]).splitlines()[-1], flush=True)


if __name__ == "__main__":
    main()
