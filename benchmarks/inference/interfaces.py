"""Each feature's time on the miniature through Python, a running ComfyUI and the command line, small and large."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from harness.comfy_server import comfyui, inputs_of, node, workflow
from ivcot_core import IVCoT
from ivcot_core.edits import morph, perturb
from train.evaluation.statistics import table

from ..measuring import machine, timed

A, B = "three red circles", "five blue circles"
_BATCHES = (1, 8)
_DRAWING = "input/ivcot_three_circles.png"  # the template's


class _Feature(NamedTuple):
    python: Callable[[IVCoT, int], object]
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
    "attention": _Feature(lambda model, n: model.attention(A, batch=n), ["attention", A]),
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
    "save_queries": _Feature(
        lambda model, n: model.generate(model.load_queries("saved.queries"), batch=n),
        ["generate", "--queries", "saved.queries"],
    ),
    "from_drawing": _Feature(
        lambda model, n: model.generate(A, drawing=Image.open(_DRAWING), batch=n),
        ["generate", A, "--drawing", _DRAWING],
    ),
}


def _graph(name: str, batch: int) -> dict[str, Any]:
    graph = workflow(name)
    for sampler in inputs_of(graph, "IVCoTSanaSampler"):
        sampler.update(seed=batch, batch=batch)
    for sampler in inputs_of(graph, "IVCoTDecodePlan"):
        sampler.update(seed=batch)
    for sampler in inputs_of(graph, "KSampler"):
        graph["repeat"] = node("RepeatLatentBatch", samples=sampler["latent_image"], amount=batch)
        sampler.update(seed=batch, latent_image=["repeat", 0])
    dropped = [key for key, each in graph.items() if each["class_type"] == "IVCoTShowPictures"]
    saving = sorted((key for key, each in graph.items() if each["class_type"] == "SaveImage"), key=int)
    dropped += [key for index, key in enumerate(saving) if _FEATURES[name].output not in (None, index)]
    return {key: each for key, each in graph.items() if key not in dropped}


def _row(name: str, batch: int, model: IVCoT, server: Any, work: Path) -> list[object]:
    feature, graph, seconds = _FEATURES[name], _graph(name, batch), dict[str, float]()
    with timed(seconds, "python"):
        feature.python(model, batch)
    with timed(seconds, "node"):
        assert server.run(graph).pictures
    with timed(seconds, "command"):
        flags = [*feature.command, "--batch", str(batch), "--out", "out.png", "--overwrite"]
        subprocess.run([Path(sys.executable).with_name("ivcot"), *flags], cwd=work, check=True, capture_output=True)
    return [f"`{name}`", batch * feature.pictures, *(f"{value:.2f} s" for value in seconds.values())]


def main() -> None:
    model = IVCoT.load("demo", device="cpu")
    with tempfile.TemporaryDirectory() as folder, comfyui(work := Path(folder)) as server, chdir(work):
        model.save_queries("saved.queries", model.encode(A))
        (work / "two.txt").write_text(f"{A}\n{B}\n")
        server.run(workflow("perturb"))
        cases = [(name, batch) for name in _FEATURES for batch in _BATCHES if (name, batch) != ("decode_plan", 8)]
        rows = [_row(*case, model, server, work) for case in cases]  # the Decode Plan node has no batch
    print(machine(), table(("Workflow", "Pictures", "Python", "ComfyUI", "Command"), rows), sep="\n")


if __name__ == "__main__":
    main()
