"""Each feature's time on the miniature through Python, a running ComfyUI and the command line, small and large."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ivcot_core import IVCoT
from ivcot_core.edits import morph
from tests.comfy_server import comfyui, inputs_of, workflow
from train.evaluation.trials import table

from .measuring import machine, timed

A, B = "three red circles", "five blue circles"
_BATCHES = (1, 8)


class _Feature(NamedTuple):
    python: Callable[[IVCoT, int], object]
    command: list[str]
    pictures: int = 1  # in a batch of one, as the workflow draws them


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
    "from_drawing": _Feature(
        lambda model, n: model.generate(A, drawing=model.generate(A, sketch=True)[0], batch=n),
        ["generate", A, "--drawing", "drawing.png"],
    ),
}


def _row(name: str, batch: int, model: IVCoT, server: Any, work: Path) -> list[object]:
    feature, graph, seconds = _FEATURES[name], workflow(name), dict[str, float]()
    for sampler in inputs_of(graph, "IVCoTSanaSampler") + inputs_of(graph, "IVCoTDecodePlan"):
        sampler.update({"seed": batch, **({"batch": batch} if "batch" in sampler else {})})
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
    with tempfile.TemporaryDirectory() as folder, comfyui(work := Path(folder)) as server:
        model.generate(A, sketch=True)[0].save(work / "drawing.png")
        (work / "two.txt").write_text(f"{A}\n{B}\n")
        server.run(workflow("perturb"))
        rows = [_row(name, batch, model, server, work) for name in _FEATURES for batch in _BATCHES]
    print(machine(), table(("Workflow", "Pictures", "Python", "ComfyUI", "Command"), rows), sep="\n")


if __name__ == "__main__":
    main()
