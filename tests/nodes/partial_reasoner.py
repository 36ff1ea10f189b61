"""Load reasoners and a judge with room for some of their weights. Run in ComfyUI's folder, with `pack` importable."""

import importlib
import os
import sys
from contextlib import nullcontext
from pathlib import Path

from PIL import Image

sys.path.insert(0, ".")
importlib.import_module("comfy.options").enable_args_parsing()
torch = importlib.import_module("torch")
native = importlib.import_module("pack.nodes.native.reasoner")
offloading = importlib.import_module("pack.nodes.native.offloading")
host = importlib.import_module("pack.nodes.native.host")
NativeJudge = importlib.import_module("pack.nodes.native.judge").NativeJudge
STORE = importlib.import_module("pack.ivcot_core.loading.sources").Store([Path()])
branches = importlib.import_module("pack.ivcot_core.reasoning.branches")
torch.autocast = lambda **_: nullcontext()  # transformers 4 turns it off by device, and the meta device has none


def logits(model, device, share, fp8):
    patcher = native.NativeReasoner(model, STORE, host.model_precision(torch.device("cpu"), fp8)).patcher
    patcher.load_device, network = device, patcher.model
    patcher.patch_model(device, lowvram_model_memory=share * patcher.model_size())
    assert network.model_lowvram == bool(share)
    offloading.bring_loose_weights(network, device)
    pixels = torch.ones(1, 3, 64, 64, device=device)
    if model == "demo":
        picture = network.arrange(network.pool(network.tower(pixels.expand(2, -1, -1, -1))), (64, 64), (64, 64))
    else:
        picture = network.backbone.embed([7]) + network.magvit(pixels).mean()
    prompt = branches.embed_prompt(network, [3], picture, [4, 5], unconditional=True)
    return branches.Branches(network, prompt, prefix_cache=True)(torch.tensor([8, 9]), torch.tensor([1]))


def judge_in_part(device, share):
    loaded = NativeJudge(os.environ["JUDGE"], STORE, host.model_precision(torch.device("cpu")))
    loaded.patcher.load_device = device
    loaded.patcher.patch_model(device, lowvram_model_memory=share * loaded.patcher.model_size())
    assert loaded.patcher.model.model_lowvram == bool(share)
    offloading.bring_loose_weights(loaded.patcher.model, device)
    return loaded.judge


with torch.inference_mode():
    cpu, card = torch.device("cpu"), torch.device("meta")  # any weight left off the card makes an operation fail
    for model in ("demo", os.environ["MMADA"]):
        for fp8 in (False, True):
            assert torch.equal(logits(model, cpu, 0.1, fp8), logits(model, cpu, 0, fp8))
            assert logits(model, card, 0.1, fp8).shape[:2] == (2, 1)
    pictures = [Image.new("RGB", (96, 64), "red")]
    partly, whole = (judge_in_part(cpu, share).match(pictures, "two cups") for share in (0.1, 0))
    torch.testing.assert_close(partly, whole, atol=1e-4, rtol=0)
    model = judge_in_part(card, 0.1).model
    waiting = [layer for layer in model.modules() if any(w.is_cpu for w in layer.parameters(recurse=False))]
    assert model.device == card and waiting and all(layer.comfy_cast_weights for layer in waiting)
