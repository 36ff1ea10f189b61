"""Asking and picking on the miniature through Python, a running ComfyUI and the command line, small and large."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.comfy_server import comfyui, node
from ivcot_core import IVCoT
from ivcot_core.images import read_picture
from ivcot_core.reasoning import Reasoner
from train.evaluation.statistics import table

from ..measuring import machine, timed

PROMPT, QUESTION = "three red circles", "How many red circles are there?"


def _times(python: Callable[[], object], server: Any, graph: dict[str, Any], command: list[object]) -> list[str]:
    seconds: dict[str, float] = {}
    with timed(seconds, "python"):
        python()
    with timed(seconds, "node"):
        assert server.run(graph).status == "execution_success"
    with timed(seconds, "command"):
        subprocess.run([Path(sys.executable).with_name("ivcot"), *map(str, command)], check=True, capture_output=True)
    return [f"{value:.2f} s" for value in seconds.values()]


def _loading(file: Path) -> dict[str, Any]:
    return {"1": node("IVCoTLoadReasoner", model="demo"), "2": node("LoadImage", image=file.name)}


def _asking(file: Path, length: int) -> dict[str, Any]:
    options = {"length": length, "steps": length // 2, "gamma": 0.5, "guidance": 0.5}
    return _loading(file) | {"3": node("IVCoTAsk", reasoner=["1", 0], image=["2", 0], question=QUESTION, **options)}


def _ask(reasoner: Reasoner, server: Any, file: Path, length: int) -> list[str]:
    steps = length // 2
    command = ["ask", file, QUESTION, "--length", length, "--steps", steps]
    return _times(
        lambda: reasoner.ask(file, QUESTION, length=length, steps=steps, pdm=True),
        server,
        _asking(file, length),
        command,
    )


def _read(server: Any, file: Path) -> list[str]:
    """The part of asking that is not ours: ComfyUI's Load Image makes floats, where Pillow keeps bytes."""
    seconds: dict[str, float] = {}
    with timed(seconds, "python"):
        read_picture(file)
    graph = {"1": node("LoadImage", image=file.name), "2": node("GetImageSize", image=["1", 0])}
    with timed(seconds, "node"):
        assert server.run(graph | {"3": node("PreviewAny", source=["2", 0])}).status == "execution_success"
    return [*(f"{value:.2f} s" for value in seconds.values()), ""]


def _pick(reasoner: Reasoner, server: Any, file: Path, count: int) -> list[str]:
    graph = _loading(file) | {
        "3": node("RepeatImageBatch", image=["2", 0], amount=count),
        "4": node("IVCoTPickBest", reasoner=["1", 0], images=["3", 0], prompt=PROMPT),
        "5": node("PreviewAny", source=["4", 2]),
    }
    return _times(lambda: reasoner.rank([file] * count, PROMPT), server, graph, ["pick", PROMPT, *[file] * count])


def main() -> None:
    reasoner, (picture,) = Reasoner.load("demo", device="cpu"), IVCoT.load("demo", device="cpu").generate(PROMPT)
    with tempfile.TemporaryDirectory() as folder, comfyui(Path(folder)) as server:
        small, medium, large = files = [Path(folder, "input", f"{side}.png") for side in (64, 1024, 4096)]
        for file in files:
            picture.resize((int(file.stem),) * 2).save(file)
        reasoner.ask(small, QUESTION)
        server.run(_asking(small, 16))
        rows = [
            ["Ask, 64 px, 64/32", *_ask(reasoner, server, small, 64)],
            ["Ask, 4096 px, 256/128", *_ask(reasoner, server, large, 256)],
            ["Of that, reading the file", *_read(server, Path(shutil.copy(large, large.with_stem("copy"))))],
            ["Pick, 4 of 64 px", *_pick(reasoner, server, small, 4)],
            ["Pick, 64 of 1024 px", *_pick(reasoner, server, medium, 64)],
        ]
    print(machine(), table(("Task", "Python", "ComfyUI", "Command"), rows), sep="\n")


if __name__ == "__main__":
    main()
