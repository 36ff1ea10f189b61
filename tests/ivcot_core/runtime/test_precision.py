"""The default precision of each kind of device, and what models draw in it."""

from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

from ivcot_core import IVCoT, IVCoTError
from ivcot_core.loading.load import load_network
from ivcot_core.loading.sources import Store
from ivcot_core.runtime import fast_layers, hardware, linear
from ivcot_core.runtime.linear import FP8
from ivcot_core.runtime.precision import Precision, convert, convert_with_buffers

CPU, BF16, HALF = torch.device("cpu"), torch.bfloat16, torch.float16
PROMPT = "two red circles"


@pytest.fixture
def pretend(monkeypatch):
    """Gives a function that sets what PyTorch reports of the hardware."""
    monkeypatch.delenv("IVCOT_DTYPE")
    hardware._formats.cache_clear()

    def report(cpu=(), **card):
        monkeypatch.setattr(hardware, "_cpu_has", cpu.__contains__)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(**card))

    yield report
    hardware._formats.cache_clear()


@pytest.mark.parametrize("instructions", ["avx512_bf16", "vnni", "amx_tile"])
def test_pytorch_still_answers_what_we_ask_about_the_cpu(instructions):
    assert isinstance(getattr(torch.cpu, f"_is_{instructions}_supported")(), bool)


@pytest.mark.parametrize(("instructions", "dtype"), [(["vnni"], torch.float32), (["avx512_bf16"], BF16)])
def test_a_cpu_uses_bfloat16_only_if_it_has_it(pretend, instructions, dtype):
    pretend(instructions)
    assert Precision.on(CPU) == Precision(dtype)
    assert Precision.on(CPU, torch.float32) == Precision(torch.float32)


@pytest.mark.parametrize(
    ("name", "generation", "formats"),
    [
        ("NVIDIA GeForce GTX 1080", (6, 1), set()),
        ("NVIDIA GeForce GTX 1660 SUPER", (7, 5), set()),
        ("Tesla V100-SXM2-16GB", (7, 0), {HALF}),
        ("Tesla T4", (7, 5), {HALF, torch.int8}),
        ("NVIDIA GeForce RTX 2060", (7, 5), {HALF, torch.int8}),
        ("NVIDIA A800-SXM4-80GB", (8, 0), {HALF, torch.int8, BF16}),
        ("NVIDIA GeForce RTX 4090", (8, 9), {HALF, torch.int8, BF16, FP8}),
    ],
)
def test_a_card_stores_16_bits_and_multiplies_in_what_it_has(pretend, name, generation, formats):
    pretend(name=name, major=generation[0], minor=generation[1])
    card = torch.device("cuda")
    assert {dtype for dtype in (HALF, BF16, FP8, torch.int8) if hardware.multiplies(card, dtype)} == formats
    assert Precision.on(card) == (Precision(BF16) if BF16 in formats else Precision(torch.float32, BF16))
    assert Precision.on(card, torch.float32) == Precision(torch.float32)


def test_the_environment_sets_the_default_and_a_parameter_overrides_it(monkeypatch):
    monkeypatch.setenv("IVCOT_DTYPE", "bfloat16")
    assert (Precision.on(CPU).dtype, Precision.on(CPU, torch.float32).dtype) == (BF16, torch.float32)
    monkeypatch.setenv("IVCOT_DTYPE", "half")
    with pytest.raises(IVCoTError, match="IVCOT_DTYPE must be float32 or bfloat16, not 'half'"):
        IVCoT.load("demo")


def test_formats_that_do_not_go_together_are_refused():
    with pytest.raises(IVCoTError, match="8-bit products overflow float16"):
        IVCoT.load("demo", dtype=HALF, int8=True)
    with pytest.raises(IVCoTError, match="Choose fp8 or int8, not both"):
        IVCoT.load("demo", fp8=True, int8=True)


def test_a_matrix_whose_sums_could_overflow_float16_stays_in_float32():
    layers = nn.Sequential(nn.Linear(64, 2), nn.Linear(64, 2)).requires_grad_(False)
    layers[1].weight[0] = 2000
    convert(layers, Precision(torch.float32, BF16))
    assert [layer.weight.dtype for layer in layers] == [BF16, torch.float32]


