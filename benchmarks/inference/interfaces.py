"""Each feature's time on the miniature through Python, a running ComfyUI and the command line, small and large."""

import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from harness.comfy_server import inputs_of, node, workflow
from ivcot_core import IVCoT
from ivcot_core.edits import morph, perturb
from train.evaluation.statistics import table

from ..interfaces import COLUMNS, IVCOT, fresh_copy, serving, through_each
from ..measuring import machine

A, B = "three red circles", "five blue circles"
_BATCHES = (1, 8)
_DRAWING = "input/ivcot_three_circles.png"  # the template's
_START, _MASK, _QUERIES = "input/start.png", "input/mask.png", "input/saved.queries"


class _Feature(NamedTuple):
    python: Callable[[IVCoT, int], list[Image.Image]]
    command: list[str]
    pictures: int = 1  # in a batch of one, as the workflow draws them
    output: int | None = None  # the one Save Image to keep, of a workflow that also draws a comparison


_FEATURES = {
    "text_to_image": _Feature(lambda model, n: model.generate(A, batch=n), ["generate", A]),
    "swap": _Feature(
        lambda model, n: model.generate([A, B], structure_from=[B, A], batch=n),
        ["generate", "--prompts", "two.txt", "--structure-from", B],
        pictures=2,
    ),
    "attention": _Feature(
        lambda model, n: [view.overlay for view in model.attention(A, batch=n)], ["attention", A], output=0
    ),
    "morph": _Feature(
        lambda model, n: model.generate(morph(model.encode(A), model.encode(B), 6), batch=n),
        ["generate", A, "--morph-to", B],
        pictures=6,
    ),
    "decode_plan": _Feature(
        lambda model, n: model.generate(A, sketch=True, batch=n), ["generate", A, "--sketch"], output=0
    ),
    "perturb": _Feature(
        lambda model, n: model.generate(perturb(model.encode(A)), batch=n),
        ["generate", A, "--perturb", "random"],
        output=1,
    ),
    "steer": _Feature(
        lambda model, n: model.generate(A, structure_from=B, structure_guidance=1, batch=n),
        ["generate", A, "--structure-from", B, "--structure-guidance", "1"],
        output=1,
    ),
    "layout_then_look": _Feature(
        lambda model, n: model.generate(A, layout_from=B, batch=n), ["generate", A, "--layout-from", B]
    ),
    "saved queries": _Feature(
        lambda model, n: model.generate(model.load_queries(_QUERIES), batch=n),
        ["generate", "--queries", _QUERIES],
    ),
    "from_drawing": _Feature(
        lambda model, n: model.generate(A, drawing=Image.open(_DRAWING), batch=n),
        ["generate", A, "--drawing", _DRAWING],
    ),
    "inpainting": _Feature(
        lambda model, n: model.generate(A, image=Image.open(_START), mask=Image.open(_MASK), batch=n),
        ["generate", A, "--image", _START, "--mask", _MASK],
    ),
}


def _inpainting() -> dict[str, Any]:
    graph = workflow("text_to_image") | {
        "start": node("LoadImage", image=Path(_START).name),
        "latent": node("VAEEncode", pixels=["start", 0], vae=["1", 2]),
        "mask": node("LoadImageMask", image=Path(_MASK).name, channel="red"),
    }
    inputs_of(graph, "IVCoTSanaSampler")[0].update(latent=["latent", 0], mask=["mask", 0])
    return graph


def _saved_queries() -> dict[str, Any]:
    return workflow("text_to_image") | {
        "2": node("IVCoTLoadQueries", encoder=["1", 1], file=f"{Path(_QUERIES).name} [input]")
    }


def _graph(name: str, batch: int, trial: int) -> dict[str, Any]:
    """Each has prompts, pictures and a seed that are new to ComfyUI, which reuses only the model and saved queries."""
    graph = {"inpainting": _inpainting, "saved queries": _saved_queries}.get(name, partial(workflow, name))()
    for inputs in inputs_of(graph, "IVCoTEncodeCascade"):
        inputs["prompt"] += " " * (batch + trial)
    for inputs in inputs_of(graph, "LoadImage") + inputs_of(graph, "LoadImageMask"):
        inputs["image"] = fresh_copy(Path("input", inputs["image"]))
    for kind in ("IVCoTSanaSampler", "IVCoTDecodePlan", "KSampler"):
        for sampler in inputs_of(graph, kind):
            sampler["seed"] = 100 * batch + trial
    for kind, amount in (("IVCoTSanaSampler", "batch"), ("RepeatLatentBatch", "amount")):
        for inputs in inputs_of(graph, kind):
            inputs[amount] = batch
    dropped = [key for key, each in graph.items() if each["class_type"] == "IVCoTShowPictures"]
    saving = sorted((key for key, each in graph.items() if each["class_type"] == "SaveImage"), key=int)
    dropped += [key for index, key in enumerate(saving) if _FEATURES[name].output not in (None, index)]
    return {key: each for key, each in graph.items() if key not in dropped}


def _row(name: str, batch: int, model: IVCoT, server: Any) -> list[object]:
    feature = _FEATURES[name]

    def draw_and_save() -> None:
        for picture in feature.python(model, batch):
            picture.save("out.png")

    command = [IVCOT, *feature.command, "--batch", batch, "--out", "out.png", "--overwrite"]
    times = through_each(draw_and_save, server, partial(_graph, name, batch), command)
    return [f"`{name}`", batch * feature.pictures, *times]


def main() -> None:
    model = IVCoT.load("demo")
    with tempfile.TemporaryDirectory() as folder, serving(work := Path(folder)) as server, chdir(work):
        model.save_queries(_QUERIES, model.encode(A))
        (work / "two.txt").write_text(f"{A}\n{B}\n")
        model.generate(B)[0].save(_START)
        Image.linear_gradient("L").resize((64, 64)).save(_MASK)
        cases = [(name, batch) for name in _FEATURES for batch in _BATCHES if (name, batch) != ("decode_plan", 8)]
        rows = [_row(*case, model, server) for case in cases]  # the Decode Plan node has no batch
    print(machine(), table(("Workflow", "Pictures", *COLUMNS), rows), sep="\n")


if __name__ == "__main__":
    main()
