"""Runs that leave only what they trained, and how such a file finds its base."""

import json
import math
import re
import shutil
from contextlib import suppress
from dataclasses import replace

import pytest
import torch
from damage import damaged_json
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from training_kit import changed, prepare, stage, write_scenes

from ivcot_core import IVCoT, IVCoTError
from ivcot_core.loading.add_on import merged
from ivcot_core.loading.catalog import DC_AE, DEMO_1_FILE, OPENUNI_REPOSITORY, RELEASES
from ivcot_core.loading.checkpoint import copy_add_on
from ivcot_core.loading.download_size import download_size
from ivcot_core.loading.load import load_network
from ivcot_core.loading.sources import Store
from ivcot_core.loading.weights import read_safetensors
from ivcot_core.model.config import Steering
from train.data.cache import PreparedData
from train.data.licences import data_licences
from train.engine.lora import _TARGETS, joined_factors, split_factors
from train.engine.recipe import SEMANTIC, STRUCTURAL

LAYER = "denoiser.transformer.transformer_blocks.0.attn1.to_q"
STILL = {"steps": 1, "learning_rate": 1e-9, "final_learning_rate": 0}


@pytest.fixture(autouse=True)
def own_home(monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.delenv("IVCOT_MODELS", raising=False)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo-1 data")
    return prepare(write_scenes(folder / "scenes", 4), model="demo-1", out=folder / "data").folder


@pytest.fixture(scope="module")
def lora(scenes, tmp_path_factory):
    return stage(2, "demo-1", scenes, tmp_path_factory.mktemp("lora"), lora_rank=4, learning_rate=1e-2)


def weights_of(model, **options):
    return load_network(model, Store.at(None), **options).state_dict()


def test_an_add_on_is_small_and_gives_the_weights_of_the_whole_checkpoint(lora, scenes, tmp_path):
    whole = stage(2, "demo-1", scenes, tmp_path, lora_rank=4, learning_rate=1e-2, save_as="whole")
    assert lora.stat().st_size < 0.05 * whole.stat().st_size
    assert f"{LAYER}.weight" in changed(DEMO_1_FILE, whole)
    model = IVCoT.load(lora, device="cpu")
    model.save(tmp_path / "saved.safetensors")
    assert load_file(tmp_path / "saved.safetensors").keys() == load_file(whole).keys()
    assert not changed(whole, tmp_path / "saved.safetensors")
    assert IVCoT.load(whole).description == model.description


def test_only_whole_checkpoints_have_the_format_that_release_0_1_reads(lora, stage1_file):
    assert [read_safetensors(path)[1]["ivcot_format"] for path in (stage1_file, lora)] == ["1", "2"]


def test_a_model_for_bfloat16_is_never_held_in_float32_and_keeps_its_fingerprint(lora):
    narrow, exact = (load_network(lora, Store.at(None), dtype) for dtype in (torch.bfloat16, None))
    assert narrow.get_submodule(LAYER).weight.dtype == torch.bfloat16
    assert narrow.fingerprint() == exact.fingerprint()


@pytest.mark.parametrize("rank", [4, 2, 6])
def test_a_later_round_continues_the_adapters_and_grows_only_to_its_rank(lora, scenes, tmp_path, rank):
    result = stage(2, lora, scenes, tmp_path, lora_rank=rank, **STILL)
    before, after = load_file(lora), load_file(result)
    assert after.keys() == before.keys()
    assert len(after[f"{LAYER}.lora_A"]) == max(rank, 4)
    torch.testing.assert_close(weights_of(result), weights_of(lora), atol=1e-6, rtol=0)
    saved = load_file(tmp_path / "saves" / "step-00000001" / "exp_avg.safetensors")[f"{LAYER}.lora_B.default.weight"]
    assert saved.shape[1] == rank  # the ranks that were trained
    torch.testing.assert_close(after[f"{LAYER}.lora_B"][:, :4], before[f"{LAYER}.lora_B"], atol=1e-6, rtol=0)


@pytest.mark.parametrize("options", [{}, {"save_as": "add-on"}, {"lora_rank": 2, "precision": "bfloat16"}])
def test_every_kind_of_run_keeps_what_the_add_on_had_learned(lora, scenes, tmp_path, options):
    result = stage(2, lora, scenes, tmp_path, **STILL, **options)
    torch.testing.assert_close(weights_of(result), weights_of(lora), atol=1e-6, rtol=0)
    assert ("tokenizer.json" in load_file(result)) == (not options)


@given(st.integers(1, 5), st.integers(0, 6), st.integers(0, 99))
def test_split_factors_add_up_to_the_same_matrix(rank, cut, seed):
    a, b, weight = (torch.randn(s, generator=torch.manual_seed(seed)) for s in [(rank, 3), (2, rank), (2, 3, 1, 1)])
    rest, first = split_factors(factors := {"x.lora_A": a, "x.lora_B": b}, cut)
    expected = {"x.weight": weight + (b @ a)[..., None, None]}
    torch.testing.assert_close(merged(merged({"x.weight": weight}, rest), first), expected)
    torch.testing.assert_close(joined_factors(rest, first), factors)


def test_a_checkpoint_records_its_base_runs_data_and_licences(lora, scenes, tmp_path):
    provenance = IVCoT.load(stage(2, lora, scenes, tmp_path, steps=1)).description.provenance
    assert (provenance.base.name, provenance.base.fingerprint) == ("demo-1", IVCoT.load("demo-1").network.fingerprint())
    assert [(run.settings["lora_rank"], run.settings["steps"]) for run in provenance.runs] == [(4, 3), (0, 1)]
    assert [(run.data["sources"], run.data["samples"]) for run in provenance.runs] == [(["scenes"], 4)] * 2
    assert provenance.licences == {"demo-1": "MIT"}
    data = PreparedData(scenes)
    data.sources, data.sketch = ["BLIP3o-60k", "mine"], {"detector": "pidinet"}
    assert data_licences(data).keys() == {"BLIP3o/BLIP3o-60k", "PiDiNet"}


def test_a_copy_takes_another_description_and_replaces_nothing(lora, tmp_path):
    copy_add_on(lora, copy := tmp_path / "plans.safetensors", lambda d: replace(d, swap_steering=Steering(2.0)))
    assert IVCoT.load(copy).description.swap_steering.weight == 2
    assert not changed(lora, copy)
    with pytest.raises(IVCoTError, match="already exists"):
        copy_add_on(lora, copy, lambda description: description)


def test_a_known_base_is_fetched_at_the_size_that_was_foretold(hub, sana15, tmp_path):
    release = RELEASES["openuni-l-1024"]
    for hub_id, part in ((release.mllm, "mllm"), (release.sana, "sana"), (DC_AE, "vae")):
        hub.publish(hub_id, sana15.parts[part])
    hub.files[OPENUNI_REPOSITORY, release.finetuned_file] = (sana15.folder / "openuni.pth").read_bytes()
    data = prepare(write_scenes(tmp_path / "scenes", 2), model="openuni-l-1024", out=tmp_path / "data").folder
    first = stage(1, "openuni-l-1024", data, tmp_path / "first", steps=1)
    assert load_file(first).keys() == {STRUCTURAL}
    hub.files["someone/plans", "model.safetensors"] = stage(2, first, data, tmp_path, lora_rank=2, steps=1).read_bytes()
    hub.downloads.clear()
    foretold = download_size("someone/plans", store := Store.at(tmp_path / "elsewhere"))
    assert [download[0] for download in hub.downloads] == ["someone/plans"]  # its header
    model = IVCoT.load("someone/plans", models_dir=store.folders[0], device="cpu")
    assert foretold == sum(path.stat().st_size for path in store.folders[0].rglob("*") if path.is_file())
    hub.server_close()
    assert download_size("someone/plans", store) == 0
    assert model.generate("a cat", structure_from="two dogs", steps=1)[0].width == sana15.model.description.size
    assert model.description.provenance.licences["OpenUni"] == "NTU S-Lab License 1.0"

    weights = torch.load(pth := store.folders[0] / OPENUNI_REPOSITORY / release.finetuned_file)
    del model
    pth.unlink()
    torch.save(weights | {"meta_queries": weights["meta_queries"] + 1}, pth)
    with pytest.raises(IVCoTError, match=r"needs its base, openuni-l-1024 .*blip3o60k.pth holds other weights"):
        IVCoT.load(first, models_dir=store.folders[0])


def test_a_local_base_is_found_here_without_a_path_in_the_add_on_and_elsewhere_by_its_name(base_file, data, tmp_path):
    (private := tmp_path / "private").mkdir()
    base = shutil.copy(base_file, private / "my [1] base é.safetensors")
    first = stage(1, base, data, tmp_path / "work" / "first", steps=1, save_as="add-on")
    (shared := tmp_path / "shared").mkdir()
    copy = shutil.copy(stage(2, first, data, tmp_path / "work" / "second", steps=1, lora_rank=1), shared)
    assert str(tmp_path) not in (header := json.dumps(read_safetensors(copy)[1])) and "private" not in header
    expected = IVCoT.load(copy, models_dir=tmp_path / "models").network.fingerprint()

    shutil.rmtree(tmp_path / "home")
    with pytest.raises(IVCoTError, match=r"needs its base, my \[1\] base é.safetensors .* beside the add-on, or in"):
        IVCoT.load(copy)
    shutil.copy(DEMO_1_FILE, shared / base.name)
    with pytest.raises(IVCoTError, match=r"needs its base, my .* holds other weights"):
        IVCoT.load(copy)
    for folder in (tmp_path / "models" / "a" / "b", tmp_path, shared):
        folder.mkdir(parents=True, exist_ok=True)
        base = base.replace(folder / base.name)
        assert IVCoT.load(copy, models_dir=[tmp_path / "empty", tmp_path / "models"]).network.fingerprint() == expected


def test_a_pth_of_the_users_serves_as_a_base(sana15, tmp_path):
    pth = sana15.folder / "openuni.pth"
    data = prepare(write_scenes(tmp_path / "scenes", 2), model=pth, out=tmp_path / "data").folder
    model = IVCoT.load(stage(1, pth, data, tmp_path / "run", steps=1, save_as="add-on"), device="cpu")
    assert torch.equal(model.sample("a cat", steps=2), sana15.model.sample("a cat", steps=2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({SEMANTIC: None}, "holds .* tensors of"),
        ({f"{LAYER}.lora_A": None, "x.lora_A": torch.ones(4, 96)}, "does not fit demo-1"),
        ({f"{LAYER}.lora_B": torch.ones(96, 3)}, "to_q.lora_. does not fit"),
        ({SEMANTIC: None, "vae.decoder.conv_in.bias": torch.ones(1)}, "conv_in.bias does not fit"),
        ({SEMANTIC: torch.ones(3)}, "of the wrong shape"),
    ],
)
def test_loading_an_add_on_is_strict(lora, tmp_path, changes, message):
    weights, metadata = read_safetensors(lora)
    save_file({n: w for n, w in (weights | changes).items() if w is not None}, tmp_path / "model.safetensors", metadata)
    with pytest.raises(IVCoTError, match=message):
        IVCoT.load(tmp_path)


@given(st.data())
def test_an_add_on_with_an_odd_provenance_loads_or_is_refused(lora, data_strategy):
    weights, metadata = read_safetensors(lora)
    description = json.loads(metadata["description"])
    description["provenance"] = data_strategy.draw(damaged_json(description["provenance"], spare=["runs"]))
    save_file(weights, odd := lora.with_name("odd.safetensors"), metadata | {"description": json.dumps(description)})
    with suppress(IVCoTError):
        assert IVCoT.load(odd).description.provenance.base.name == "demo-1"


def test_an_add_on_of_rank_32_for_l_1024_is_under_300_mb(reference):
    manifest = json.loads((reference / "real-configs" / "manifests" / "OpenUni-L-1024.json").read_bytes())
    shapes = {
        ("denoiser." if n.startswith("transformer") else "cascade.") + n: s for n, s in manifest["checkpoint"].items()
    }
    adapted = [shape for name, shape in shapes.items() if re.fullmatch(f"({_TARGETS})\\.weight", name)]
    replaced = manifest["parameters"]["projector"] + 2 * manifest["parameters"]["meta_queries"]
    size = 4 * (replaced + 32 * sum(shape[0] + math.prod(shape[1:]) for shape in adapted))
    print(f"{size / 1e6:.1f} MB")
    assert len(adapted) == 20 * 10 + 2 + 6 * 6
    assert size < 300e6
