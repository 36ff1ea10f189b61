"""Trying a run before it ends, and going on after it has: saves as models, snapshots, extensions and the grid."""

import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from training_kit import before_step, changed, saves, stage

from ivcot_core import IVCoT
from ivcot_core.loading.load import load_network
from ivcot_core.loading.sources import Store
from train.engine import loop, monitor
from train.engine.monitor import Monitor
from train.engine.settings import Stage2


def last_run(model):
    return IVCoT.load(model, device="cpu").description.provenance.runs[-1].settings


def same(first, second):
    first, second = (load_network(model, Store.at(None)).state_dict() for model in (first, second))
    return all(torch.equal(weight, second[name]) for name, weight in first.items())


def stop_after(monkeypatch, step, run):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        before_step(patch, step, lambda: signal.raise_signal(signal.SIGTERM))
        run()


@pytest.mark.parametrize(
    ("number", "options"), [(1, {}), (2, {}), (2, {"save_as": "add-on"}), (2, {"lora_rank": 2, "learning_rate": 1e-3})]
)
def test_every_save_is_a_model_and_a_run_resumes_from_it(base_file, stage1_file, data, tmp_path, number, options):
    start = base_file if number == 1 else stage1_file
    result = stage(number, start, data, tmp_path, save_every=1, snapshot_every=2, **options)
    middle, last = (tmp_path / "saves" / f"step-0000000{step}" for step in (2, 3))
    assert same(middle, tmp_path / "snapshots" / "step-00000002.safetensors")
    assert same(last, result) and not same(last, middle)
    assert (last_run(middle)["reached_step"], last_run(result).get("reached_step")) == (2, None)
    assert IVCoT.load(middle, device="cpu").generate("a cat", sketch=True, steps=1)[0].size == (64, 64)
    unbroken = result.rename(tmp_path / "unbroken.safetensors")
    shutil.rmtree(last)
    assert not changed(unbroken, stage(number, start, data, tmp_path, **options))


def test_a_lora_run_of_a_lower_rank_than_its_add_on_resumes(stage1_file, data, tmp_path):
    first = stage(2, stage1_file, data, tmp_path / "first", steps=2, lora_rank=3, learning_rate=1e-2, save_as="add-on")
    unbroken = stage(2, first, data, tmp_path, lora_rank=1, save_every=1).rename(tmp_path / "unbroken.safetensors")
    shutil.rmtree(tmp_path / "saves" / "step-00000003")
    assert not changed(unbroken, stage(2, first, data, tmp_path, lora_rank=1))


def test_snapshots_outlast_saves_and_an_error_skips_none(base_file, data, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Monitor, "log", lambda self, step, *_: 1 / (step - 4))
        stage(1, base_file, data, tmp_path, steps=7, snapshot_every=2)
    assert saves(tmp_path) == [4]
    stage(1, base_file, data, tmp_path, steps=7, snapshot_every=2, save_every=1)
    assert [last_run(path)["reached_step"] for path in sorted(tmp_path.glob("snapshots/*"))] == [2, 4, 6]
    assert saves(tmp_path) == [6, 7]


