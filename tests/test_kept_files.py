"""A file that appears at a command's output while it works is not replaced."""

from pkgutil import resolve_name

import pytest
from PIL import Image

QUESTION = "How many circles are there?"


@pytest.mark.parametrize(
    ("command", "words", "work"),
    [
        ("ivcot_core.cli", ["ask", "in.png", QUESTION, "--figure"], "ivcot_core.reasoning.Reasoner.reply"),
        ("ivcot_core.cli", ["pick", "one red circle", "in.png", "--figure"], "ivcot_core.reasoning.Reasoner.rank"),
        ("train.evaluate", ["compare", "demo", "--steps=1", "--out"], "ivcot_core.IVCoT.generate"),
        ("train.evaluate", ["shapes", "--pictures=1", "--failures"], "train.demo.scores.shapes.find_figures"),
        (
            "train.evaluate",
            ["steering", "--model=demo", "--pictures=1", "--out"],
            "train.evaluation.steering.swap_rate",
        ),
        ("train.evaluate", ["psp-vrg", "--questions=1", "--figure"], "train.demo.scores.reasoner.run_ablation"),
    ],
)
def test_it_is_refused_again_before_the_write(tmp_path, monkeypatch, command, words, work):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (64, 64), "white").save("in.png")
    out, original = tmp_path / "out.png", resolve_name(work)

    def while_a_file_appears(*arguments, **named):
        out.write_text("mine")
        return [] if work.endswith("find_figures") else original(*arguments, **named)  # so that there are failures

    monkeypatch.setattr(work, while_a_file_appears)
    with pytest.raises(SystemExit, match="already exists"):
        resolve_name(f"{command}:main")([*words, out.name])
    assert out.read_text() == "mine"


def test_the_miniatures_recipe_keeps_it_too(tmp_path, monkeypatch):
    out = tmp_path / "model.safetensors"
    monkeypatch.setattr("train.demo.__main__.build", lambda *_: out.write_text("mine"))
    with pytest.raises(SystemExit, match="already exists"):
        resolve_name("train.demo.__main__:main")(["--work", str(tmp_path), "--out", str(out)])
    assert out.read_text() == "mine"
