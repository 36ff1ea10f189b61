"""The templates in bfloat16, which is the default on most devices, beside the float32 of the other tests."""

import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from comfy_server import ROOT, comfyui, prompts_of, seed_of, workflow

from ivcot_core import IVCoT
from train.demo.shapes.judge import find_figures

NAMES = sorted(
    p.stem for p in (ROOT / "workflows" / "api").glob("*.json") if not p.stem.startswith(("openuni", "teach"))
)


def difference(picture, other):
    return np.abs(np.asarray(picture, dtype=int) - other).mean()


def kinds(picture):
    return Counter(figure.kind for figure in find_figures(picture))


@pytest.fixture(scope="module")
def halved(server, tmp_path_factory):
    base = tmp_path_factory.mktemp("bfloat16")
    shutil.copytree(server.base / "input", base / "input")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IVCOT_DTYPE", "bfloat16")
        with comfyui(base) as running:
            patch.undo()
            yield running


@pytest.mark.parametrize("name", NAMES)
def test_each_template_draws_what_it_does_in_float32(server, halved, name):
    """Rounding can tip an object to another place, or Pick Best to another right picture."""
    expected, found = (each.run(workflow(name)).pictures for each in (server, halved))
    for picture, other in zip(found, expected, strict=True):
        assert difference(picture, other) < 3 or kinds(picture) == kinds(other)


@pytest.mark.parametrize("int8", [False, True])
def test_the_node_draws_what_python_does(halved, int8):
    graph = workflow("text_to_image")
    graph["1"]["inputs"]["int8"] = int8
    (found,) = halved.run(graph).pictures
    model = IVCoT.load("demo", device="cpu", dtype=torch.bfloat16, int8=int8)
    (expected,) = model.generate(*prompts_of(graph), seed=seed_of(graph))
    assert difference(found, expected) < 1
