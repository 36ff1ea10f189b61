"""What each stage and each variant trains, and with which settings."""

import re
from collections import Counter
from typing import get_args

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training_kit import assert_same_update, changed, flags, prepare, stage, write_scenes

from ivcot_core import IVCoT, IVCoTError
from ivcot_core.loading.add_on import merged
from ivcot_core.loading.load import load_network
from ivcot_core.loading.sources import Store
from ivcot_core.model.config import Variant
from ivcot_core.model.network import Network
from ivcot_core.runtime.precision import Precision
from train.data.cache import Entry
from train.demo.generator.phases import Effort, build
from train.engine.batches import BatchLoader, Schedule
from train.engine.dataset import Dataset
from train.engine.flags import parse_settings
from train.engine.lora import from_peft
from train.engine.mixing import Mixing
from train.engine.objective import Objective
from train.engine.recipe import SEMANTIC, STRUCTURAL, recipe_for
from train.engine.settings import Stage1, Stage2
from train.evaluate import main as evaluate

PATHS = ["--model", "m", "--data", "d", "--out", "o"]


def test_the_defaults_are_the_papers():
    s = parse_settings(Stage2, PATHS)
    assert (s.learning_rate, s.beta1, s.beta2, s.weight_decay, s.clip, s.seed) == (2e-5, 0.9, 0.95, 0.05, 1.0, 42)
    assert (s.sketch_weight, s.variant, s.lora_rank) == (0.3, "full", 0)
    rates = [s.rate_at(step, 1001) for step in range(1001)]
    assert [rates[step] for step in (49, 99, 550, 1000)] == pytest.approx([1e-5, 2e-5, (2e-5 + 1e-7) / 2, 1e-7])
    assert (s.total_steps(128_000), s.total_steps(20)) == (6000, 500)


def test_flags_override_a_toml_file(tmp_path):
    (tmp_path / "c.toml").write_text("batch-size = 8\nseed = 1\nfsdp = true\n")
    settings = parse_settings(Stage2, [*PATHS, "--config", str(tmp_path / "c.toml"), "--seed", "2"])
    assert (settings.batch_size, settings.seed, settings.fsdp) == (8, 2, True)
    assert parse_settings(Stage2, [*PATHS, "--config", "lora-24gb"]).lora_rank > 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rat = 1", "learning_rat is not a setting"),
        ("lora_rank = 4", "lora_rank is not a setting of train.stage1"),
        ("batch_size = 0", "batch_size is 0"),
        ("clip = nan", "clip is nan"),
        ("steps 3", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(IVCoTError, match=message):
        parse_settings(Stage1, [*PATHS, "--config", str(tmp_path / "c.toml")])


@given(st.integers(1, 40), st.integers(1, 9), st.integers(0, 99))
def test_each_epoch_shows_every_sample_once_from_any_starting_step(count, batch, seed):
    entries = [Entry(str(n), "c", "k", True, "s", 8, 8 + n % 3, 0) for n in range(count)]
    draws = [draw for step in range(count) for draw in Schedule(entries, batch, Mixing(), seed).draws(step)]
    for epoch in range(batch):
        assert Counter(draw.entry for draw in draws[epoch * count : (epoch + 1) * count]) == Counter(entries)
    assert len({draw.noise_seed for draw in draws}) == len(draws)


def test_a_tenth_of_captions_are_dropped_and_sigmas_are_uniform():
    draws = Schedule([Entry("n", "c", "k", True, "s", 8, 8, 0)], 5000, Mixing(0.1), 0).draws(0)
    assert sum(draw.texts == (None, None) for draw in draws) == pytest.approx(500, abs=70)
    assert torch.tensor([draw.sigmas for draw in draws]).histc(4, 0, 1).tolist() == pytest.approx([2500] * 4, abs=150)


def test_a_shift_of_3_puts_half_of_the_sigmas_above_three_quarters():
    draws = Schedule([Entry("n", "c", "k", True, "s", 8, 8, 0)], 5000, Mixing(), 0, sigma_shift=3).draws(0)
    assert torch.tensor([draw.sigmas for draw in draws]).median() == pytest.approx(0.75, abs=0.015)


def test_stage_1_changes_only_the_structural_inputs(base_file, stage1_file):
    assert changed(base_file, stage1_file) == {STRUCTURAL}
    weights = load_file(stage1_file)
    assert 0 < (weights[STRUCTURAL] - weights[SEMANTIC]).abs().max() < 0.05
    base, first = (IVCoT.load(path, device="cpu").sample("a cat", steps=2) for path in (base_file, stage1_file))
    assert torch.equal(base, first)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "layerwise"])
