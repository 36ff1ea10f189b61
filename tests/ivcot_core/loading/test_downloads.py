"""Known names and hub ids, against a hub on this machine that serves a reference case under the real names."""

import hashlib
import shutil
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock
from huggingface_hub import constants, file_download
from safetensors.torch import load_file, save_file

from ivcot_core import IVCoT, IVCoTError
from ivcot_core.files import readable_size
from ivcot_core.loading import sources
from ivcot_core.loading.catalog import DC_AE, DEMO_1_FILE, OPENUNI_REPOSITORY, PUBLISHED, RELEASES
from ivcot_core.loading.download_size import download_size
from ivcot_core.loading.load import load_network
from ivcot_core.loading.sources import Repository, Store

NAME = "openuni-l-1024"
RELEASE = RELEASES[NAME]
VAE_FILE = "diffusion_pytorch_model.safetensors"


@pytest.fixture
def published(hub, sana15):
    for hub_id, part in ((RELEASE.mllm, "mllm"), (RELEASE.sana, "sana"), (DC_AE, "vae")):
        hub.publish(hub_id, sana15.parts[part])
    hub.files[RELEASE.sana, "text_encoder/model.safetensors"] = b"not needed"
    hub.files[OPENUNI_REPOSITORY, RELEASE.finetuned_file] = (sana15.folder / "openuni.pth").read_bytes()
    return hub


def load(model, folder):
    return IVCoT.load(model, device="cpu", models_dir=folder)


def test_a_known_name_downloads_only_what_it_needs_and_then_works_offline(published, sana15, tmp_path):
    foretold = download_size(NAME, Store.at(tmp_path))
    assert not published.downloads
    load(NAME, tmp_path)
    assert foretold == sum(len(published.files[download[:2]]) for download in published.downloads)
    assert {download[:2] for download in published.downloads} == {
        (OPENUNI_REPOSITORY, RELEASE.finetuned_file),
        *((RELEASE.mllm, name) for name in ("config.json", "model.safetensors", "tokenizer.json")),
        *((RELEASE.sana, name) for name in ("transformer/config.json", "scheduler/scheduler_config.json")),
        *((DC_AE, name) for name in ("config.json", VAE_FILE)),
    }
    published.server_close()
    assert torch.equal(load(NAME, tmp_path).sample("a cat", steps=2), sana15.model.sample("a cat", steps=2))


def test_files_placed_by_hand_are_used(hub, sana15, tmp_path):
    shutil.copy(sana15.folder / "openuni.pth", tmp_path / RELEASE.finetuned_file)
    for folder, part in ((RELEASE.mllm, "mllm"), (RELEASE.sana.split("/")[1], "sana"), (DC_AE.split("/")[1], "vae")):
        shutil.copytree(sana15.parts[part], tmp_path / folder)
    for model in (NAME, tmp_path / RELEASE.finetuned_file):
        assert load(model, tmp_path).network.origin == sana15.model.network.origin
    assert not hub.downloads


def test_each_download_is_announced_with_its_name_and_size(published, tmp_path):
    notices = []
    load_network(NAME, Store([tmp_path], announce=notices.append))
    for notice, (hub_id, name, _) in zip(notices, published.downloads, strict=True):
        assert notice.startswith(
            f"Downloading {readable_size(len(published.files[hub_id, name]))} of {hub_id} ({name})"
        )


@pytest.mark.parametrize("name", ["anime.pth", f"anime.{NAME}.pth"])
def test_a_renamed_pth_downloads_its_parts(published, sana15, tmp_path, monkeypatch, name):
    if NAME not in name:
        width = sana15.model.description.language_model.config["hidden_size"]
        monkeypatch.setitem(RELEASES, NAME, replace(RELEASE, mllm_width=width, sana_width=48))
    model = load(shutil.copy(sana15.folder / "openuni.pth", tmp_path / name), tmp_path)
    assert model.network.fingerprint() == sana15.model.network.fingerprint()


def test_no_network_says_where_the_file_belongs(hub, tmp_path):
    hub.server_close()
    with pytest.raises(
        IVCoTError, match=f"Could not download.*connection.*put the file at .*{RELEASE.finetuned_file}"
    ) as e:
        load(NAME, tmp_path)
    listed = {
        Path(line.strip()).relative_to(tmp_path).as_posix() for line in str(e.value).split("missing:\n")[1].splitlines()
    }
    assert len(listed) == 8
    assert {f"{DC_AE}/{VAE_FILE}", f"{RELEASE.mllm}/tokenizer.json", f"{RELEASE.sana}/transformer/config.json"} < listed


@pytest.mark.parametrize(("status", "advice"), [(429, "try again"), (503, "try again"), (403, "hf auth login")])
def test_a_refusal_gets_the_advice_that_fits(hub, tmp_path, status, advice):
    hub.files["some/model", "big"] = status
    with pytest.raises(IVCoTError, match=f"HTTP {status}.*{advice}"):
        Repository(Store([tmp_path]), "some/model").file("big")


def test_a_proxys_page_is_not_kept(hub, tmp_path):
    hub.files["some/model", "big"] = b"\r\n<!DOCTYPE html><html>Please log in</html>"
    with pytest.raises(IVCoTError, match="a web page came"):
        Repository(Store([tmp_path]), "some/model").file("big")
    hub.files["some/model", "big"] = b"content"
    assert Repository(Store([tmp_path]), "some/model").file("big").read_bytes() == b"content"


@pytest.mark.parametrize("size", [10, 1000])
def test_a_page_that_comes_only_in_place_of_the_content_is_not_continued(hub, tmp_path, size):
    hub.files["some/model", "big"], hub.page = bytes(size), b"<html>Blocked by policy</html>"
    with pytest.raises(IVCoTError, match="a web page came"):
        Repository(Store([tmp_path]), "some/model").file("big")
    hub.page = None
    assert Repository(Store([tmp_path]), "some/model").file("big").read_bytes() == bytes(size)


