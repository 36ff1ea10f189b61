import json
import shutil
from random import Random

import pytest
from PIL import Image

from ivcot_core.catalog import DEMO_REASONER_FOLDER
from ivcot_core.reasoning import Reasoner
from train.shapes.rendering import draw_picture
from train.shapes.scenes import Kind, Request, arrange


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
