"""The largest model, with random weights, through Python, both samplers of a running ComfyUI, and the command line."""

import argparse
import re
import statistics
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import torch

from harness.comfy_server import inputs_of, node, workflow
from harness.random_model import random_network
from ivcot_core import IVCoT
from ivcot_core.runtime.devices import default_device
from train.evaluation.statistics import table

from ..interfaces import IVCOT, comfyui_seconds, command_seconds, python_seconds, serving
from ..measuring import machine

_FILE = "random.safetensors"
_TEMPLATES = {"IV-CoT Sana Sampler": "text_to_image", "KSampler": "stock_ksampler"}
_PROMPTS = [f"{count} red circles" for count in range(2, 8)]  # all different, or ComfyUI would reuse a result


def _graph(name: str, prompt: str, int8: bool, width: int, height: int, batch: int, steps: int) -> dict[str, Any]:
    graph = workflow(name)
    graph["1"]["inputs"].update(model=_FILE, int8=int8)
    graph["2"]["inputs"]["prompt"] = prompt
    graph = {key: each for key, each in graph.items() if each["class_type"] != "IVCoTShowPictures"}
    for sampler in inputs_of(graph, "IVCoTSanaSampler"):
        sampler.update(width=width, height=height, batch=batch, steps=steps)
    for sampler in inputs_of(graph, "KSampler"):
        sampler.update(latent_image=["empty", 0], steps=steps)
        graph["empty"] = node("EmptyLatentImage", width=width, height=height, batch_size=batch)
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
    parser.add_argument("--batch", type=int, default=1, help="pictures of each prompt")
    parser.add_argument("--steps", type=int, default=20, help="of sampling")
    parser.add_argument("--int8", action="store_true", help="in every interface")
    arguments = parser.parse_args()
    int8, times = arguments.int8, defaultdict(list)
    options = {"width": arguments.size, "height": arguments.size, "batch": arguments.batch, "steps": arguments.steps}
    with tempfile.TemporaryDirectory() as folder, serving(work := Path(folder)) as server:
        file = work / "models" / "ivcot" / _FILE
        IVCoT(random_network(torch.bfloat16, depth=arguments.depth), "cpu", torch.bfloat16).save(file)
        model = IVCoT.load(file, int8=int8)

        def draw_and_save(prompt: str) -> None:
            for picture in model.generate(prompt, **options):
                picture.save(work / "p.png")

        for prompt in _PROMPTS:
            times["Python"].append(python_seconds(partial(draw_and_save, prompt)))
            for name, template in _TEMPLATES.items():
                times[name].append(comfyui_seconds(server, _graph(template, f"{prompt} {name[0]}", int8, **options)))
        flags = [f"--{name}={value}" for name, value in (options | {"model": file, "out": work / "c.png"}).items()]
        command = command_seconds([IVCOT, "generate", _PROMPTS[0], *flags, *["--int8"] * int8])
        (start_up,) = re.findall(r"([\d.]+) seconds: .*IV-CoT", (work / "log.txt").read_text())
    later = {name: statistics.median(values[1:]) for name, values in times.items()}
    rows = [(n, f"{times[n][0]:.3g} s", f"{t:.3g} s", f"{t / later['Python'] - 1:+.1%}") for n, t in later.items()]
    print(f"{machine()}; {vars(arguments)}")
    print(table(("Through", "First", "Later", "Over Python"), [*rows, ("Command", f"{command:.3g} s", "", "")]))
    print(f"ComfyUI took {start_up} s to import the pack.")


if __name__ == "__main__":
    main()