def test_stage_2_changes_all_but_the_language_model_and_the_vae(stage1_file, data, tmp_path, precision):
    result = stage(2, stage1_file, data, tmp_path, precision=precision, steps=2, batch_size=1, weight_decay=0)
    frozen = ("cascade.language_model.", "vae.", "tokenizer.json")
    expected = {name for name in load_file(result) if not name.startswith(frozen)}
    # A key's bias shifts all of a query's scores alike, so it has no gradient.
    assert changed(stage1_file, result) | {name for name in expected if name.endswith("k_proj.bias")} == expected
    assert {weight.dtype for weight in load_file(result).values()} == {torch.float32, torch.uint8}


def objective_and_batch(model, data, matrices=None, **options):
    start = load_network(model, Store.at(None))
    recipe = recipe_for(Stage2(model="m", data="d", out="o", **options), start)
    network = Network.assemble(recipe.description, start.tokenizer.serialized, recipe.weights, "the test")
    prepared = Dataset(Stage2(model="m", data=data, out="o"))
    loader = BatchLoader(prepared, network.tokenizer, 4, 0, 1, torch.device("cpu"))
    batch, _ = next(loader(Schedule(prepared.training, 4, Mixing(), 0).draws(0)))
    torch.manual_seed(0)
    return Objective(network, recipe, Precision(torch.float32, matrices)), batch, recipe


@pytest.mark.parametrize("float16", [False, True], ids=["float32 products", "float16 products"])
def test_frozen_matrices_in_16_bits_give_float32s_gradients(stage1_file, data, monkeypatch, float16):
    monkeypatch.setattr("ivcot_core.runtime.linear.multiplies", lambda *_: float16)
    gradients, frozen_bytes = [], []
    for matrices in (None, torch.bfloat16):
        objective, batch, _ = objective_and_batch(stage1_file, data, matrices, lora_rank=4)
        objective.total(objective(batch)).backward()
        gradients.append(torch.cat([w.grad.flatten() for w in objective.parameters() if w.requires_grad]))
        frozen_bytes.append(sum(w.nbytes for w in objective.parameters() if not w.requires_grad))
    assert gradients[1].dtype == torch.float32
    assert (gradients[1] - gradients[0]).norm() < 0.02 * gradients[0].norm()
    assert frozen_bytes[1] < 0.6 * frozen_bytes[0]


def test_one_language_model_pass_and_no_sketch_gradient_for_the_semantic_inputs(stage1_file, data):
    objective, batch, _ = objective_and_batch(stage1_file, data)
    passes = []
    objective.cascade.language_model.register_forward_hook(lambda *_: passes.append(1))
    losses = objective(batch)
    assert len(passes) == 1
    assert objective.total(losses).item() == pytest.approx((losses["picture"] + 0.3 * losses["sketch"]).item())
    inputs = objective.cascade.structural_inputs, objective.cascade.semantic_inputs
    reached = {
        term: [bool(g.any()) for g in torch.autograd.grad(loss, inputs, retain_graph=True)]
        for term, loss in losses.items()
    }
    assert reached == {"picture": [True, True], "sketch": [True, False]}


def test_stage_2_needs_stage_1_or_a_named_ablation(base_file, data, tmp_path):
    with pytest.raises(SystemExit, match=r"no stage 1.*--variant"):
        stage(2, base_file, data, tmp_path)


