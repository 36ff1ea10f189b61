"""Latency, the side-by-side figure, and scores from a judge."""

import itertools
import json

import numpy as np
import pytest
from PIL import Image
from skimage import data as photographs
from training_kit import flags

from ivcot_core import IVCoT
from train import evaluate
from train.evaluation import comparison, latency
from train.evaluation.picture_sets import picture_seed


def run(*words, **options):
    evaluate.main([*map(str, words), *flags(options)])


def test_latency_is_the_mean_over_single_prompts_without_the_first_picture(demo, tmp_path, monkeypatch, capsys):
    (prompts := tmp_path / "prompts.txt").write_text("a circle\n\na square\ntwo circles\n")
    clock, durations, asked = [0], iter([50, 1, 3, 70, 4, 8]), []

    def generate(model, prompt, **options):
        asked.append((prompt, options["steps"], options.get("batch", 1)))
        clock[0] += next(durations)

    monkeypatch.setattr(IVCoT, "generate", generate)
    monkeypatch.setattr(latency.time, "perf_counter", lambda: clock[0])
    run("latency", "demo-base", "demo", prompts=prompts, count=2, int8=True)
    first, second = (line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:4])
    assert (first[2][:5], first[3:5], second[2][:5], second[3]) == ("2.000", ["1.00x", "50.000"], "6.000", "3.00x")
    assert second[1] == f"{sum(weight.numel() for weight in demo.network.parameters()) / 1e6:.1f} M"
    assert asked[:3] == asked[3:] and len(set(asked[1:3])) == 2 and asked[0][1:] == (20, 1)


def test_the_figure_shows_each_models_picture_from_the_same_noise(demo, tmp_path):
    (prompts := tmp_path / "prompts.jsonl").write_text('{"prompt": "two red circles"}\n{"prompt": "a blue square"}')
    run("compare", "demo-base", "demo", prompts=prompts, out=(out := tmp_path / "figure.png"), steps=2)
    figure = np.asarray(Image.open(out), dtype=int)
    (alone,) = demo.generate("a blue square", seed=picture_seed(0, "comparison", 1, 0), steps=2)
    assert np.abs(figure[-264:-8, -264:-8] - np.asarray(alone.resize((256, 256)))).mean() < 1
    with pytest.raises(SystemExit, match="already exists"):
        run("compare", "demo", out=out)


@pytest.mark.parametrize("prompt", ["two words " * 500, "x" * 5000, "三个红色的圆" * 50, "\n"])
def test_any_prompt_stays_in_its_column(prompt):
    label = np.asarray(comparison._label(prompt, 256))
    assert len(label) <= 108 and (label[:, -1] == 255).all()


def test_a_real_judge_scores_any_list_and_is_marked_unofficial(base_file, tmp_path, monkeypatch, capsys):
    """Both prompts get a photograph of a cat in place of the model's picture."""
    cats = itertools.repeat([Image.fromarray(photographs.chelsea())])
    monkeypatch.setattr(IVCoT, "generate", lambda *_, **__: next(cats))
    lists = [tmp_path / "cats.txt", tmp_path / "buses.txt"]
    for path, prompt in zip(lists, ("a cat", "a red bus"), strict=True):
        path.write_text(prompt)
    options = {"model": base_file, "prompts": lists, "out": tmp_path / "out", "pictures": 1}
    run("judge", judge="HuggingFaceTB/SmolVLM-256M-Instruct", **options)
    header, _, cat, bus = capsys.readouterr().out.splitlines()[-4:]
    assert "UNOFFICIAL" in header
    assert cat.endswith("1.000 (0.21 to 1.00) |") and bus.endswith("0.000 (0.00 to 0.79) |")
    assert json.loads((tmp_path / "out/unofficial_scores.json").read_text())["official"] is False
    run("table", judged=tmp_path / "out")
    assert capsys.readouterr().out.splitlines()[-2:] == [cat, bus]
