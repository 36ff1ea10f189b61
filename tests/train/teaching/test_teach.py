"""`python -m train.teach`, at efforts that only try the machinery. tests/train/demo measures what it made of `demo`."""

import json
import shutil
import subprocess
from random import Random

import pytest
import torch
from accelerate.state import AcceleratorState
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file
from training_kit import flags, prepare, stage, torchrun, write_scenes

from ivcot_core import IVCoT
from ivcot_core.images import size_like
from train.data.cache import PreparedData
from train.demo.shapes.judge import PixelJudge
from train.engine.dataset import Dataset
from train.engine.settings import Stage2
from train.teach import main
from train.teaching import progress, report
from train.teaching.prompts import Prompts
from train.teaching.recipe import ENOUGH_PASSED, Workload
from train.teaching.run import PROPORTIONS

TRIAL = {"model": "demo-base", "effort": 0.004, "lora_rank": 2}


def teach(out, **options):
    AcceleratorState._reset_state(reset_partial_state=True)
    main(flags(TRIAL | {"out": out} | options))
    return out


@pytest.fixture(scope="module", autouse=True)
def two_rounds():
    """demo-base passes nearly all its pictures, which would end teaching after one round."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("train.teaching.run.ENOUGH_PASSED", 2)
        yield


@pytest.fixture(scope="module")
def taught(two_rounds, tmp_path_factory):
    return teach(tmp_path_factory.mktemp("taught") / "plans.safetensors")


def test_the_result_is_an_add_on_that_swaps_and_records_its_making(taught):
    model = IVCoT.load(taught, device="cpu")
    assert model.generate("one blue circle", structure_from="three red circles", steps=1)[0].size == (64, 64)
    assert not any(name.startswith(("vae.", "cascade.language_model.")) for name in load_file(taught))
    made = model.description.provenance
    assert (made.base.name, made.licences) == ("demo-base", {"demo-base": "MIT"})
    assert [run.settings.get("stage") for run in made.runs] == [1, 2, 2, None]
    assert made.runs[-1].settings["judge"] == "the pixel rule"


def test_it_ends_with_a_report_and_prints_it_again(taught, capsys):
    work, before = taught.with_suffix(".teaching"), taught.read_bytes()
    assert json.loads((work / "progress.json").read_text())["done"] == 1
    assert Image.open(work / "report.png").height > 4 * 256
    teach(taught)
    assert "| Swap succeeds |" in capsys.readouterr().out
    assert taught.read_bytes() == before


def test_each_sample_carries_the_seed_that_drew_it_and_its_prompts_advantages_cancel(taught):
    folder = taught.with_suffix(".teaching") / "round-1"
    samples = Dataset(Stage2(model="m", data=folder / "data", out="o")).self_drawn
    assert len(samples) == len(PreparedData(folder / "data").entries) == 12
    assert sum(drawn.advantage for drawn in samples.values()) == pytest.approx(0)
    entry, drawn = list(samples.items())[7]
    size = {"width": 8 * entry.columns, "height": 8 * entry.rows}
    (again,) = IVCoT.load("demo-base", device="cpu").generate(entry.caption, seed=drawn.seed, **size)
    stored = Image.open(folder / entry.name)
    assert max(abs(a - b) for a, b in zip(again.tobytes(), stored.tobytes(), strict=True)) <= 1


def test_stopping_in_every_phase_gives_the_same_add_on(taught, tmp_path, monkeypatch):
    stopped, write = [], progress.Progress._write

    def stop_once_under_way(self, phase):
        write(self, phase)
        self._written = 0  # so that every update comes here
        if self._done.get(phase, 0) > 0 and phase not in stopped:
            stopped.append(phase)
            raise KeyboardInterrupt

    monkeypatch.setattr(progress.Progress, "_write", stop_once_under_way)
    monkeypatch.setattr("train.teaching.needs.seconds_for_a_picture", lambda model, prompt: 1)
    while not (out := tmp_path / "plans.safetensors").exists():
        try:
            teach(out)
        except SystemExit as stop:
            assert stop.code == 130
    assert {"Round 1: drawing", "Round 1: judging", "Round 1: stage 1", "Round 2: stage 2"} < set(stopped)
    torch.testing.assert_close(load_file(out), load_file(taught), atol=0, rtol=0)


def test_resuming_reads_no_picture_of_a_finished_round(taught, tmp_path, monkeypatch):
    shutil.copytree(taught.with_suffix(".teaching"), work := tmp_path / "plans.teaching")
    shutil.rmtree(work / "round-2" / "stage2")
    prepared = []
    monkeypatch.setattr("train.teaching.phases.prepare", lambda settings, _: prepared.append(settings.out))
    monkeypatch.setattr("train.teaching.needs.seconds_for_a_picture", lambda model, prompt: 1)
    torch.testing.assert_close(load_file(teach(tmp_path / taught.name)), load_file(taught), atol=0, rtol=0)
    assert prepared == [work / "round-2" / "data"]


def test_two_processes_draw_the_same_pictures_and_finish(taught, tmp_path):
    out = tmp_path / "plans.safetensors"
    subprocess.run([*torchrun(2, "train.teach"), *flags(TRIAL | {"out": out})], check=True, capture_output=True)
    first, second = (PreparedData(o.with_suffix(".teaching") / "round-1" / "data") for o in (taught, out))
    assert first.fingerprint == second.fingerprint
    assert load_file(out).keys() == load_file(taught).keys()


@pytest.mark.parametrize(("verdicts", "steps"), [([1, 0], [3, 3]), ([1], [6])])
def test_rounds_end_once_they_stop_paying_or_nothing_is_left_to_gain(tmp_path, monkeypatch, verdicts, steps):
    monkeypatch.setattr("train.teaching.run.ENOUGH_PASSED", ENOUGH_PASSED)
    monkeypatch.setattr(PixelJudge, "match", lambda self, images, prompts: (verdicts * 48)[: len(images)])
    runs = IVCoT.load(teach(tmp_path / "plans.safetensors", rounds=5), device="cpu").description.provenance.runs
    assert [run.settings["steps"] for run in runs if run.settings.get("stage") == 2] == steps


def test_users_pictures_and_prompts_are_taught_without_a_judge(tmp_path, capsys):
    (write_scenes(tmp_path / "mine", 3) / "0.txt").write_text("a purple star")
    (tmp_path / "prompts.txt").write_text("\nFour Yellow Squares!\r\n")
    options = {"judge": "none", "data": tmp_path / "mine", "prompts": tmp_path / "prompts.txt", "structural_queries": 5}
    out = teach(tmp_path / "p.safetensors", **options)
    assert len(load_file(out)["cascade.structural_inputs"]) == 5
    assert "nothing was measured" in capsys.readouterr().out
    captions = {entry.caption for entry in PreparedData(tmp_path / "p.teaching/round-1/data").entries}
    assert "Four Yellow Squares!" in captions
    assert IVCoT.load(out, device="cpu").description.provenance.runs[1].data["sources"] == ["pictures", "mine"]
    (tmp_path / "mine" / "1.txt").write_text("an edited caption")
    out.unlink()
    assert teach(out, **options).exists()


def test_a_judge_that_cannot_score_fails_before_anything_is_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(PixelJudge, "match", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        teach(tmp_path / "plans.safetensors")
    assert not list(tmp_path.rglob("*.png"))


def test_another_signal_than_lines_is_refused_before_anything_is_drawn(tmp_path):
    mine = write_scenes(tmp_path / "mine", 2)
    for sketch in mine.glob("*.sketch.png"):
        Image.linear_gradient("L").resize(Image.open(sketch).size).save(sketch)
    depth = prepare(mine, model="demo-base", out=tmp_path / "depth", signal="depth").folder
    model = stage(1, "demo-base", depth, tmp_path / "run", steps=1)
    for options, message in [({"data": mine}, "Move them away"), ({"model": model}, "learned depth.*Teach the model")]:
        with pytest.raises(SystemExit, match=message):
            teach(tmp_path / "plans.safetensors", **options)
    assert not list(tmp_path.glob("plans.teaching/*/"))


def test_the_32x_reference_is_taught_with_pidinet_and_a_real_judge(sana15, reference, tmp_path):
    judge, model = "HuggingFaceTB/SmolVLM-256M-Instruct", sana15.folder / "openuni.pth"
    out = teach(tmp_path / "p.safetensors", model=model, judge=judge, pidinet=reference / "pidinet", rounds=1)
    assert f"The judge is {judge}" in (tmp_path / "p.teaching" / "report.md").read_text()
    taught = IVCoT.load(out, device="cpu")
    assert "PiDiNet" in taught.description.provenance.licences
    assert taught.generate("a red cup", structure_from="two dogs", steps=1)[0].width == taught.description.size


def test_mistakes_are_named_and_nothing_is_replaced(taught, base_file, tmp_path):
    (tmp_path / "mine.safetensors").write_text("mine")
    (tmp_path / "prompts.txt").write_text("two red circles\na cat")
    for options, message in [
        ({"out": tmp_path / "mine.safetensors"}, "already exists"),
        ({"out": tmp_path / "plans.pt"}, r"ends in \.safetensors"),
        ({"out": taught, "effort": 0.5}, r"began with effort 0\.004 \(now 0\.5\)"),
        ({"data": tmp_path / "none"}, "does not exist"),
        ({"prompts": tmp_path / "prompts.txt"}, "line 2.*does not know 'cat'"),
        ({"data": tmp_path}, "must lie outside"),
        ({"model": base_file, "judge": "pixels"}, "only the miniature's shapes"),
        ({"model": "demo", "structural_queries": 5}, "has 8 structural queries"),
        ({"model": "demo-1"}, "no example prompts"),
        ({"judge": "none", "rounds": 3}, "needs a judge"),
    ]:
        with pytest.raises(SystemExit, match=message):
            teach(**{"out": tmp_path / "new.safetensors"} | options)
    assert (tmp_path / "mine.safetensors").read_text() == "mine"


@pytest.mark.parametrize("model", ["demo-base", "open"])
def test_the_reports_prompts_are_in_no_round(model, base_file):
    network = IVCoT.load(base_file if model == "open" else model, device="cpu").network
    prompts = Prompts(network, None, Workload(5, 500, 6, 1, 1, 200), seed=0)
    assert len(set(prompts.held_out)) == 200
    assert all(len(drawn := prompts.of_round(n)) == 500 and set(drawn).isdisjoint(prompts.held_out) for n in range(5))


@pytest.mark.parametrize(("side", "multiple"), [(64, 8), (128, 32), (512, 32), (1024, 32)])
def test_preparing_keeps_the_size_that_a_picture_was_drawn_at(side, multiple):
    """Otherwise a sketch could not have its picture's start noise."""
    sizes = [size_like(proportions, side, multiple) for proportions in PROPORTIONS]
    assert [size_like(size, side, multiple) for size in sizes] == sizes


@given(st.integers(0, 2**32))
def test_a_result_that_is_worse_says_so_first(seed):
    rng = Random(seed)
    before, after = ([rng.random() for _ in range(30)] for _ in range(2))
    text = report.measurements(before, after, [], "a judge")
    worse = sum(after) < sum(before)
    assert text.startswith("**The result follows prompts worse") == worse
