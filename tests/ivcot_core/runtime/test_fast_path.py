"""The faster layers, tiling and the accelerations, each against the plain way."""

from functools import partial
from unittest.mock import patch

import pytest
import torch
from diffusers import AutoencoderDC, SanaTransformer2DModel
from hypothesis import given
from hypothesis import strategies as st

from ivcot_core import IVCoT, IVCoTError
from ivcot_core.model.autoencoder import Autoencoder
from ivcot_core.model.denoiser import Denoiser
from ivcot_core.runtime import tiling
from ivcot_core.runtime.fast_layers import linear_attention
from ivcot_core.runtime.precision import Precision
from ivcot_core.sampling.options import Options

PROMPT = "two red circles"
# The real DC-AE's kinds of block and ratios of widths, and the other way of resampling that diffusers offers.
BLOCKS = ("ResBlock", "ResBlock", "EfficientViTBlock", "EfficientViTBlock")
RESAMPLING = [("Conv", "interpolate"), ("pixel_unshuffle", "pixel_shuffle")]


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.fixture(scope="module", params=RESAMPLING, ids=lambda pair: pair[1])
def autoencoders(request):
    torch.manual_seed(0)
    sides = {"block_types": BLOCKS, "block_out_channels": (8, 16, 16, 32), "layers_per_block": (3, 2, 1, 1)}
    sides["qkv_multiscales"] = ((), (), (5,), (5,))
    config = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in sides.items()}
    config |= {"latent_channels": 4, "attention_head_dim": 8}
    config["downsample_block_type"], config["upsample_block_type"] = request.param
    stock, ours = AutoencoderDC(**config).requires_grad_(False), Autoencoder(config).requires_grad_(False)
    for weight in stock.parameters():
        weight += 0.05 * torch.randn_like(weight)  # norms start as the identity, which would hide a lost bias
    ours.load_state_dict(stock.state_dict())
    return stock, ours


@given(st.integers(1, 2), st.integers(1, 12), st.integers(1, 12), st.sampled_from([32, 40, 1024]))
def test_whole_or_tiled_the_autoencoder_equals_diffusers(autoencoders, batch, rows, columns, tile):
    stock, ours = autoencoders
    latents, pixels = noise(batch, 4, rows, columns), noise(batch, 3, 8 * rows, 8 * columns)
    torch.testing.assert_close(ours.decode(latents, tile), stock.decode(latents).sample, atol=2e-4, rtol=1e-4)
    torch.testing.assert_close(ours.encode(pixels, tile), stock.encode(pixels).latent, atol=2e-4, rtol=1e-4)


@given(st.integers(1, 3), st.integers(1, 7), st.integers(1, 7), st.sampled_from([20_000, 70_000]))
def test_layers_that_a_cpu_runs_in_pieces_equal_diffusers(autoencoders, batch, rows, columns, budget):
    stock, ours = autoencoders
    latents, pixels = noise(batch, 4, rows, columns), noise(batch, 3, 8 * rows, 8 * columns)
    with patch.object(tiling, "_BYTES_AT_ONCE", budget):
        torch.testing.assert_close(ours.decode(latents), stock.decode(latents).sample, atol=2e-4, rtol=1e-4)
        torch.testing.assert_close(ours.encode(pixels), stock.encode(pixels).latent, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("positions", [4, 24, 50])
def test_a_denoiser_that_runs_in_pieces_draws_the_same_latents(sana15, monkeypatch, positions):
    model, sizes = sana15.model, []
    draw = partial(model.sample, PROMPT, width=192, height=128, batch=2, steps=2)
    whole, hidden = draw(), model.network.denoiser.transformer.transformer_blocks[0].ff.conv_depth
    monkeypatch.setattr(tiling, "_BYTES_AT_ONCE", positions * hidden.in_channels * 4)
    with hidden.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0][:, 0].numel())):
        torch.testing.assert_close(draw(), whole, atol=1e-4, rtol=1e-4)
    assert max(sizes) == {4: 12, 24: 24, 50: 48}[positions]  # a tile has its margin too


def test_decoding_tiles_by_itself_when_memory_runs_out(demo):
    latents, sides = demo.sample(PROMPT, steps=2).repeat(1, 1, 3, 4), []
    whole = demo.decode(latents)

    def small_card(_, inputs):
        sides.append(max(inputs[0].shape[2:]))
        if sides[-1] > 80:
            raise RuntimeError("MPS backend out of memory")

    with demo.network.vae.decoder.conv_out.register_forward_pre_hook(small_card):
        torch.testing.assert_close(demo.decode(latents), whole, atol=1e-4, rtol=0)
    assert sides[0] == 128
    assert sides[-1] <= 80


