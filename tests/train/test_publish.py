"""Publishing, against a hub on this machine."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard, constants
from hypothesis import given
from hypothesis import strategies as st
from local_hub import TOKEN
from training_kit import prepare, stage, write_scenes

from ivcot_core import IVCoT, IVCoTError
from ivcot_core.loading.catalog import BUNDLED_MODELS, DEMO_1_FILE
from ivcot_core.loading.checkpoint import copy_add_on
from ivcot_core.model.config import Training
from train import publish as command
from train.publishing.privacy import public_text

NAME = "someone/plans"


@pytest.fixture
def publish(hub, monkeypatch, tmp_path):
    hub.log_in(monkeypatch)

    def run(model, *flags, to=NAME):
        command.main(list(map(str, ["--model", model, "--to", to, "--models-dir", tmp_path / "mine", *flags])))

    return run


def add_on(path, **provenance):
    """The bundled add-on, with another history."""
    copy_add_on(BUNDLED_MODELS["demo"], path, lambda d: replace(d, provenance=replace(d.provenance, **provenance)))
    return path


def card_of(hub):
    return hub.files[NAME, "README.md"].decode()


def assert_loads_elsewhere(model, tmp_path):
    fetched = IVCoT.load(NAME, device="cpu", models_dir=tmp_path / "elsewhere")
    assert torch.equal(fetched.sample("two red circles", steps=1), model.sample("two red circles", steps=1))


def test_an_add_on_is_published_in_private_with_its_card_and_loads_by_its_id(hub, publish, demo, tmp_path, monkeypatch):
    history = Training({"stage": 2, "learning_rate": 0.0003}, {"sources": ["cats|dogs <b>"], "samples": 7})
    licences = {"PiDiNet": "for research only", "BLIP3o/BLIP3o-60k": "Apache-2.0"}
    (scores := tmp_path / "scores.md").write_text("| Task | Score |\n| --- | --- |\n| count | 96/100 |\n")
    publish(add_on(tmp_path / "plans.safetensors", runs=(history,), licences=licences), "--scores", scores)
    card = card_of(hub)
    base = demo.description.provenance.base
    for row in (
        f"| Base | demo-base (fingerprint {base.fingerprint}) |",
        "| learning_rate | 0.0003 |",
        r"| data: sources | cats\|dogs \<b\> |",
        "| count | 96/100 |",
        "| PiDiNet | for research only |",
    ):
        assert row in card.splitlines()
    assert ModelCard(card).data.datasets == ["BLIP3o/BLIP3o-60k"]
    assert len(hub.files[NAME, "model.safetensors"]) < 1.01 * BUNDLED_MODELS["demo"].stat().st_size
    assert not list((tmp_path / "mine").iterdir())
    assert_loads_elsewhere(demo, tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    with pytest.raises(IVCoTError, match="HTTP 401"):
        IVCoT.load(NAME, models_dir=tmp_path / "stranger")


def test_a_run_is_published_in_public_when_asked(hub, publish, tmp_path):
    prepare(write_scenes(tmp_path / "scenes", 4), model="demo", out=tmp_path / "data", sketches="edges")
    stage(2, "demo", tmp_path / "data", run := tmp_path / "run", steps=1, learning_rate=0.001)
    publish(run, "--public")
    assert hub.private == {NAME: False}
    assert "| 0.001 |\n| final_learning_rate" in card_of(hub)
    assert not [name for name, content in hub.files.items() if tmp_path.name.encode() in content]
    assert_loads_elsewhere(IVCoT.load(run, device="cpu"), tmp_path)


@pytest.mark.parametrize("base", ["mine.safetensors", NAME])
def test_an_add_on_takes_along_a_base_that_others_would_lack(hub, publish, demo, tmp_path, base):
    shutil.copy(BUNDLED_MODELS["demo-base"], tmp_path / "mine.safetensors")
    hub.files[NAME, "model.safetensors"] = BUNDLED_MODELS["demo-base"].read_bytes()
    path = add_on(tmp_path / "plans.safetensors", base=replace(demo.description.provenance.base, name=base))
    publish(path, "--public", "--overwrite")
    assert "| File | A whole checkpoint |" in card_of(hub)
    assert_loads_elsewhere(demo, tmp_path)


@pytest.mark.parametrize(("private", "flags"), [(True, ["--public"]), (False, ["--public"]), (True, [])])
def test_only_a_public_add_on_takes_along_a_private_base(hub, publish, demo, tmp_path, monkeypatch, private, flags):
    base = replace(demo.description.provenance.base, name="someone/base")
    hub.files[base.name, "model.safetensors"] = BUNDLED_MODELS["demo-base"].read_bytes()
    hub.private[base.name] = private
    publish(add_on(tmp_path / "plans.safetensors", base=base), *flags)
    assert ("| File | A whole checkpoint |" in card_of(hub)) == (private and bool(flags))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", bool(flags))
    assert_loads_elsewhere(demo, tmp_path)


def test_no_path_or_token_is_published_and_teachings_report_is(hub, publish, tmp_path):
    judge, other_token = "/home/Jane Doe/judges/smol", "hf_" + "a1" * 17
    teaching = Training({"command": "teach", "judge": judge}, {"sources": [r"C:\Users\Jane\cats", other_token]})
    path = add_on(tmp_path / "Jane Doe" / "plans.safetensors", runs=(teaching,))
    before, report = path.read_bytes(), path.with_suffix(".teaching") / "report.md"
    report.parent.mkdir()
    report.write_text(f"The judge is {judge}, on {path}, with {TOKEN} and https://Jane:secret@example.org/a/b.")
    publish(path)
    for content in hub.files.values():
        assert not [word for word in ("Jane", "secret", TOKEN, other_token, tmp_path.name) if word.encode() in content]
    assert "The judge is smol, on plans.safetensors, with REMOVED and https://REMOVED@example.org/a/b." in card_of(hub)
    assert path.read_bytes() == before


@given(
    root=st.sampled_from(["/", "~/", "../", "D:\\", "D:/", "\\\\"]),
    folders=st.lists(st.text("abé猫_-.1", min_size=1), min_size=1, max_size=4),
    frame=st.sampled_from(["{}", "| {} | 3/4 |", "`{}` and/or N/A", "({}) of owner/name", 'out="{}"<br/></b>']),
)
def test_a_path_in_the_scores_keeps_only_its_last_name(demo, root, folders, frame):
    path = root + ("\\" if "\\" in root else "/").join([*folders, "last"])
    assert public_text(frame.format(path), demo.description, Path("model")) == frame.format("last")


def test_a_dry_run_prints_the_card_and_needs_no_hub(hub, publish, monkeypatch, capsys):
    hub.server_close()
    monkeypatch.delenv("HF_TOKEN")
    publish("demo", "--dry-run")
    assert ModelCard(capsys.readouterr().out).data.pipeline_tag == "text-to-image"


@pytest.mark.parametrize(
    ("private", "flags", "fault"),
    [
        (False, ["--overwrite"], "is public. Add --public"),
        (True, ["--overwrite", "--public"], "is private"),
        (True, [], "already has README.md.*--overwrite"),
    ],
)
def test_a_repository_keeps_its_files_and_its_visibility(hub, publish, private, flags, fault):
    hub.files[NAME, "README.md"], hub.private[NAME] = b"precious", private
    with pytest.raises(SystemExit, match=fault):
        publish("demo", *flags)
    assert (hub.files, hub.private) == ({(NAME, "README.md"): b"precious"}, {NAME: private})


def test_bad_input_makes_no_repository(hub, publish, tmp_path, monkeypatch):
    (cut := tmp_path / "cut.safetensors").write_bytes(DEMO_1_FILE.read_bytes()[:-9])
    for model, flags, to, fault in (
        (cut, [], NAME, "cut short"),
        ("openuni-l-1024", [], NAME, "OpenUni's format"),
        ("demo", ["--scores", cut], NAME, "more than 200,000 bytes"),
        ("demo", [], "plans", "needs a hub id"),
        ("demo", [], "someone/plans.safetensors", "needs a hub id"),
        ("demo", [], "someone/a--b", "does not allow the name"),
    ):
        with pytest.raises(SystemExit, match=fault):
            publish(model, *flags, to=to)
    monkeypatch.setenv("HF_TOKEN", "read-only")
    with pytest.raises(SystemExit, match=r"HTTP 403.*a token that may write"):
        publish("demo")
    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "none"))
    with pytest.raises(SystemExit, match="needs a token"):
        publish("demo")
    assert not hub.private


def test_a_failed_upload_leaves_no_file_and_the_same_command_finishes_it(hub, publish):
    hub.refuses_commits = 503
    with pytest.raises(SystemExit, match=r"HTTP 503.*try again"):
        publish("demo")
    assert not hub.files
    hub.refuses_commits = None
    publish("demo")
    assert len(hub.files) == 2