# Queries in Qs and in Qm, whether there is a sketch loss, and whether Qm depends on the structural inputs.
TABLE_3 = {
    "base": (0, 8, False, False),
    "more-queries": (0, 16, False, False),
    "flat-sketch": (0, 16, True, False),
    "parallel": (8, 8, True, False),
    "no-constraint": (8, 8, False, True),
    "full": (8, 8, True, True),
}


@pytest.mark.parametrize("variant", get_args(Variant))
def test_each_variant_samples_with_the_context_it_trained_on(base_file, stage1_file, data, tmp_path, variant):
    result = stage(2, stage1_file if variant == "full" else base_file, data, tmp_path, variant=variant, steps=1)
    model, (objective, batch, _) = IVCoT.load(result, device="cpu"), objective_and_batch(result, data, variant=variant)
    queries, tokenize = model.encode("two red circles"), model.network.tokenizer
    noise = torch.randn(1, model.description.latent_channels, 8, 8, generator=torch.Generator().manual_seed(0))
    drawn = objective.draw(tokenize("two red circles"), tokenize(None), noise)[0]
    torch.testing.assert_close(model.sample(queries), drawn, atol=2e-3, rtol=0)
    model.network.cascade.structural_inputs.neg_()
    cascaded = not torch.equal(model.encode("two red circles").qm, queries.qm)
    assert (queries.qs.shape[1], queries.qm.shape[1], "sketch" in objective(batch), cascaded) == TABLE_3[variant]
    assert model.description.variant == variant


def test_merged_lora_weights_compute_what_the_adapters_did(stage1_file, data):
    objective, batch, recipe = objective_and_batch(stage1_file, data, lora_rank=4)
    trained = {name: weight.data.add_(0.1) for name, weight in objective.named_parameters() if weight.requires_grad}
    assert sum(weight.numel() for weight in trained.values()) < 0.1 * sum(w.numel() for w in objective.parameters())
    plain, _, _ = objective_and_batch(stage1_file, data)
    before = plain(batch)["picture"].item()
    plain.load_state_dict(
        {k: w for k, w in merged(recipe.weights, from_peft(trained)).items() if not k.startswith("vae.")}
    )
    assert before != pytest.approx(objective(batch)["picture"].item(), rel=0.01)
    assert plain(batch)["picture"].item() == pytest.approx(objective(batch)["picture"].item(), rel=1e-4)


def test_accumulation_and_checkpointing_leave_the_result(stage1_file, data, tmp_path):
    whole = stage(2, stage1_file, data, tmp_path / "whole")
    pieces = stage(2, stage1_file, data, tmp_path / "pieces", micro_batch_size=1, checkpointing=True)
    assert_same_update(stage1_file, whole, pieces)


def test_losses_validation_and_grids_reach_tensorboard(stage1_file, data, tmp_path):
    stage(2, stage1_file, data, tmp_path, validate_every=3, trackers="tensorboard")
    events = EventAccumulator(str(tmp_path / "logs" / "ivcot")).Reload()
    assert [event.step for event in events.Scalars("train/sketch")] == [1, 2, 3]
    assert {"train/picture", "validation/picture", "validation/sketch"} <= set(events.Tags()["scalars"])
    assert events.Images("samples")[0].width == Image.open(tmp_path / "samples" / "step-00000003.png").width
    with pytest.raises(SystemExit, match="tracker nonesuch is unknown"):
        stage(2, stage1_file, data, tmp_path, trackers="nonesuch")


def test_a_closed_vocabulary_lasts_only_while_captions_keep_to_it(data, tmp_path):
    assert IVCoT.load(stage(2, "demo", data, tmp_path / "same")).description.vocabulary.closed
    (write_scenes(tmp_path / "scenes", 2) / "0.txt").write_text("a cat")
    prepare(tmp_path / "scenes", model="demo", out=tmp_path / "data")
    opened = IVCoT.load(stage(2, "demo", tmp_path / "data", tmp_path / "cats"))
    assert opened.generate("a cat", steps=1)
    assert torch.equal(opened.encode("Three red circles.").qm, opened.encode("three red circles").qm)


