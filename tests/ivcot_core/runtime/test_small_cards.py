"""Quantised models, and offloading."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from harness.random_model import random_network
from ivcot_core import IVCoT, IVCoTError
from ivcot_core.cli import main
from ivcot_core.runtime.precision import FP8, Precision, convert

PROMPT = "one red circle"


def weight_bytes(module):
    return sum(weight.nbytes for weight in module.parameters())


@pytest.mark.parametrize("kind", ["fp8", "int8"])
def test_quantising_shrinks_the_blocks_and_draws_nearly_the_same_picture(demo, tmp_path, kind):
    model = IVCoT.load("demo", device="cpu", **{kind: True})
    blocks, whole = (m.network.denoiser.transformer.transformer_blocks for m in (model, demo))
    assert weight_bytes(blocks) < 0.33 * weight_bytes(whole)
    assert weight_bytes(model.network.vae) == weight_bytes(demo.network.vae)
    (picture,) = model.generate(PROMPT)
    assert 0 < np.abs(np.asarray(picture, dtype=int) - demo.generate(PROMPT)[0]).mean() < 4
    main(["generate", PROMPT, f"--{kind}", "--offload", "--device", "cpu", "--out", str(tmp_path / "p.png")])
    assert np.array_equal(Image.open(tmp_path / "p.png"), picture)


@pytest.mark.parametrize("kind", ["fp8", "int8"])
def test_a_quantised_model_shares_queries_with_the_whole_one_and_is_never_saved(demo, tmp_path, kind):
    model = IVCoT.load("demo", device="cpu", **{kind: True})
    assert model.generate(demo.encode(PROMPT), steps=1)
    with pytest.raises(IVCoTError, match="Load it without fp8"):
        model.save(tmp_path / "rounded.safetensors")
    assert not list(tmp_path.iterdir())


def test_a_matrix_beyond_the_range_of_fp8_is_spared():
    layers = nn.ModuleList([nn.Linear(16, 16) for _ in range(3)]).requires_grad_(False)
    layers[1].weight[0, 0] = -1024
    layers[2].weight /= 1000
    convert(layers, Precision(torch.bfloat16, quantised=FP8))
    assert [layer.weight.dtype for layer in layers] == [FP8, torch.bfloat16, torch.bfloat16]
    assert layers[1].weight[0, 0] == -1024


@pytest.mark.parametrize("method", ["generate", "attention"])
def test_with_offload_each_part_is_alone_on_the_device_while_it_works(monkeypatch, method):
    model = IVCoT.load("demo", device="cpu", offload=True)
    card, present, worked = torch.device("cpu", 1), set(), set()
    model._placement._device = card
    for name, part in model.network.named_children():
        monkeypatch.setattr(part, "to", lambda to, name=name: (present.add if to == card else present.remove)(name))
        for layer in part.modules():
            layer.register_forward_pre_hook(lambda *_, name=name: worked.add((name, *present)))
    drawing = Image.new("L", (64, 64))
    drawing.paste(255, (10, 10, 30, 30))
    getattr(model, method)([PROMPT] * 2, negative="a square", drawing=drawing, batch=40, steps=1)
    assert worked == {(name, name) for name in ("cascade", "denoiser", "vae")}


@pytest.mark.parametrize("settings", [{}, {"fp8": True}, {"int8": True}], ids=["offload", "and fp8", "and int8"])
def test_on_a_gpu_the_largest_model_draws_1024_px_within_6_gb(cuda, settings):
    network = random_network(torch.bfloat16)
    torch.cuda.empty_cache()
    # CUDA's own context takes about half a gigabyte, outside the allocator.
    torch.cuda.set_per_process_memory_fraction(min(1.0, 5.4e9 / torch.cuda.mem_get_info()[1]))
    try:
        (picture,) = IVCoT(network, cuda, torch.bfloat16, offload=True, **settings).generate(PROMPT, steps=2)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert picture.size == (1024, 1024)
