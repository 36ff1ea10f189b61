"""Each sampler of the stock KSampler with each scheduler, scored on the miniature in a real ComfyUI."""

import argparse
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from harness.comfy_server import comfyui, inputs_of, node, workflow
from ivcot_core import IVCoT
from train.demo.scores.shapes import ALIKE, PLACED, choose
from train.demo.shapes.captions import plain_caption
from train.demo.shapes.judge import find_figures, satisfies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=8, help="for each sampler and scheduler")
    parser.add_argument("--samplers", nargs="+", help="by default all")
    parser.add_argument("--schedulers", nargs="+", help="by default all")
    arguments, rng = parser.parse_args(), Random(0)
    pairs = arguments.pictures // 4
    requests = choose(ALIKE, arguments.pictures - pairs, rng) + choose(PLACED, pairs, rng)

    graph = workflow("stock_ksampler")
    graph["2"] = node("IVCoTLoadQueries", encoder=["1", 1], file="prompts.queries [input]")
    graph["100"] = node("EmptyLatentImage", width=64, height=64, batch_size=len(requests))
    (settings,) = inputs_of(graph, "KSampler")
    with TemporaryDirectory() as folder, comfyui(Path(folder)) as server:
        demo = IVCoT.load("demo", device="cpu")
        demo.save_queries(server.base / "input" / "prompts.queries", demo.encode(list(map(plain_caption, requests))))

        def right(sampler: str, scheduler: str) -> int:
            settings.update(latent_image=["100", 0], sampler_name=sampler, scheduler=scheduler)
            result = server.run(graph)
            pictures = [] if "NaN" in result.error else result.pictures[: len(requests)]
            return sum(map(satisfies, map(find_figures, pictures), requests))

        choices = server.call("/object_info/KSampler")["KSampler"]["input"]["required"]
        schedulers = arguments.schedulers or choices["scheduler"][0]
        print(f"Right, of {len(requests)}", *schedulers, sep=" | ")
        for sampler in arguments.samplers or choices["sampler_name"][0]:
            print(sampler, *(right(sampler, scheduler) for scheduler in schedulers), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