def test_the_demo_builds_from_nothing_and_serves_the_ablation(tmp_path, capsys):
    built, bundled = (IVCoT.load(m, device="cpu") for m in (build(tmp_path, Effort().scaled(0.0002)), "demo-base"))
    assert built.description.vocabulary == bundled.description.vocabulary
    assert {k: w.shape for k, w in built.network.state_dict().items()} == {
        k: w.shape for k, w in bundled.network.state_dict().items()
    }
    options = {"demo": tmp_path, "out": tmp_path / "ablation", "steps": 2, "seeds": 2, "pictures": 1}
    evaluate(["ablation", "--variants", "base", *flags(options)])
    assert re.findall(r"\| ([\w-]+) \| \d\.\d+ \+/- ", capsys.readouterr().out) == ["base"]


def test_recombined_samples_take_qs_and_qm_from_their_own_texts(stage1_file, data):
    objective, _, _ = objective_and_batch(stage1_file, data)
    prepared, seen = Dataset(Stage2(model="m", data=data, out="o")), []
    entries = [entry for entry in prepared.training if entry.rows == 8]
    mixing = Mixing(0.3, 0.5, lambda caption, rng: ("two red circles", "a blue square"))
    draws, model = Schedule(entries, 16, mixing, 0).draws(0), IVCoT.load(stage1_file, device="cpu")
    assert {draw.texts[1] for draw in draws} > {None, "a blue square"}
    ((batch, _),) = BatchLoader(prepared, tokenize := model.network.tokenizer, 16, 0, 1, torch.device("cpu"))(draws)
    objective.denoiser.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[2]))
    objective(batch)
    qs, qm = (objective.cascade([tokenize(draw.texts[group]) for draw in draws])[group] for group in (0, 1))
    torch.testing.assert_close(seen[0], torch.cat([qs, qm], dim=1), atol=1e-4, rtol=0)


def test_recombinations_must_fit_the_data_and_the_variant(base_file, stage1_file, data, tmp_path):
    (file := tmp_path / "r.jsonl").write_text('{"caption": "other", "structure": "a", "look": "b"}')
    with pytest.raises(SystemExit, match="No caption in"):
        stage(2, stage1_file, data, tmp_path / "run", recombinations=file)
    file.write_text('{"caption": "other", "structure": "a", "look": " "}')
    with pytest.raises(SystemExit, match="line 1 has an empty"):
        stage(2, stage1_file, data, tmp_path / "run", recombinations=file)
    with pytest.raises(SystemExit, match="one group of queries"):
        stage(2, base_file, data, tmp_path / "run", recombine=True, variant="base")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--variant no-constraint --sketch-weight 0.5", "no sketch loss"),
        ("--recombined-share 0.5", "needs --recombine"),
        ("--recombine --recombinations r.jsonl", "not both"),
        ("--extra-share 0.5", "needs --extra-data"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(flags, message):
    with pytest.raises(IVCoTError, match=message):
        parse_settings(Stage2, [*PATHS, *flags.split()])


def test_recombinations_come_from_the_words_of_any_data(stage1_file, data, tmp_path, capsys):
    plain, recombined = (
        stage(2, stage1_file, data, tmp_path / str(n), **o) for n, o in enumerate([{}, {"recombine": True}])
    )
    assert "Recombinations cover 100.0% of the captions" in capsys.readouterr().out
    assert changed(plain, recombined)


@pytest.mark.parametrize("options", [{}, {"checkpointing": True, "lora_rank": 4}, {"compile": True}])
def test_a_gpu_trains_in_16_bits_as_in_float32(cuda, stage1_file, data, tmp_path, options):
    def validation_loss(precision):
        stage(
            2,
            stage1_file,
            data,
            tmp_path / precision,
            precision=precision,
            validate_every=3,
            trackers="tensorboard",
            **options,
        )
        return (
            EventAccumulator(str(tmp_path / precision / "logs" / "ivcot"))
            .Reload()
            .Scalars("validation/picture")[0]
            .value
        )

    exact = validation_loss("float32")
    assert [validation_loss("bfloat16"), validation_loss("layerwise")] == pytest.approx([exact] * 2, rel=0.05)
