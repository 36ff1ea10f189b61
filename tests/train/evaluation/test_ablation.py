"""Table 3: equal budgets, resuming, and one table over several folders."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from training_kit import flags, prepare, torchrun, write_scenes

from ivcot_core import IVCoT, IVCoTError, Judge
from ivcot_core.loading.catalog import BUNDLED_MODELS
from train import evaluate
from train.data.cache import PreparedData
from train.engine.loop import train
from train.engine.optimizer import Learner
from train.engine.settings import Stage2
from train.evaluation.ablation import VARIANTS
from train.evaluation.ablation.budget import Budget
from train.evaluation.ablation.folder import claim, write_shapes_score
from train.evaluation.ablation.table import ablation_table
from train.evaluation.geneval.prompts import TASKS
from train.evaluation.picture_sets import Manifest
from train.evaluation.picture_sets import claim as claim_pictures

STAGED = ("parallel", "full")
STUDY = {"model": "a", "stage 1 steps": 1, "stage 2 steps": 3, "stage 1 batch_size": 2}


def rows(table):
    return {cells[0]: cells[1:] for cells in (line[2:-2].split(" | ") for line in re.findall(r"\| .* \|", table))}


@pytest.fixture
def options(base_file, data, tmp_path, monkeypatch):
    """The judge scores a picture by its brightness."""
    judge = SimpleNamespace(match=lambda images, prompt: [np.mean(image) / 255 for image in images])
    monkeypatch.setattr(Judge, "load", lambda *_, **__: judge)
    monkeypatch.setattr(Judge, "missing_bytes", lambda *_, **__: 0)
    (tmp_path / "mine.txt").write_text("two red circles")
    (tmp_path / "stage2.toml").write_text('sketch_weight = 0.5\nvalidate_every = 0\nprecision = "float32"')
    measuring = {"prompts": tmp_path / "mine.txt", "judge": "eye", "pictures": 1, "sampling_steps": 1}
    training = {"steps": 3, "batch_size": 2, "stage2": tmp_path / "stage2.toml"}
    return {"model": base_file, "data": data, "out": tmp_path / "out", **measuring, **training}


def test_every_variant_gets_as_many_steps_and_a_stopped_study_resumes(options, monkeypatch, capsys):
    steps, step = [], Learner.step

    def counted(*arguments):
        steps.append(None)
        if len(steps) == 7:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Learner, "step", counted)
    with pytest.raises(SystemExit, match="130"):
        evaluate.main(["ablation", *flags(options)])
    assert [rows(ablation_table([options["out"]]))[name] == ["-"] for name in VARIANTS] == [False] * 2 + [True] * 4
    evaluate.main(["ablation", *flags(options)])
    assert len(steps) - 1 == 6 * 3 - 1  # two variants share their one step of stage 1
    table = rows(capsys.readouterr().out)
    assert table["Variant"] == ["UNOFFICIAL: eye on mine"]
    for name in VARIANTS:
        about = IVCoT.load(run := options["out"] / f"{name}-42", device="cpu").description
        assert (about.variant, about.provenance.runs[-1].settings["steps"]) == (name, 2 if name in STAGED else 3)
        scores = json.loads((run / "judged/unofficial_scores.json").read_text())["scores"]
        assert table[name] == [f"{scores['mine'][0][0]:.3f}"]
    with pytest.raises(SystemExit, match=r"stage 2 steps 2 \(now 3\)"):
        evaluate.main(["ablation", *flags(options | {"steps": 4})])


def test_two_processes_train_what_one_does_on_the_miniature(tmp_path, capsys):
    (tmp_path / "exact.toml").write_text('validate_every = 0\nprecision = "float32"')
    options = {"steps": 2, "batch_size": 2, "seeds": 1, "pictures": 1, "variants": ["base", "full"]}
    options |= dict.fromkeys(("stage1", "stage2"), tmp_path / "exact.toml")
    command = [*torchrun(2, "train.evaluate"), "ablation", *flags(options | {"out": tmp_path / "two"})]
    said = subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, cwd=Path(evaluate.__file__).parents[1]
    )
    evaluate.main(["ablation", *flags(options | {"out": tmp_path / "one"})])
    assert rows(said.stdout) == rows(capsys.readouterr().out)
    assert said.stdout.count("| Variant |") == 1
    for run in ("base-0", "full-0"):
        one, two = (load_file(tmp_path / out / run / "model.safetensors") for out in ("one", "two"))
        # A step moves a weight by 7e-4, and rounding may turn the step of a near-zero gradient.
        assert sum(((one[n] - two[n]).abs() > 1e-4).sum() for n in one) < sum(w.numel() for w in one.values()) / 100


@pytest.mark.parametrize(
    ("change", "message"),
    [({"model": "demo"}, "made from, demo-base"), ({"seeds": 0}, "--seeds must be"), ({"size": 33}, "33")],
)
def test_mistakes_are_named_before_any_training(options, change, message):
    with pytest.raises(SystemExit, match=message):
        evaluate.main(["ablation", *flags(options | change)])
    assert not list(options["out"].glob("*-42"))


def test_a_study_keeps_to_its_extra_data_recombinations_and_precision(options, data, tmp_path, monkeypatch):
    def run(variant, extra, look, more=""):
        line = {"caption": PreparedData(data).entries[0].caption, "structure": "a cat", "look": look}
        (lines := tmp_path / "lines.jsonl").write_text(json.dumps(line))
        options["stage2"].write_text(f"validate_every = 0\nextra_data = '{extra}'\nrecombinations = '{lines}'\n{more}")
        evaluate.main(["ablation", *flags(options | {"variants": [variant], "steps": 2})])

    other = prepare(write_scenes(tmp_path / "other", 2), model=options["model"], out=tmp_path / "extra").folder
    with monkeypatch.context() as patch:
        load = IVCoT.load
        patch.setattr(IVCoT, "load", lambda name, **given: load(name, **given | {"dtype": torch.float32}))
        run("full", other, "a dog")
    for changes, message in [
        ((data, "a dog"), "begun with extra_data"),
        ((other, "a cow"), "begun with recombinations"),
        ((other, "a dog", "trackers = ['tensorboard']"), "Take trackers out"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run("parallel", *changes)
    monkeypatch.setattr("train.evaluation.generate.default_dtype", lambda device: torch.bfloat16)
    monkeypatch.setattr(IVCoT, "load", lambda name, dtype, **given: load(name, dtype=dtype or torch.bfloat16, **given))
    run("parallel", other, "a dog")
    assert rows(ablation_table([options["out"]]))["parallel"] != ["-"]


def test_a_study_of_the_first_release_resumes_on_its_demos_data(tmp_path, monkeypatch):
    """That release trained with these settings, and kept no record of the study."""
    prepare(write_scenes(tmp_path / "scenes", 4), model="demo-base", out=tmp_path / "demo/data")
    base, out = shutil.copy(BUNDLED_MODELS["demo-base"], tmp_path / "demo/base.safetensors"), tmp_path / "out"
    released = {"steps": 2, "batch_size": 16, "seed": 0, "learning_rate": 7e-4, "validate_every": 0, "trackers": ()}
    train(Stage2(model=str(base), data=tmp_path / "demo/data", out=out / "base-0", variant="base", **released))
    monkeypatch.setattr(Learner, "step", lambda *_: pytest.fail("a step was taken"))
    monkeypatch.setattr("train.demo.scores.ablation.run_benchmark", lambda *_, **__: [SimpleNamespace(passed=True)])
    options = {"out": out, "steps": 2, "seeds": 1, "variants": ["base"], "demo": tmp_path / "demo"}
    with pytest.raises(SystemExit, match="add --demo"):
        evaluate.main(["ablation", "--out", str(out)])
    with pytest.raises(SystemExit, match="made with 2 steps"):
        evaluate.main(["ablation", *flags(options | {"steps": 3})])
    evaluate.main(["ablation", *flags(options)])
    assert rows(ablation_table([out]))["base"] == ["1.000"]


def test_the_default_budget_is_that_of_the_two_stages(data):
    shared = {"model": "m", "data": data, "out": "o"}
    budget = Budget.of(shared | {"epochs": 1, "batch_size": 1}, shared | {"epochs": 3, "batch_size": 4}, None)
    runs = {name: [(run.steps, run.batch_size) for run in budget.runs(Path(), name, 0)] for name in VARIANTS}
    assert runs == {name: [(3, 4), (9, 4)] if name in STAGED else [(12, 4)] for name in VARIANTS}


def test_several_folders_make_one_table_if_they_agree(tmp_path):
    for out, scores in {"a": {"full-0": 0.5, "base-0": 0.25}, "b": {"full-1": 0.7, "base-0": 0.25}}.items():
        claim(tmp_path / out, STUDY)
        for run, score in scores.items():
            write_shapes_score(tmp_path / out / run, score, 40)
    table = rows(ablation_table(both := [tmp_path / "a", tmp_path / "b"]))
    assert (table["full"], table["base"]) == (["0.600 +/- 1.271 (0.500, 0.700)"], ["0.250"])
    write_shapes_score(tmp_path / "b/full-1", 0.7, 4)
    with pytest.raises(IVCoTError, match="other prompts or settings"):
        ablation_table(both)
    claim(tmp_path / "b", STUDY | {"stage 2 lora_rank": 8})
    with pytest.raises(IVCoTError, match="differ in stage 2 lora_rank"):
        ablation_table(both)


def test_official_results_stand_beside_the_papers(tmp_path):
    claim(tmp_path, STUDY)
    records = [{"tag": tag, "prompt": "a"} for tag, count in TASKS.items() for _ in range(count)]
    folder = tmp_path / "full-42/geneval"
    claim_pictures(folder, Manifest("m", {"benchmark": "geneval", "pictures": 1}, {"geneval": records}))
    verdicts = [
        one | {"filename": f"{index:05}/samples/0000.png", "correct": one["tag"] != "position"}
        for index, one in enumerate(records)
    ]
    (folder / "results.jsonl").write_text(json.dumps(verdicts))
    table = rows(ablation_table([tmp_path]))
    assert (table["full"], table["no-constraint"]) == (["0.833", "0.885"], ["-", "0.861"])
