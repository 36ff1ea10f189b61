"""Files that release 0.1.0 wrote open whole. fixtures/format_1/README.md says how they were made."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from PIL import Image
from safetensors.torch import load_file
from training_kit import prepare, stage

from ivcot_core import IVCoT, IVCoTError
from ivcot_core.loading.catalog import DEMO_1_FILE
from ivcot_core.loading.download import sha256
from train.data.cache import PreparedData
from train.engine.lora import from_peft

FIXTURES = Path(__file__).with_name("fixtures") / "format_1"


@pytest.fixture
def old(tmp_path):
    AcceleratorState._reset_state(reset_partial_state=True)
    return shutil.copytree(FIXTURES, tmp_path / "old")


@pytest.fixture(scope="module")
def demo_1():
    return IVCoT.load("demo-1", device="cpu")


def resume_stage_2(old, model="demo-1"):
    extras = {"recombinations": old / "recombinations.jsonl"}
    return stage(2, model, old / "data", old / "stage2", steps=4, lora_rank=1, learning_rate=1e-3, **extras)


def test_the_checkpoint_is_kept_byte_for_byte():
    assert sha256(DEMO_1_FILE) == "22e74298cb4298a9d8e901b7bd5821523d7f51af089ef84c14fdcffd6f215c75"


def test_saved_queries_draw_the_picture_that_they_drew(demo_1):
    queries = demo_1.load_queries(FIXTURES / "swapped.queries")
    look, plan = demo_1.encode("three red circles"), demo_1.encode("two blue squares")
    torch.testing.assert_close(
        (queries.qs, queries.qm, queries.displaced), (plan.qs, look.qm, look.qs), atol=1e-4, rtol=0
    )
    assert queries.steering.guidance == 0.3
    (picture,) = demo_1.generate(queries, seed=0)
    assert np.abs(np.asarray(picture, dtype=int) - np.asarray(Image.open(FIXTURES / "swapped.png"))).max() <= 1


def test_prepared_data_holds_what_preparing_gives_today_and_can_be_refreshed(old, capsys):
    data, fresh = PreparedData(old / "data"), prepare(old / "scenes", model="demo-1", out=old / "fresh")
    assert [entry.caption for entry in data.entries] == [(old / f"scenes/{n}.txt").read_text() for n in range(4)]
    for before, now in zip(data.entries, fresh.entries, strict=True):
        torch.testing.assert_close(data.latents(before), fresh.latents(now), atol=1e-2, rtol=0)
    assert prepare(old / "scenes", model="demo-1", out=old / "data").fingerprint == data.fingerprint
    assert "(0 newly encoded" in capsys.readouterr().out


def assert_continued(run, out):
    """AdamW's second moments shrink by at most 0.95 a step, so those of step 2 must show through at step 4."""
    assert "Continuing from step 2" in out
    before, after = (load_file(run / f"saves/step-0000000{n}/exp_avg_sq.safetensors") for n in (2, 4))
    assert before.keys() == after.keys()
    assert all((after[name] >= 0.9 * moment).all() for name, moment in before.items())


def test_a_stopped_stage_1_run_runs_to_its_end_in_float32(old, capsys, monkeypatch):
    monkeypatch.setenv("IVCOT_DTYPE", "bfloat16")
    file = stage(1, "demo-1", old / "data", old / "stage1", steps=4)
    result = IVCoT.load(file, device="cpu", dtype=torch.float32)
    (run,) = result.description.provenance.runs
    assert run.settings["precision"] == "float32"
    assert_continued(old / "stage1", capsys.readouterr().out)
    (saved,) = load_file(old / "stage1/saves/step-00000002/weights.safetensors").values()
    # Adam moves a weight by about the learning rate, which falls from 1e-2 to 2.5e-3 and 1e-7 in the last two steps.
    assert 0 < (result.network.cascade.structural_inputs - saved).abs().max() < 3e-3


def test_a_stopped_lora_run_with_ghosts_semantic_dropout_and_recombinations_runs_to_its_end(old, capsys):
    result = resume_stage_2(old)
    assert_continued(old / "stage2", out := capsys.readouterr().out)
    assert "goes on without ghosts and semantic_dropout" in out
    before = from_peft(load_file(old / "stage2/saves/step-00000002/weights.safetensors"))
    after = load_file(old / "stage2/saves/step-00000004/model.safetensors")
    assert before.keys() == after.keys()
    # Adam moves a weight by about the learning rate, which falls from 1e-3 to 2.5e-4 and 1e-7 in the last two steps.
    assert 0 < max((after[name] - weight).abs().max() for name, weight in before.items()) < 3e-4
    assert IVCoT.load(result, device="cpu").generate("three red circles", steps=1)[0].size == (64, 64)


def test_another_model_refuses_them_and_names_demo_1(old, base_file, sana15):
    with pytest.raises(IVCoTError, match="Choose demo-1"):
        IVCoT.load(base_file, device="cpu").load_queries(old / "swapped.queries")
    with pytest.raises(SystemExit, match="Choose demo-1"):
        stage(1, base_file, old / "data", old / "stage1", steps=4)
    with pytest.raises(SystemExit, match=r"data was prepared .* Choose demo-1"):
        stage(1, sana15.folder / "openuni.pth", old / "data", old / "stage1", steps=4)
