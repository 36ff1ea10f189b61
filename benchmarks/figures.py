"""Redraws the manual's figures and the templates' thumbnails, by running the shipped workflows in a real ComfyUI."""

import math
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image

from harness.comfy_server import ROOT, comfyui, inputs_of, workflow
from ivcot_core.analysis.canvas import save_sheet

_FIGURES, _WORKFLOWS, _THUMBNAIL = ROOT / "docs" / "figures", ROOT / "workflows", 320
_SHOWN = ("three red circles", "five yellow triangles", "a green triangle above a yellow circle")
_SKETCHED = "five blue squares"
_PLANNED = ("four green triangles", "a red circle above a blue square")
_SWAPPED = (
    ("two red circles", "four blue circles"),
    ("a red triangle above a green circle", "a yellow triangle to the left of a blue circle"),
)


def _run(server: Any, name: str, *prompts: str, **perturbation: object) -> list[Image.Image]:
    graph = workflow(name)
    for inputs, prompt in zip(inputs_of(graph, "IVCoTEncodeCascade"), prompts, strict=False):
        inputs["prompt"] = prompt
    for inputs in inputs_of(graph, "IVCoTPerturbQs"):
        inputs.update(perturbation)
    result = server.run(graph)
    return [*result.shown["4"], *result.pictures] if name == "from_drawing" else result.pictures


def _thumbnail(pictures: list[Image.Image]) -> Image.Image:
    """Of the first picture and those of its size. An attention figure gives its middle panel."""
    first = pictures[0]
    if first.width > 2 * first.height:
        left, top = first.width // 2 - 128, 22
        return first.crop((left, top, left + 256, top + 256)).resize((_THUMBNAIL, _THUMBNAIL))
    alike = [picture for picture in pictures if picture.size == first.size]
    across = math.ceil(math.sqrt(len(alike)))
    side, page = _THUMBNAIL // across, Image.new("RGB", (_THUMBNAIL, _THUMBNAIL), (36, 51, 71))
    top = (_THUMBNAIL - side * math.ceil(len(alike) / across)) // 2
    for index, picture in enumerate(alike):
        page.paste(picture.resize((side - 4,) * 2), (index % across * side + 2, top + index // across * side + 2))
    return page


def _figures(server: Any) -> None:
    def sheet(name: str, cells: list[tuple[str, Image.Image]]) -> None:
        save_sheet(_FIGURES / f"{name}.png", [(caption, [picture]) for caption, picture in cells])

    shown = [(prompt, _run(server, "text_to_image", prompt)[0]) for prompt in _SHOWN]
    sheet("readme", [*shown, (f'the plan (Qs) of "{_SKETCHED}"', _run(server, "decode_plan", _SKETCHED)[0])])
    planned = [
        (p, _run(server, "decode_plan", p)[::-1], _run(server, "perturb", p, mode="random", strength=1)[1])
        for p in _PLANNED
    ]
    cells = [(f"{prompt}; its plan (Qs); random Qs", [*pair, damaged]) for prompt, pair, damaged in planned]
    save_sheet(_FIGURES / "figure-4.png", cells)
    swaps = []
    for a, b in _SWAPPED:
        swaps += [(f"{label}: {p}", _run(server, "text_to_image", p)[0]) for label, p in (("A", a), ("B", b))]
        swaps += zip(("B's plan, A's look", "A's plan, B's look"), _run(server, "swap", a, b), strict=True)
    sheet("figure-6", swaps)
    for number, picture in zip((5, 8), _run(server, "attention"), strict=True):
        picture.save(_FIGURES / f"figure-{number}.png")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, comfyui(Path(folder)) as server:
        _figures(server)
        for name in (path.stem for path in _WORKFLOWS.glob("*.json") if not path.stem.startswith("openuni")):
            shown = ("decode_plan", "swap") if name == "teach" else (name,)  # what a taught model can do
            pictures = [picture for source in shown for picture in _run(server, source)]
            _thumbnail(pictures).save(_WORKFLOWS / f"{name}.jpg", quality=90)


if __name__ == "__main__":
    main()