def test_float16_products_stay_close_to_float32_through_a_whole_model(sana15, monkeypatch):
    monkeypatch.setattr(linear, "multiplies", lambda *_: True)
    exact = sana15.with_structure()
    halved = IVCoT(deepcopy(exact.network), "cpu")
    convert_with_buffers(halved.network, Precision(torch.float32, BF16))
    assert {weight.dtype for weight in halved.network.parameters() if weight.ndim == 2} == {BF16, torch.float32}
    expected, found = (model.decode(model.sample(PROMPT, width=96, height=64, steps=3)) for model in (exact, halved))
    assert 0 < (found - expected).norm() / expected.norm() < 0.03
    assert halved.network.fingerprint() == exact.network.fingerprint()


@pytest.mark.parametrize("biased", [False, True])
def test_unfused_attention_is_as_close_as_the_fused_one_when_keys_share_a_large_part(monkeypatch, biased):
    monkeypatch.setattr(fast_layers, "CPU_FUSES_BFLOAT16_ATTENTION", False)
    monkeypatch.setattr(fast_layers, "_SCORES_AT_ONCE", 4 * 40 * 40)
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 2, 5, 40, 32).bfloat16()
    keys += 30 * torch.randn(32)
    bias = torch.randn(1, 1, 1, 40).bfloat16() if biased else None
    exact = scaled_dot_product_attention(
        queries.float(), keys.float(), values.float(), bias.float() if biased else None
    )
    assert (fast_layers.softmax_attention(queries, keys, values, bias) - exact).norm() < 0.015 * exact.norm()


@pytest.mark.parametrize("int8", [False, True], ids=["bfloat16", "int8"])
def test_every_kind_of_request_draws_what_float32_does(demo, int8):
    model, (picture,) = IVCoT.load("demo", device="cpu", dtype=BF16, int8=int8), demo.generate(PROMPT)
    drawing, mask = Image.new("L", (64, 64), 255), Image.new("L", (64, 64))
    ImageDraw.Draw(drawing).ellipse((8, 8, 28, 28), outline=0)
    mask.paste(255, (0, 0, 32, 64))
    for options in (
        {"batch": 2, "preset": "fast", "negative": "one blue square"},
        {"structure_from": "three blue squares", "structure_weight": 1.2, "structure_guidance": 0.5},
        {"sketch": True, "width": 80, "height": 56},
        {"image": picture, "mask": mask},
        {"drawing": drawing},
    ):
        expected, found = (np.array(m.generate(demo.encode(PROMPT), **options), dtype=int) for m in (demo, model))
        assert np.abs(found - expected).mean() < 3, options
    expected, found = (m.attention(PROMPT)[0].share for m in (demo, model))
    assert (found - expected).abs().mean() < 0.02
    assert model.decode(model.sample(PROMPT, steps=1)).dtype == torch.float32


def test_saving_rounds_the_weights_only_to_a_dtype_that_was_asked_for(demo, pretend, tmp_path):
    pretend(["avx512_bf16"])
    demo.save(file := tmp_path / "model.safetensors")
    default, asked = IVCoT.load(file, device="cpu"), IVCoT.load(file, device="cpu", dtype=BF16)
    assert default.dtype == BF16
    default.save(file, overwrite=True)
    torch.testing.assert_close(
        load_network(file, Store.at(None)).state_dict(), demo.network.state_dict(), atol=0, rtol=0
    )
    asked.save(tmp_path / "half.safetensors")
    assert (tmp_path / "half.safetensors").stat().st_size < 0.55 * file.stat().st_size


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_model_whose_file_has_gone_is_still_saved_as_it_draws(demo, pretend, tmp_path, fate):
    pretend(["avx512_bf16"])
    demo.save(file := tmp_path / "model.safetensors")
    model = IVCoT.load(file, device="cpu")
    file.unlink()
    if fate == "replaced":
        IVCoT.load("demo-base", device="cpu").save(file)
    model.save(tmp_path / "saved.safetensors")
    assert IVCoT.load(tmp_path / "saved.safetensors", device="cpu").generate(PROMPT) == model.generate(PROMPT)