def test_memory_that_no_tile_fits_in_is_still_an_error(demo):
    def no_card(*_):
        raise torch.OutOfMemoryError

    with demo.network.vae.decoder.conv_out.register_forward_pre_hook(no_card), pytest.raises(torch.OutOfMemoryError):
        demo.generate(PROMPT, steps=1)


def test_bfloat16_is_no_further_from_float32_than_in_diffusers(demo):
    config, weights = demo.description.transformer, demo.network.denoiser.transformer.state_dict()
    stock, ours = SanaTransformer2DModel.from_config(config), Denoiser(config)
    stock.load_state_dict(weights)
    ours.transformer.load_state_dict(weights)
    latents, timesteps = noise(4, 8, 16, 16), torch.linspace(100, 1000, 4)
    context = demo.encode([PROMPT] * 4).context()
    with torch.no_grad():
        exact = stock(latents, context, timesteps).sample
        theirs = stock.bfloat16()(latents.bfloat16(), context.bfloat16(), timesteps).sample
        mine = ours.bfloat16()(latents.bfloat16(), timesteps, context.bfloat16())
    assert (mine - exact).norm() < 1.2 * (theirs - exact).norm()


def test_linear_attention_survives_float16_and_silent_heads():
    queries, keys, values = (noise(3, 1, 4096, 2, 8) * 30).half()
    queries[:, :, 0] = -1
    mixed = linear_attention(queries, keys, values)
    assert mixed.isfinite().all()
    assert not mixed[..., :8].any()


def evaluations(model, **options):
    sizes = []
    with model.network.denoiser.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))):
        model.sample(PROMPT, **options)
    return sizes


def test_the_fast_preset_takes_fewer_steps_and_guides_only_the_first(demo):
    assert evaluations(demo) == [2] * 20
    assert evaluations(demo, preset="fast") == [2] * 8 + [1] * 3
    assert evaluations(demo, preset="fast", steps=1) == [2]
    assert evaluations(demo, preset="fast", steps=4, layout_from="one blue square", solver="euler") == [2, 2, 2, 1]
    with pytest.raises(IVCoTError, match="preset must be one of standard, fast, not 'quick'"):
        demo.generate(PROMPT, preset="quick")


def test_the_fast_preset_lowers_the_shift_of_a_whole_run_only():
    assert (Options().shift(3), Options(preset="fast").shift(3)) == (3, 2)
    assert Options(preset="fast", denoise=0.6).shift(3) == 3


def test_an_unknown_acceleration_is_refused():
    with pytest.raises(IVCoTError, match="acceleration must be one of none, cuda-graphs, compile"):
        IVCoT.load("demo", acceleration="turbo")


def assert_follows_every_change(plain, quick, tolerance):
    """Prompt, size, batch, steering and weights change between runs, and the first request comes back."""
    requests = [
        {},
        {"width": 96, "height": 48, "batch": 2},
        {"structure_from": "four blue circles", "structure_weight": 2.0},
        {"preset": "fast", "seed": 1},
        {},
    ]
    for options, prompt in zip(requests, [PROMPT, "a green square"] * 3, strict=False):
        expected, found = (model.decode(model.sample(prompt, steps=4, **options)) for model in (plain, quick))
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)
        for model in (plain, quick):
            layer = model.network.denoiser.transformer.transformer_blocks[0].attn1.to_v
            layer.weight = torch.nn.Parameter(layer.weight * 1.1, requires_grad=False)
    expected, found = (model.attention(PROMPT, steps=4)[0].share for model in (plain, quick))
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("matrices", [None, torch.bfloat16], ids=str)
def test_compiled_blocks_trace_whole_and_follow_every_change(monkeypatch, matrices):
    """The tracing is what we are answerable for; generating kernels would take minutes and a C++ compiler."""
    compile_ = torch.compile
    monkeypatch.setattr(torch, "compile", lambda function: compile_(function, backend="eager", fullgraph=True))
    monkeypatch.setattr(Precision, "on", lambda *_: Precision(torch.float32, matrices))
    torch.compiler.reset()
    plain, quick = (IVCoT.load("demo", device="cpu", acceleration=choice) for choice in ("none", "compile"))
    assert_follows_every_change(plain, quick, 1e-4)


@pytest.mark.parametrize("acceleration", ["cuda-graphs", "compile"])
def test_on_a_gpu_each_acceleration_follows_every_change(cuda, acceleration):
    plain, quick = (
        IVCoT.load("demo", device=cuda, dtype=torch.float32, acceleration=a) for a in ("none", acceleration)
    )
    assert_follows_every_change(plain, quick, 2e-2)  # convolutions run in TF32


def test_on_a_gpu_graphs_leave_no_memory_behind(cuda):
    model, held = IVCoT.load("demo", device=cuda, acceleration="cuda-graphs"), []
    for _ in range(8):
        model.generate(PROMPT)
        held.append(torch.cuda.memory_reserved())
    assert max(held[4:]) <= max(held[:4])
