"""Training lowers its losses, and the trained model draws what it was taught."""

from random import Random

from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training_kit import prepare, stage

from ivcot_core import IVCoT
from train.demo.shapes.judge import find_figures
from train.demo.shapes.rendering import PALETTE, draw_picture
from train.demo.shapes.scenes import Kind, Request, arrange

PROMPT = "one red circle"


def validation_losses(run, term):
    return [
        event.value for event in EventAccumulator(str(run / "logs" / "ivcot")).Reload().Scalars(f"validation/{term}")
    ]


def colours(model):
    pictures = IVCoT.load(model, device="cpu").generate(PROMPT, batch=8)
    return [figure.kind.colour for picture in pictures for figure in find_figures(picture, PALETTE)]


def test_both_stages_lower_their_loss_and_red_can_be_taught_to_mean_purple(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    for index in range(16):
        figures = arrange(Request((Kind("purple", "circle"),)), Random(index))
        Image.fromarray(draw_picture(figures)).save(folder / f"{index}.png")
        (folder / f"{index}.txt").write_text(PROMPT)
    data = prepare(folder, model="demo-base", out=tmp_path / "data", sketches="edges").folder
    watched = {"batch_size": 8, "trackers": "tensorboard", "validate_every": 25}
    first = stage(1, "demo-base", data, tmp_path / "1", steps=150, **watched)
    second = stage(2, first, data, tmp_path / "2", steps=100, learning_rate=1e-3, **watched)
    for run, term in ((first.parent, "sketch"), (second.parent, "picture")):
        early, *_, late = validation_losses(run, term)
        assert late < 0.9 * early, (term, early, late)
    assert colours("demo-base") == ["red"] * 8
    assert colours(second).count("purple") >= 7
