"""Asking and picking through Python, a running ComfyUI and the command line, small and large."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from harness.comfy_server import node
from ivcot_core import IVCoT, Judge
from ivcot_core.images import read_picture
from ivcot_core.reasoning import Reasoner
from train.evaluation.statistics import table

from ..interfaces import COLUMNS, IVCOT, fresh_copy, serving, through_each
from ..measuring import machine

PROMPT, QUESTION = "three red circles", "How many red circles are there?"
_JUDGE = "HuggingFaceTB/SmolVLM-256M-Instruct"


def _loading(file: Path, model: str = "demo") -> dict[str, Any]:
    return {"1": node("IVCoTLoadReasoner", model=model), "2": node("LoadImage", image=fresh_copy(file))}


def _ask(reasoner: Reasoner, server: Any, file: Path, length: int, preset: str = "standard") -> list[str]:
    options: dict[str, Any] = {"length": length, "steps": length // 2, "gamma": 0.5, "guidance": 0.5, "preset": preset}
    asking = {"3": node("IVCoTAsk", reasoner=["1", 0], image=["2", 0], question=QUESTION, **options)}
    return through_each(
        lambda: reasoner.ask(file, QUESTION, pdm=True, **options),
        server,
        lambda _: _loading(file) | asking,
        [IVCOT, "ask", file, QUESTION, *(f"--{name}={value}" for name, value in options.items())],
    )


def _read(server: Any, file: Path) -> list[str]:
    """The part of asking that is not ours: ComfyUI's Load Image makes floats, where Pillow keeps bytes."""
    sizing = {"3": node("GetImageSize", image=["2", 0]), "4": node("PreviewAny", source=["3", 0])}
    return through_each(lambda: read_picture(file), server, lambda _: _loading(file) | sizing, None)


def _pick(ranker: Reasoner | Judge, server: Any, file: Path, count: int, folder: Path | None = None) -> list[str]:
    """Python and ComfyUI read the file once, and the command once for each picture."""
    picking = {
        "3": node("RepeatImageBatch", image=["2", 0], amount=count),
        "4": node("IVCoTPickBest", reasoner=["1", 0], images=["3", 0], prompt=PROMPT),
        "5": node("PreviewAny", source=["4", 2]),
    }
    return through_each(
        lambda: ranker.rank([read_picture(file)] * count, PROMPT),
        server,
        lambda _: _loading(file, folder.name if folder else "demo") | picking,
        [IVCOT, "pick", PROMPT, *[file] * count, f"--model={folder or 'demo'}"],
    )


def main() -> None:
    reasoner, (picture,) = Reasoner.load("demo"), IVCoT.load("demo").generate(PROMPT)
    with tempfile.TemporaryDirectory() as work, serving(Path(work)) as server:
        small, medium, large = files = [Path(work, "input", f"{side}.png") for side in (64, 1024, 4096)]
        for file in files:
            picture.resize((int(file.stem),) * 2).save(file)
        downloaded = snapshot_download(_JUDGE, ignore_patterns="onnx/*")
        folder = shutil.copytree(downloaded, Path(work, "models", "ivcot", "judge"))
        judge = Judge.load(folder)
        rows = [
            ["Ask, 64 px, 64/32", *_ask(reasoner, server, small, 64)],
            ["Ask, 4096 px, 256/128", *_ask(reasoner, server, large, 256)],
            ["The same, fast preset", *_ask(reasoner, server, large, 256, "fast")],
            ["Of that, reading the file", *_read(server, large)],
            ["Pick, 4 of 64 px", *_pick(reasoner, server, small, 4)],
            ["Pick, 64 of 1024 px", *_pick(reasoner, server, medium, 64)],
            ["Pick with SmolVLM-256M, 2 of 64 px", *_pick(judge, server, small, 2, folder)],
            ["Pick with SmolVLM-256M, 8 of 1024 px", *_pick(judge, server, medium, 8, folder)],
        ]
    print(machine(), table(("Task", *COLUMNS), rows), sep="\n")


if __name__ == "__main__":
    main()
