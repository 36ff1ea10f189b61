"""Each known model downloads, loads and does a few easy things. `--real-weights` runs this against the real hub.

The same tests always run as a rehearsal, with a hub on this machine that serves the miniatures under the known names.
"""

import io
import json
import re

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image, ImageDraw

from ivcot_core import IVCoT, Judge
from ivcot_core.loading.catalog import DC_AE, DEMO_REASONER_FOLDER, OPENUNI_REPOSITORY, REASONERS, RELEASES
from ivcot_core.reasoning import Reasoner

# For a square, a wide and a tall picture, and for a drawing of a circle.
THINGS = ("a photo of a tabby cat", "a photo of a yellow school bus", "a photo of a lighthouse", "a red apple on white")
SHAPES = ("one green square", "one yellow triangle", "one blue square", "one red circle")


@pytest.fixture(params=["rehearsal", pytest.param("real", marks=pytest.mark.timeout(0))])
def real(request, monkeypatch):
    if request.param == "rehearsal":
        return False
    if not request.config.getoption("--real-weights"):
        pytest.skip("the real weights, about 60 GB, are downloaded only with --real-weights")
    monkeypatch.delenv("IVCOT_DTYPE")  # they run in the precision that users get
    return True


class ColourJudge:
    """Stands in for the judge: whether a picture has a patch of the colour that the prompt names."""

    def match(self, images, prompt):
        bright = {"red": [1, 0, 0], "green": [0, 1, 0], "blue": [0, 0, 1], "yellow": [1, 1, 0]}[prompt.split()[1]]
        return [float(((np.asarray(image) > 150) == bright).all(axis=2).sum() > 30) for image in images]


def serve_as_release(hub, release):
    """demo-base, in the files of an OpenUni release."""
    network = IVCoT.load("demo-base", device="cpu").network
    about, cascade, pth = network.description, network.cascade, io.BytesIO()
    trained = {
        "connector": cascade.connector,
        "projector": cascade.projector,
        **dict(network.denoiser.named_children()),
    }
    torch.save(torch.nn.ModuleDict(trained).state_dict() | {"meta_queries": cascade.semantic_inputs.data}, pth)
    configs = {
        (release.mllm, "config.json"): {"llm_config": about.language_model.config | {"model_type": "qwen2"}},
        (release.sana, "transformer/config.json"): about.transformer | {"_class_name": "SanaTransformer2DModel"},
        (release.sana, "scheduler/scheduler_config.json"): {"flow_shift": about.flow_shift},
        (DC_AE, "config.json"): about.vae.config | {"_class_name": "AutoencoderDC"},
    }
    weights = {
        (release.mllm, "model.safetensors"): cascade.language_model.state_dict(prefix="language_model.model."),
        (DC_AE, "diffusion_pytorch_model.safetensors"): network.vae.state_dict(),
    }
    hub.files |= {key: json.dumps(config).encode() for key, config in configs.items()}
    hub.files |= {
        key: safetensors.torch.save({n: w.contiguous() for n, w in part.items()}) for key, part in weights.items()
    }
    hub.files[release.mllm, "tokenizer.json"] = network.tokenizer.serialized
    hub.files[OPENUNI_REPOSITORY, release.finetuned_file] = pth.getvalue()


def figure(size, box, shape="ellipse", **style):
    picture = Image.new("RGB", size, "white")
    getattr(ImageDraw.Draw(picture), shape)(box, **style)
    return picture


@pytest.mark.parametrize("name", RELEASES)
def test_a_known_model_draws_what_it_is_asked_for(real, name, request, tmp_path):
    if not real:
        serve_as_release(request.getfixturevalue("hub"), RELEASES[name])
    model, prompts = IVCoT.load(name, models_dir=None if real else tmp_path), THINGS if real else SHAPES
    side = model.description.size
    assert not real or side == int(name.rpartition("-")[2])
    sizes = [(side, side), (side * 5 // 4, side * 7 // 8), (side * 7 // 8, side * 5 // 4)]
    pictures = [model.generate(p, width=w, height=h)[0] for p, (w, h) in zip(prompts, sizes, strict=False)]
    drawing = figure((512, 512), (51, 174, 215, 338), outline="black", width=6)
    pictures += model.generate(prompts[-1], drawing=drawing)
    del model  # its memory goes to the judge
    for prompt, picture in zip(prompts, pictures, strict=True):
        picture.save(tmp_path / f"{prompt}.png")
    assert [picture.size for picture in pictures] == [*sizes, (side, side)]

    judge = Judge.load() if real else ColourJudge()
    scores = np.array([judge.match(pictures, prompt) for prompt in prompts])
    assert np.array_equal(scores > 0.5, np.eye(4)), f"{scores.round(2)} for the pictures in {tmp_path}"
    halves = [pictures[-1].crop((left, 0, left + side // 2, side)) for left in (0, side // 2)]
    drawn, empty = judge.match(halves, prompts[-1])
    assert drawn > 0.5 > empty, f"the object is not in the left half of {tmp_path / prompts[-1]}.png"


@pytest.mark.parametrize("name", REASONERS)
def test_a_known_reasoner_answers_about_pictures(real, name, request, tmp_path):
    if not real:
        request.getfixturevalue("hub").publish(REASONERS[name].hub_id, DEMO_REASONER_FOLDER)
    reasoner, box = Reasoner.load(name, models_dir=None if real else tmp_path), (176, 176, 336, 336)
    long = 768 if real else 512  # the miniature is sure only of filled shapes in square pictures
    pictures = {
        "red": figure((512, 512), box, fill="#dc2828"),
        "blue": figure((long, 512), box, fill="#2850dc"),
        "green": figure((512, long), box, fill="#28aa3c"),
    }
    for colour, picture in pictures.items():
        answer = reasoner.ask(picture, "What colour is the circle?").answer.lower()
        assert pictures.keys() & re.findall(r"\w+", answer) == {colour}, answer
    square = figure((512, 512), box, "rectangle", fill=None if real else "#dc2828", outline="#dc2828", width=8)
    assert "square" in reasoner.ask(square, "What shape is the red one?").answer.lower()
    assert np.argmax(reasoner.match(list(pictures.values()), "a blue circle")) == 1
