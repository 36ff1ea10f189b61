"""Files are told by their content."""

import json
import shutil

import pytest
import torch
from safetensors.torch import save_file

from ivcot_core import IVCoT, IVCoTError
from ivcot_core.loading.catalog import BUNDLED_MODELS, DEMO_REASONER_FOLDER, RELEASES
from ivcot_core.loading.recognition import may_be_a_generator, release_of


def write_pth(path, reference, name, with_sana=True):
    """The keys and shapes of the real file, over one stored number."""
    manifest = reference / "real-configs" / "manifests" / f"OpenUni-{name.removeprefix('openuni-').upper()}.json"
    shapes, zero = json.loads(manifest.read_bytes())["checkpoint"], torch.zeros(1)
    torch.save({k: zero.expand(s) for k, s in shapes.items() if with_sana or not k.startswith("transformer.")}, path)
    return path


@pytest.mark.parametrize("name", RELEASES)
def test_a_fine_tune_is_told_by_its_shapes(reference, tmp_path, name):
    assert release_of(write_pth(tmp_path / "anime, not openuni-l-512.pth", reference, name)) == RELEASES[name]


def test_where_the_shapes_do_not_tell_the_name_is_asked_to(reference, tmp_path):
    small = write_pth(tmp_path / "small.pth", reference, "openuni-b-512", with_sana=False)
    assert release_of(small) == RELEASES["openuni-b-512"]
    large = write_pth(tmp_path / "large.pth", reference, "openuni-l-512", with_sana=False)
    with pytest.raises(IVCoTError, match=r"openuni-l-512 or openuni-l-1024\. Say which.*large.openuni-l-1024.pth"):
        IVCoT.load(large)
    assert release_of(large.rename(tmp_path / "large.OpenUni-L-512.pth")) == RELEASES["openuni-l-512"]


def test_unknown_shapes_and_other_networks_are_told_apart(sana15, reference, tmp_path):
    with pytest.raises(IVCoTError, match=r"has the shapes of none of.*folders named InternVL3"):
        IVCoT.load(shutil.copy(sana15.folder / "openuni.pth", tmp_path))
    with pytest.raises(IVCoTError, match="not an OpenUni checkpoint"):
        IVCoT.load(reference / "pidinet" / "table5_pidinet.pth")


@pytest.mark.parametrize("zipped", [True, False])
def test_only_generators_and_damaged_files_are_offered(tmp_path, zipped):
    for name, key in (("tuned.pth", "meta_queries"), ("pidinet.pth", "block1.weight")):
        torch.save({"state_dict": {key: torch.ones(9, 9)}}, tmp_path / name, _use_new_zipfile_serialization=zipped)
    save_file({"encoder.weight": torch.ones(1)}, tmp_path / "magvit.safetensors", {"format": "pt"})
    shutil.copy(DEMO_REASONER_FOLDER / "model.safetensors", tmp_path)
    shutil.copy(BUNDLED_MODELS["demo"], tmp_path)
    for name in ("cut.safetensors", "cut.pth", "notes.txt"):
        (tmp_path / name).write_text("cut")
    offered = {path.name for path in tmp_path.iterdir() if may_be_a_generator(path)}
    assert offered == {"tuned.pth", "demo.safetensors", "cut.safetensors", "cut.pth"}


def test_an_unfinished_run_names_its_newest_save(tmp_path):
    for step in ("00000900", "00001000"):
        (save := tmp_path / "saves" / f"step-{step}").mkdir(parents=True)
        (save / "model.safetensors").touch()
    with pytest.raises(IVCoTError, match=r"has not finished.*step-00001000"):
        IVCoT.load(tmp_path)
