"""What Load IV-CoT lists, says and notices."""

import shutil

import numpy as np
import pytest
import torch
from comfy_server import comfyui, inputs_of, node, workflow
from local_hub import LocalHub
from safetensors.torch import load_file, save_file

from ivcot_core.files import readable_size
from ivcot_core.loading.catalog import DC_AE, MAGVITV2, OPENUNI_REPOSITORY, RELEASES

NAME = "openuni-l-1024"
RELEASE = RELEASES[NAME]
VAE_FILE = "diffusion_pytorch_model.safetensors"


def loading(model):
    return {"1": node("IVCoTLoad", model=model), "2": node("PreviewAny", source=["1", 2])}


@pytest.fixture(scope="module")
def online(comfyui_path, sana15, tmp_path_factory):
    """A ComfyUI of its own, and the hub that it downloads from."""
    with LocalHub() as hub, comfyui(tmp_path_factory.mktemp("online"), hub=hub.address) as server:
        for hub_id, part in ((RELEASE.mllm, "mllm"), (RELEASE.sana, "sana"), (DC_AE, "vae")):
            hub.publish(hub_id, sana15.parts[part])
        hub.files[OPENUNI_REPOSITORY, RELEASE.finetuned_file] = (sana15.folder / "openuni.pth").read_bytes()
        yield server, hub


def test_only_generators_are_listed_and_openuni_finds_the_node(online, reference):
    server, _ = online
    models = server.base / "models" / "ivcot"
    assert models.is_dir()
    (models / MAGVITV2).mkdir(parents=True)
    save_file({"encoder.weight": torch.ones(1)}, models / MAGVITV2 / "pytorch_model.safetensors")
    shutil.copy(reference / "pidinet" / "table5_pidinet.pth", models)
    torch.save({"meta_queries": torch.ones(1)}, models / "tuned.pth")
    info = server.call("/object_info/IVCoTLoad")["IVCoTLoad"]
    assert "openuni" in info["search_aliases"]
    offered = info["input"]["required"]["model"][1]["options"]
    assert [name for name in offered if "." in name and "openuni" not in name] == ["tuned.pth"]


def test_a_download_is_named_can_be_cancelled_and_a_replaced_part_is_noticed(online):
    server, hub = online
    hub.flowing.clear()
    cancelled = server.run(loading(NAME), on_progress=lambda: server.call("/interrupt", {}))
    hub.flowing.set()
    assert cancelled.status == "execution_interrupted"

    size = readable_size(len(hub.files[OPENUNI_REPOSITORY, RELEASE.finetuned_file]))
    texts = server.run(loading(NAME)).texts
    assert texts[0].startswith(f"Downloading {size} of {OPENUNI_REPOSITORY} ({RELEASE.finetuned_file})")
    again = server.run(loading(NAME))
    assert "1" in again.cached and any("It has no plan" in text for text in again.texts)

    part = server.base / "extra" / DC_AE / VAE_FILE
    save_file({name: weight + 1 for name, weight in load_file(part).items()}, part)
    assert ["1" in server.run(loading(NAME)).cached for _ in range(2)] == [False, True]
    part.write_bytes(b"cut")
    failed = server.run(loading(NAME))
    assert "cut short" in failed.error and not failed.texts


def test_int8_draws_nearly_the_same_picture(server):
    pictures, graph = [], workflow("text_to_image")
    for int8 in (False, True):
        inputs_of(graph, "IVCoTLoad")[0]["int8"] = int8
        pictures.append(np.asarray(server.run(graph).pictures[0], dtype=float))
    assert 0 < np.abs(pictures[0] - pictures[1]).mean() < 5
