"""The largest model, with random weights, through Python, both samplers of a running ComfyUI, and the command line."""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from harness.comfy_server import comfyui, inputs_of, node, workflow
from harness.random_model import random_network
from ivcot_core import IVCoT
from ivcot_core.runtime.devices import default_device
from train.evaluation.statistics import table

from ..measuring import machine, timed

_FILE = "random.safetensors"
_PROMPTS = [f"{count} red circles" for count in range(2, 8)]  # all different, or ComfyUI would reuse a result


def _graph(name: str, prompt: str, size: int, steps: int, int8: bool) -> dict[str, Any]:
    graph = workflow(name)
    graph["1"]["inputs"]["model"], graph["2"]["inputs"]["prompt"] = _FILE, prompt
    graph = {key: each for key, each in graph.items() if each["class_type"] != "IVCoTShowPictures"}
    graph["1"]["inputs"]["int8"] = int8
    for sampler in inputs_of(graph, "IVCoTSanaSampler"):
        sampler.update(width=size, height=size, steps=steps)
    for sampler in inputs_of(graph, "KSampler"):
        sampler.update(latent_image=["empty", 0], steps=steps)
        graph["empty"] = node("EmptyLatentImage", width=size, height=size, batch_size=1)
    return graph


def main() -> None:
    reduced = default_device().type == "cpu"
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.inference.hosting",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--depth", type=float, default=0.05 if reduced else 1.0, help="the share of layers to keep")
    parser.add_argument("--size", type=int, default=512 if reduced else 1024, help="in pixels")
    parser.add_argument("--steps", type=int, default=20, help="of sampling")
    parser.add_argument("--int8", action="store_true", help="in every interface")
    arguments = parser.parse_args()
    size, steps, int8, times = arguments.size, arguments.steps, arguments.int8, defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, comfyui(work := Path(folder), ["--cpu"] * reduced) as server:
        file, seconds = work / "models" / "ivcot" / _FILE, dict[str, float]()
        IVCoT(random_network(torch.bfloat16, depth=arguments.depth), "cpu", torch.bfloat16).save(file)
        model = IVCoT.load(file, int8=int8)
        ways: dict[str, Callable[[str], object]] = {
            "Python": lambda p: model.generate(p, width=size, height=size, steps=steps)[0].save(work / "p.png"),
            "IV-CoT Sana Sampler": lambda p: server.run(_graph("text_to_image", p, size, steps, int8)).pictures,
            "KSampler": lambda p: server.run(_graph("stock_ksampler", f"{p}.", size, steps, int8)).pictures,
        }
        for prompt in _PROMPTS:
            for name, draw in ways.items():
                with timed(seconds, name):
                    draw(prompt)
                times[name].append(seconds[name])
        flags = ["--model", file, "--width", size, "--height", size, "--steps", steps, "--out", work / "c.png"]
        with timed(seconds, "command"):
            command = [Path(sys.executable).with_name("ivcot"), "generate", _PROMPTS[0], *flags, *["--int8"] * int8]
            subprocess.run(list(map(str, command)), check=True, capture_output=True)
        (start_up,) = re.findall(r"([\d.]+) seconds: .*IV-CoT", (work / "log.txt").read_text())
    later = {name: statistics.median(values[1:]) for name, values in times.items()}
    rows = [(n, f"{times[n][0]:.3g} s", f"{t:.3g} s", f"{t / later['Python'] - 1:+.1%}") for n, t in later.items()]
    print(f"{machine()}; depth {arguments.depth}, {size} px, {steps} steps")
    print(
        table(("Through", "First", "Later", "Over Python"), [*rows, ("Command", f"{seconds['command']:.3g} s", "", "")])
    )
    print(f"ComfyUI took {start_up} s to import the pack.")


if __name__ == "__main__":
    main()
