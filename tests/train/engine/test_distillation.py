"""Self-drawn pictures: their target, their sketches' noise, and extra data beside them."""

import shutil
from collections import Counter

import pytest
import torch
from training_kit import prepare, stage, write_scenes

from ivcot_core import IVCoT
from ivcot_core.loading.load import load_network
from ivcot_core.loading.sources import Store
from ivcot_core.model.network import Network
from ivcot_core.runtime.precision import Precision
from ivcot_core.sampling.noise import start_noise
from train.data.cache import PreparedData
from train.engine.batches import BatchLoader, Schedule
from train.engine.dataset import Dataset, SelfDrawn, write_self_drawn
from train.engine.mixing import Mixing
from train.engine.objective import Objective
from train.engine.recipe import recipe_for
from train.engine.settings import Stage2


def marked(data, folder, advantage):
    entries = PreparedData(shutil.copytree(data, folder)).entries
    write_self_drawn(folder, {entry.name: SelfDrawn(seed, advantage) for seed, entry in enumerate(entries)})
    return folder


def objective_and_batch(model, data, mixing=None, **options):
    settings, start = Stage2(model="m", data=data, out="o", **options), load_network(model, Store.at(None))
    dataset = Dataset(settings)
    recipe = recipe_for(settings, start, bool(dataset.self_drawn))
    network = Network.assemble(recipe.description, start.tokenizer.serialized, recipe.weights, "the test")
    draws = Schedule([entry for entry in dataset.training if entry.rows == 8], 4, mixing or Mixing(), 0).draws(0)
    ((batch, _),) = BatchLoader(dataset, network.tokenizer, 4, 0, 1, torch.device("cpu"))(draws)
    return Objective(network, recipe, Precision(torch.float32)), batch, draws, dataset


@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("kind", ["stage1", "stage2"])
def test_the_target_is_the_starting_models_velocity_for_the_true_caption(stage1_file, data, tmp_path, kind, lora_rank):
    start = stage1_file if kind == "stage1" else "demo-1"
    recombining = Mixing(0, 0.99, lambda caption, rng: ("two red circles", "a blue square"))
    objective, batch, draws, _ = objective_and_batch(
        start, marked(data, tmp_path / "d", 0), recombining, lora_rank=lora_rank
    )
    for weight in objective.parameters():
        weight.data.add_(0.05 * weight.requires_grad)
    noisy, sigmas, model = batch.noise[:, 0], batch.sigmas[:, 0], IVCoT.load(start, device="cpu")
    wanted = model.network.denoiser(noisy, 1000 * sigmas, model.encode([d.entry.caption for d in draws]).context())
    torch.testing.assert_close(
        objective.distiller.teacher_velocity(batch.captions, noisy, sigmas), wanted, atol=1e-4, rtol=0
    )


def test_the_judges_pull_goes_from_no_loss_to_the_ordinary_one(data, tmp_path):
    def loss(folder, mixing=None, **options):
        objective, batch, *_ = objective_and_batch("demo-1", folder, mixing, **options)
        return objective(batch)["picture"].item()

    liked, ordinary = marked(data, tmp_path / "liked", 0.5), loss(data)
    assert loss(marked(data, tmp_path / "neutral", 0)) < 1e-8
    assert loss(liked, Mixing(caption_dropout=1)) < 1e-8
    assert loss(liked, judge_pull=2, distillation_weight=1) == pytest.approx(ordinary, rel=1e-4)
    assert loss(liked, judge_pull=1, distillation_weight=5) == pytest.approx(5 * 0.5**2 * ordinary, rel=1e-4)


def test_a_sketch_trains_on_its_pictures_start_noise(data, tmp_path):
    _, batch, draws, dataset = objective_and_batch("demo-1", marked(data, tmp_path / "d", 0))
    starts = torch.cat([start_noise((1, 8, 8, 8), dataset.self_drawn[draw.entry].seed) for draw in draws])
    assert torch.equal(batch.noise[:, 1], starts)
    assert not torch.equal(batch.noise[:, 0], starts)


def test_a_sketch_starts_on_its_pictures_way_and_leaves_it_without_a_jump(data, tmp_path):
    objective, batch, *_ = objective_and_batch("demo-1", marked(data, tmp_path / "d", 0), outline_sigma=0.6)
    batch.noise[:, 0], batch.sigmas[:, 0] = batch.noise[:, 1], torch.tensor([0.9, 0.6, 0.3, 0.0])
    seen = []
    objective.denoiser.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    objective(batch)
    picture, sketch = seen
    torch.testing.assert_close(sketch[:2], picture[:2])
    at_the_turn = batch.latents[2, 0].lerp(batch.noise[2, 1], 0.6)
    torch.testing.assert_close(sketch[2:], torch.stack([(at_the_turn + batch.latents[2, 1]) / 2, batch.latents[3, 1]]))


@pytest.mark.parametrize("extras", [2, 40])
def test_extra_data_gets_its_share_and_no_sample_is_left_out(base_file, data, tmp_path, extras):
    extra = prepare(write_scenes(tmp_path / "mine", extras), model=base_file, out=tmp_path / "extra")
    dataset = Dataset(Stage2(model="m", data=marked(data, tmp_path / "d", 0), out="o", extra_data=extra.folder))
    assert set(dataset.training) == {*PreparedData(data).entries, *extra.entries}
    own = Counter(entry in dataset.self_drawn for entry in dataset.training)
    assert own[True] == 3 * own[False]
    assert torch.equal(dataset.latents(extra.entries[0]), extra.latents(extra.entries[0]))


def test_other_verdicts_do_not_resume_a_run(stage1_file, data, tmp_path):
    stage(2, stage1_file, marked(data, tmp_path / "first", 0), tmp_path / "run", steps=1)
    with pytest.raises(SystemExit, match="self_drawn"):
        stage(2, stage1_file, marked(data, tmp_path / "second", 1), tmp_path / "run", steps=1)