@pytest.mark.parametrize("stalled", ["headers", "content", "another process"])
def test_a_stalled_download_can_be_cancelled(hub, tmp_path, stalled):
    def cancel(done, total):
        if stalled == "headers" or (total == 7 and (hub.downloads or stalled != "content")):
            raise KeyboardInterrupt(f"at {done}")

    hub.files["some/model", "big"] = b"content"
    (hub.answering if stalled == "headers" else hub.flowing).clear()
    (tmp_path / "some" / "model").mkdir(parents=True)
    lock = FileLock(tmp_path / "some" / "model" / ".big.lock") if stalled == "another process" else nullcontext()
    with lock, pytest.raises(KeyboardInterrupt, match="at 0"):
        Repository(Store([tmp_path], cancel), "some/model").file("big")
    assert bool(hub.downloads) == (stalled == "content")
    hub.answering.set()
    hub.flowing.set()
    assert Repository(Store([tmp_path]), "some/model").file("big").read_bytes() == b"content"


def test_the_switch_for_hf_transfer_does_no_harm(hub, tmp_path, monkeypatch):
    monkeypatch.setitem(vars(constants), "HF_HUB_ENABLE_HF_TRANSFER", True)
    hub.files["some/model", "big"] = b"content"
    assert Repository(Store([tmp_path]), "some/model").file("big").read_bytes() == b"content"


def test_an_interrupted_download_continues_where_it_stopped(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1000)
    content = hub.files["some/model", "big"] = bytes(range(250)) * 40

    def interrupt(done, total):
        if done >= total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Repository(Store([tmp_path], interrupt), "some/model").file("big")
    assert Repository(Store([tmp_path]), "some/model").missing_bytes(["big"]) == 5000
    assert Repository(Store([tmp_path]), "some/model").file("big").read_bytes() == content
    assert [start for *_, start in hub.downloads] == [0, 5000]


def test_downloads_outlive_the_hub_clients_undocumented_function(hub, tmp_path, monkeypatch):
    public = SimpleNamespace(**{name: value for name, value in vars(file_download).items() if name != "http_get"})
    monkeypatch.setitem(sys.modules, file_download.__name__, public)
    hub.files["some/model", "part/big"] = b"content"
    assert Repository(Store([tmp_path]), "some/model").file("part/big").read_bytes() == b"content"


def test_inside_custom_nodes_comfyuis_models_folder_comes_before_the_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("IVCOT_MODELS", raising=False)
    monkeypatch.setattr(sources, "_PACK", tmp_path / "custom_nodes" / "pack")
    assert Store.at(None).folders == [tmp_path / "models" / "ivcot", Path.home() / ".cache" / "ivcot"]
    monkeypatch.setenv("IVCOT_MODELS", "mine")
    assert (Store.at([]).folders, Store.at(["a", "b"]).folders) == ([Path("mine")], [Path("a"), Path("b")])


def test_a_damaged_download_is_discarded(hub, tmp_path):
    hub.files["some/model", "big"], hub.garble = b"content", True
    repository = Repository(Store([tmp_path]), "some/model")
    with pytest.raises(IVCoTError, match="arrived damaged"):
        repository.file("big")
    hub.garble = False
    assert repository.file("big").read_bytes() == b"content"


def test_a_checkpoint_loads_by_hub_id(hub, tmp_path):
    hub.files["some/model", "model.safetensors"] = DEMO_1_FILE.read_bytes()
    assert load("some/model", tmp_path).description == load("demo-1", tmp_path).description
    with pytest.raises(IVCoTError, match=r"refused .* some/other .HTTP 404"):
        load("some/other", tmp_path)


def alter_vae(folder):
    path = folder / DC_AE / VAE_FILE
    save_file({name: w + 1 for name, w in load_file(path).items()}, path, {"format": "pt"})


def test_a_part_that_is_not_the_published_file_is_embedded(published, tmp_path):
    load(NAME, tmp_path / "here").save(tmp_path / "model.safetensors")
    published.server_close()
    assert load(tmp_path / "model.safetensors", tmp_path / "there").generate("a cat", steps=1)


def test_a_checkpoint_refers_to_its_hub_parts_and_checks_them(published, tmp_path, monkeypatch):
    for hub_id, file in ((RELEASE.mllm, "model.safetensors"), (DC_AE, VAE_FILE)):
        digest = hashlib.sha256(published.files[hub_id, file]).hexdigest()
        monkeypatch.setitem(PUBLISHED, hub_id, replace(PUBLISHED[hub_id], sha256=digest))
    model, saved = load(NAME, tmp_path / "here"), tmp_path / "model.safetensors"
    model.save(saved)
    assert not [name for name in load_file(saved) if "language_model" in name or name.startswith("vae.")]
    assert download_size(saved, Store.at(tmp_path / "there")) > len(published.files[DC_AE, VAE_FILE])
    assert torch.equal(load(saved, tmp_path / "there").sample("a cat", steps=2), model.sample("a cat", steps=2))
    alter_vae(tmp_path / "there")
    with pytest.raises(IVCoTError, match=f"trained with other weights of {DC_AE}"):
        load(saved, tmp_path / "there")


def test_a_same_sized_part_with_other_weights_is_refused(published, tmp_path, monkeypatch):
    monkeypatch.setitem(PUBLISHED, DC_AE, replace(PUBLISHED[DC_AE], size=len(published.files[DC_AE, VAE_FILE])))
    with pytest.raises(IVCoTError, match=f"size of {DC_AE} but other weights"):
        load(NAME, tmp_path)
