"""Fixtures that tests in several folders share."""

import json
import os
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from random import Random

import pytest
import torch
from comfy_server import COMFYUI, ROOT, comfyui
from hypothesis import settings
from local_hub import LocalHub
from PIL import Image
from safetensors.torch import load_file

from ivcot_core import IVCoT
from ivcot_core.loading.catalog import DEMO_REASONER_FOLDER
from ivcot_core.model.network import Network
from ivcot_core.reasoning import Reasoner
from train.demo.shapes.rendering import draw_picture
from train.demo.shapes.scenes import Kind, Request, arrange

# Most tests compare exactly, on any processor. Those of the default precision take this away again.
os.environ.setdefault("IVCOT_DTYPE", "float32")

# With this set, pytest explains a failed comparison by a whole diff, which takes hours for a file's bytes.
os.environ.pop("CI", None)

if "PYTEST_XDIST_WORKER" in os.environ:  # threads that share a core with another worker's spend their time spinning
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

REFERENCE = Path(os.environ.get("IVCOT_REFERENCE", ROOT.parent / "shared" / "reference"))


def pytest_addoption(parser):
    parser.addoption("--real-weights", action="store_true", help="download each known model and reasoner, and try it")


@pytest.fixture(scope="session")
def reference():
    if not REFERENCE.is_dir():
        pytest.skip(f"the reference folder is absent: set IVCOT_REFERENCE (looked in {REFERENCE})")
    return REFERENCE


class Case:
    """A tiny OpenUni model with upstream's outputs."""

    def __init__(self, folder):
        self.folder = folder
        self.settings = json.loads((folder / "cases.json").read_text(encoding="utf-8"))
        self.expected = load_file(folder / "expected.safetensors")
        self.parts = {"mllm": folder / "InternVL3", "sana": folder / "Sana", "vae": folder / "dc-ae"}
        self.model = self.load(folder / "openuni.pth")

    def load(self, checkpoint, **parts):
        return IVCoT.from_openuni(checkpoint, **(self.parts | parts), device="cpu")

    def with_structure(self, kind="stage2"):
        network, inputs = self.model.network, self.expected["structural_queries"]
        description = replace(network.description, kind=kind, structural_queries=len(inputs))
        weights = network.state_dict() | {"cascade.structural_inputs": inputs}
        return IVCoT(Network.assemble(description, network.tokenizer.serialized, weights, "the test"), "cpu")


def pytest_generate_tests(metafunc):
    """`case` runs a test on every case that the reference folder holds."""
    if "case" in metafunc.fixturenames:
        names = sorted(path.parent.name for path in REFERENCE.glob("openuni/*/cases.json"))
        metafunc.parametrize("case", names or ["absent"], indirect=True, scope="session")


@pytest.fixture(scope="session")
def case(request, reference):
    return Case(reference / "openuni" / request.param)


@pytest.fixture(scope="session")
def sana15(reference):
    return Case(reference / "openuni" / "sana15")


@pytest.fixture(scope="session")
def demo():
    return IVCoT.load("demo", device="cpu")


@pytest.fixture(scope="session")
def base_file(tmp_path_factory):
    """A local model of OpenUni's kind that needs no reference folder: demo-base without its vocabulary."""
    network = IVCoT.load("demo-base", device="cpu").network
    description, weights = replace(network.description, vocabulary=None), network.state_dict()
    path = tmp_path_factory.mktemp("base") / "base.safetensors"
    IVCoT(Network.assemble(description, network.tokenizer.serialized, weights, "the test"), "cpu").save(path)
    return path


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with LocalHub() as server:
        server.redirect_clients(monkeypatch, tmp_path / "hf-cache")
        yield server


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.delenv("IVCOT_DTYPE")
    if not torch.cuda.is_available():
        pytest.skip("no CUDA GPU")
    return torch.device("cuda")


@pytest.fixture(scope="session")
def comfyui_path():
    if not (COMFYUI / "main.py").is_file():
        pytest.skip(f"ComfyUI is absent: set COMFYUI_PATH (looked in {COMFYUI})")
    if not find_spec("comfyui_frontend_package"):
        pytest.skip(f"ComfyUI is absent from this environment: pip install -r {COMFYUI / 'requirements.txt'}")
    return COMFYUI


@pytest.fixture(scope="session")
def server(comfyui_path, tmp_path_factory):
    with comfyui(tmp_path_factory.mktemp("comfy base é")) as running:
        yield running


@pytest.fixture(scope="session")
def reasoner():
    return Reasoner.load("demo", device="cpu")


@pytest.fixture(scope="session")
def circles():
    """Pictures of one to five red circles, by their number."""
    layouts = {count: arrange(Request((Kind("red", "circle"),) * count), Random(count)) for count in range(1, 6)}
    return {count: Image.fromarray(draw_picture(figures)) for count, figures in layouts.items()}


@pytest.fixture(scope="session")
def open_folder(tmp_path_factory):
    """The miniature without its closed vocabulary, and with room for long questions."""
    folder = shutil.copytree(DEMO_REASONER_FOLDER, tmp_path_factory.mktemp("open") / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"ivcot": {"system": ""}, "max_sequence_length": 2048}))
    return folder


@pytest.fixture(scope="session")
def open_reasoner(open_folder):
    return Reasoner.load(open_folder, device="cpu")
