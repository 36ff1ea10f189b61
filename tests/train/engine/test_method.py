"""Changing the method: another number of structural queries, and another structural signal."""

import shutil

import pytest
import torch
from comfy_server import assert_same, prompts_of, seed_of, workflow
from safetensors.torch import load_file
from training_kit import prepare, stage, write_scenes

from ivcot_core import IVCoT
from ivcot_core.edits import perturb
from train.engine.recipe import SEMANTIC, STRUCTURAL

LOOK, PLAN = "one blue square", "three red circles"


def both_stages(model, data, folder, count):
    first = stage(1, model, data, folder / "first", steps=1, structural_queries=count)
    return stage(2, first, data, folder / "second", steps=1, lora_rank=1, recombine=True, validate_every=1)


@pytest.fixture(scope="module", params=[3, 20])
def trained(request, data, tmp_path_factory):
    """demo-base has eight queries."""
    return both_stages("demo-base", data, tmp_path_factory.mktemp("queries"), request.param), request.param


def test_the_library_takes_any_number_of_structural_queries(trained, tmp_path):
    file, count = trained
    model = IVCoT.load(file, device="cpu")
    queries = model.encode(LOOK)
    assert (model.description.structural_queries, queries.qs.shape[1], queries.qm.shape[1]) == (count, count, 8)
    options = [{}, {"sketch": True}, {"structure_from": PLAN}, {"structure_from": PLAN, "structure_guidance": 1.0}]
    pictures = [model.generate(LOOK, steps=2, **chosen)[0] for chosen in options]
    pictures += model.generate(perturb(queries), steps=2)
    assert len({picture.tobytes() for picture in pictures}) == 5
    assert len(model.attention(LOOK, steps=4)) == 1
    model.save(tmp_path / "whole.safetensors")
    assert torch.equal(IVCoT.load(tmp_path / "whole.safetensors", device="cpu").encode(LOOK).qs, queries.qs)


def test_the_nodes_take_any_number_of_structural_queries(trained, server):
    file, count = trained
    shutil.copy(file, server.base / "models" / "ivcot" / (name := f"{count} queries.safetensors"))
    graph, model = workflow("swap"), IVCoT.load(file, device="cpu")
    graph["1"]["inputs"]["model"], (a, b) = name, prompts_of(graph)
    expected = model.generate([a, b], structure_from=[b, a], seed=seed_of(graph))
    assert_same(server.run(graph).pictures, expected)


def test_the_32x_reference_takes_another_number(sana15, tmp_path):
    pth = sana15.folder / "openuni.pth"
    data = prepare(write_scenes(tmp_path / "scenes", 2), model=pth, out=tmp_path / "data").folder
    model = IVCoT.load(both_stages(pth, data, tmp_path, 5), device="cpu")
    assert model.encode(LOOK).qs.shape[1] == 5 != model.description.semantic_queries
    assert model.generate(LOOK, structure_from=PLAN, steps=1)[0].width == model.description.size


@pytest.mark.parametrize(
    ("variant", "counts"), [("more-queries", (0, 11)), ("flat-sketch", (0, 11)), ("no-constraint", (3, 8))]
)
def test_each_ablation_adds_as_many_queries(base_file, data, tmp_path, variant, counts):
    weights = load_file(stage(2, base_file, data, tmp_path, steps=1, variant=variant, structural_queries=3))
    assert (len(weights[STRUCTURAL]), len(weights[SEMANTIC])) == counts


def test_a_number_that_cannot_apply_is_refused(base_file, stage1_file, data, tmp_path):
    for number in (1, 2):
        with pytest.raises(SystemExit, match="has 8 structural queries, not 3"):
            stage(number, stage1_file, data, tmp_path, structural_queries=3)
    with pytest.raises(SystemExit, match="base adds no queries"):
        stage(2, base_file, data, tmp_path, variant="base", structural_queries=3)


def test_a_checkpoint_records_its_signal_and_signals_are_not_mixed(base_file, stage1_file, data, tmp_path, capsys):
    depth = prepare(
        write_scenes(tmp_path / "scenes", 2), model=base_file, out=tmp_path / "depth", signal="depth"
    ).folder
    with pytest.raises(SystemExit, match=r"is depth, and the Qs of .* has learned lines. Run stage 1"):
        stage(2, stage1_file, depth, tmp_path / "run")
    with pytest.raises(SystemExit, match="is lines, and that of --extra-data is depth"):
        stage(2, stage1_file, data, tmp_path / "run", extra_data=depth)
    first = stage(1, stage1_file, depth, tmp_path / "first", steps=1)
    assert "It now learns depth instead" in capsys.readouterr().out
    described = IVCoT.load(stage(2, first, depth, tmp_path / "run", steps=1)).description
    assert described.sketch["signal"] == described.provenance.runs[-1].data["sketch"]["signal"] == "depth"


def test_a_model_trained_with_no_sketch_loss_records_no_signal(base_file, data, tmp_path):
    assert IVCoT.load(stage(2, base_file, data, tmp_path, steps=1, variant="no-constraint")).description.sketch is None