def test_a_finished_run_is_extended_on_request_and_keeps_its_result(base_file, data, tmp_path, monkeypatch, capsys):
    def run(out=tmp_path / "run", **options):
        return stage(1, base_file, data, out, **options)

    first = run().read_bytes()
    for options, message in [
        ({"steps": 6}, "made with 3 steps. Add --extend"),
        ({"steps": 2, "extend": True}, r"steps 3 \(now 2\)"),
        ({"steps": 6, "extend": True, "seed": 1}, r"with seed 42 \(now 1\)"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run(**options)
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    longer = {"steps": 6, "extend": True, "snapshot_every": 3}
    stop_after(monkeypatch, 1, lambda: run(**longer))
    assert "Continuing from step 3" in capsys.readouterr().out
    assert not changed(run(**longer), run(copy, **longer))
    assert (tmp_path / "run" / "snapshots" / "step-00000003.safetensors").read_bytes() == first
    assert last_run(result := run(steps=8, extend=True))["extended_at"] == [3, 6]
    assert changed(copy / result.name, result)
    shutil.rmtree(tmp_path / "run" / "saves")
    with pytest.raises(SystemExit, match="no save to go on from"):
        run(steps=9, extend=True)
    assert result.exists()


def test_a_refused_extension_changes_nothing_and_a_mistyped_one_is_mended(base_file, data, tmp_path, monkeypatch):
    def run(**options):
        return stage(1, base_file, data, tmp_path / "run", **options)

    def files():
        return {path: path.read_bytes() for path in [*tmp_path.rglob("*.safetensors"), tmp_path / "run/run.json"]}

    def mistype():
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            before_step(patch, 1, lambda: 1 / 0)
            run(steps=300, extend=True)

    first, before = shutil.copy(run(), tmp_path / "first.safetensors"), files()
    (empty := tmp_path / "prompts.txt").touch()
    with pytest.raises(SystemExit, match="holds no prompts"):
        run(steps=6, extend=True, validate_every=1, sample_prompts=empty)
    with pytest.raises(SystemExit, match="GB free"):
        run(steps=10**7, extend=True, snapshot_every=1)
    assert files() == before
    mistype()
    with pytest.raises(SystemExit, match=r"steps 300 \(now 2\)"):
        run(steps=2, extend=True)
    assert not changed(first, result := run()) and last_run(result) == last_run(first)
    mistype()
    assert last_run(run(steps=4, extend=True))["extended_at"] == [3]
    stop_after(monkeypatch, 1, lambda: run(steps=300, extend=True))
    assert last_run(run(steps=6, extend=True))["extended_at"] == [3, 4, 5]


@given(st.integers(1, 500), st.integers(20, 500))
def test_an_extension_warms_up_to_the_longer_runs_rate(done, added):
    settings, steps = Stage2(model="m", data="d", out="o"), done + added
    shares = [settings.rate_at(step, steps, done) / settings.rate_at(step, steps) for step in range(done, steps)]
    warm = round(added / 10)
    assert shares == pytest.approx([min(1, (step + 1) / warm) for step in range(added)])


def default_to(monkeypatch, precision):
    monkeypatch.setattr(loop, "Precision", SimpleNamespace(on=lambda device: loop.PRECISIONS[precision]))


@pytest.mark.parametrize(
    ("first", "then"), [("bfloat16", "float32"), ("float32", "layerwise"), ("layerwise", "bfloat16")]
)
def test_a_stopped_run_keeps_the_precision_that_it_began_with(base_file, data, tmp_path, monkeypatch, first, then):
    def run(native, out):
        default_to(monkeypatch, native)
        return stage(1, base_file, data, tmp_path / out, checkpointing=True)

    stop_after(monkeypatch, 1, lambda: run(first, "stopped"))
    assert not changed(run(first, "unbroken"), result := run(then, "stopped"))
    assert last_run(result)["precision"] == first


def test_the_grid_shows_the_users_prompts_with_their_plans_and_swaps(data, tmp_path, monkeypatch):
    prompts, cells, save_sheet = ["three red circles", "one blue square"], [], monitor.save_sheet
    (file := tmp_path / "prompts.txt").write_text("\n\n".join(prompts))
    monkeypatch.setattr(monitor, "save_sheet", lambda path, shown: save_sheet(path, cells.extend(shown) or shown))
    model = IVCoT.load(
        stage(2, "demo", data, tmp_path, steps=1, validate_every=1, sample_prompts=file),
        device="cpu",
        dtype=torch.float32,
    )
    for seed, (prompt, other, (label, pictures)) in enumerate(zip(prompts, prompts[::-1], cells, strict=True)):
        assert label == f"{prompt} (on the right, with the plan of: {other})"
        for picture, options in zip(pictures, [{}, {"sketch": True}, {"structure_from": other}], strict=True):
            (expected,) = model.generate(prompt, seed=seed, **options)
            assert np.abs(np.asarray(picture, dtype=int) - np.asarray(expected)).max() <= 2
    assert Image.open(tmp_path / "samples" / "step-00000001.png").width > 3 * 256


@pytest.mark.parametrize(
    ("text", "every", "message"),
    [
        ("one red circle\na cat", 1, "line 2.*'cat'"),
        (" \n", 1, "holds no prompts"),
        ("one red circle\n" * 65, 1, "64 at most"),
        ("one red circle", 0, "draws no grid"),
    ],
    ids=["word", "empty", "many", "unused"],
)
def test_bad_grid_prompts_are_refused_before_the_first_step(data, tmp_path, monkeypatch, text, every, message):
    before_step(monkeypatch, 1, lambda: pytest.fail("a step was taken"))
    (file := tmp_path / "prompts.txt").write_text(text)
    with pytest.raises(SystemExit, match=message):
        stage(2, "demo", data, tmp_path, validate_every=every, sample_prompts=file)


@pytest.mark.parametrize(("best", "kept"), [("bfloat16", "bfloat16"), ("layerwise", "float32")])
def test_a_run_that_recorded_auto_goes_on_as_its_card_then_computed(monkeypatch, best, kept):
    default_to(monkeypatch, best)
    settings, card = loop.Stage1(model="m", data="d", out="o"), torch.device("cuda")
    assert loop._precision(settings, card, {}) == best
    assert loop._precision(settings, card, {"precision": "auto"}) == kept
