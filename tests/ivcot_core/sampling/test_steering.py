"""Steering, morphing, saved queries, drawings and attention maps."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import SanaTransformer2DModel
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from ivcot_core import IVCoT, IVCoTError
from ivcot_core.analysis.attention import attention_maps
from ivcot_core.cli import main
from ivcot_core.edits import morph, steer, swap
from ivcot_core.model.config import NEUTRAL, Steering
from ivcot_core.sampling.drawing import silhouettes
from ivcot_core.sampling.guidance import guided_velocity, picture_conditions
from ivcot_core.sampling.solver import Snapshot, Step

A, B = "two red circles", "four blue circles"
LATENTS = torch.randn(2, 8, 8, 8, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def measured():
    """The demo, as if weight 4 and guidance 0.5 had been measured for it."""
    network = IVCoT.load("demo", device="cpu").network
    network.description = replace(network.description, swap_steering=Steering(4, 0.5))
    del network.origin
    return IVCoT(network, "cpu")


def test_a_swap_takes_the_checkpoints_steering_and_a_prompts_own_plan_none(measured, tmp_path):
    a, b = measured.encode(A), measured.encode(B)
    assert [swap(a, b, amount).steering for amount in (0, 0.5, 1)] == [NEUTRAL, Steering(2, 0.5), Steering(4, 0.5)]
    assert a.steering == NEUTRAL
    plain = measured.sample(A, structure_from=B, structure_weight=1, structure_guidance=0, steps=3)
    assert torch.equal(plain, measured.sample(replace(a, qs=b.qs), steps=3))
    assert not torch.allclose(plain, measured.sample(A, structure_from=B, steps=3), atol=0.01)
    measured.save(tmp_path / "model.safetensors")
    assert IVCoT.load(tmp_path).description.swap_steering == Steering(4, 0.5)


def test_a_weight_of_three_is_three_copies_of_qs_and_guidance_is_as_written(demo):
    a, b, none = demo.encode(A), demo.encode(B), demo.encode(None)
    velocity = guided_velocity(demo.network.denoiser, *picture_conditions(steer(swap(a, b), 3, 0.5), none), cfg=4.5)

    def direct(qs, qm):
        return demo.network.denoiser(LATENTS, torch.full((2,), 700.0), torch.cat([qs, qs, qs, qm], dim=1))

    swapped, displaced, unconditional = direct(b.qs, a.qm), direct(a.qs, a.qm), direct(none.qs, none.qm)
    expected = unconditional + 4.5 * (swapped + 0.5 * (swapped - displaced) - unconditional)
    torch.testing.assert_close(velocity(LATENTS, Step(0, 700, 0.7)), expected, atol=1e-3, rtol=0)


def test_steering_needs_a_plan_and_sensible_values(demo, base_file):
    with pytest.raises(IVCoTError, match="Steering needs structural queries"):
        IVCoT.load(base_file).sample("a cat", structure_weight=2)
    with pytest.raises(IVCoTError, match="structure weight must be from"):
        demo.sample(A, structure_weight=0)


def test_a_morph_runs_from_the_prompt_to_the_swap_in_even_steps(demo):
    a, b = demo.encode(A), demo.encode(B)
    frames = morph(a, b, 5)
    torch.testing.assert_close(frames.qs, torch.cat([swap(a, b, amount / 4).qs for amount in range(5)]))
    torch.testing.assert_close(demo.sample(frames, steps=3)[-1:], demo.sample(swap(a, b), steps=3), atol=1e-3, rtol=0)


def test_the_layout_switch_spans_one_prompt_to_the_other(base_file):
    model = IVCoT.load(base_file, device="cpu")
    none, some, whole = (model.sample(A, layout_from=B, switch=switch, steps=4) for switch in (0, 0.3, 1))
    assert torch.equal(none, model.sample(A, steps=4))
    assert torch.equal(whole, model.sample(B, steps=4))
    assert not torch.equal(some, none) and not torch.equal(some, whole)


def test_saved_queries_draw_the_same_pictures_with_their_steering(measured, tmp_path):
    frames = morph(measured.encode(A), measured.encode(B), 2)
    measured.save_queries(path := tmp_path / "plan.queries", frames)
    assert torch.equal(measured.sample(measured.load_queries(path), steps=3), measured.sample(frames, steps=3))
    with pytest.raises(IVCoTError, match="already exists"):
        measured.save_queries(path, frames)


def test_foreign_or_damaged_saved_queries_are_refused(demo, base_file, tmp_path):
    demo.save_queries(path := tmp_path / "plan.queries", queries := demo.encode(A))
    with pytest.raises(IVCoTError, match="another model"):
        IVCoT.load(base_file).load_queries(path)
    with pytest.raises(IVCoTError, match="does not hold saved"):
        demo.load_queries(base_file)
    for damaged in (replace(queries, qs=queries.qs[:, :3]), replace(queries, qm=queries.qm * torch.nan)):
        demo.save_queries(path, damaged, overwrite=True)
        with pytest.raises(IVCoTError, match="is damaged"):
            demo.load_queries(path)


@given(st.sampled_from([1.0, 0.3, 4.0]), st.floats(1, 999))
def test_attention_shares_equal_a_direct_computation(demo, weight, timestep):
    condition, _ = picture_conditions(steer(demo.encode(A), weight), demo.encode(None))
    maps = attention_maps(demo.network.denoiser, condition, [Snapshot(0.5, 1, timestep, LATENTS, LATENTS)])
    stock, count, expected = SanaTransformer2DModel.from_config(demo.description.transformer), condition.structural, []
    stock.load_state_dict(demo.network.denoiser.transformer.state_dict())
    bias = torch.tensor([weight] * count + [1.0] * count).log().expand(2, 1, -1)

    def by_the_paper(attention, inputs, named):
        queries = attention.head_to_batch_dim(attention.norm_q(attention.to_q(inputs[0])))
        keys = attention.head_to_batch_dim(attention.norm_k(attention.to_k(named["encoder_hidden_states"])))
        weights = attention.get_attention_scores(queries, keys, bias[:1]).unflatten(0, (2, -1)).mean(dim=1)
        on_qs, on_qm = weights[..., :count].sum(dim=-1), weights[..., count:].sum(dim=-1)
        expected.append((on_qs / (on_qs + on_qm)).reshape(2, 8, 8))

    for block in stock.transformer_blocks:
        block.attn2.register_forward_pre_hook(by_the_paper, with_kwargs=True)
    stock(LATENTS, condition.context.expand(2, -1, -1), torch.full((2,), timestep), encoder_attention_mask=bias)
    torch.testing.assert_close(maps.shares[0], torch.stack(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize("steps", [1, 20])
def test_looking_at_attention_leaves_the_picture(demo, steps):
    options = {"steps": steps, "batch": 2, "width": 96, "height": 48}
    views = demo.attention(A, **options)
    for view, picture in zip(views, demo.generate(A, **options), strict=True):
        assert np.abs(np.asarray(view.picture, dtype=int) - picture).max() <= 1
        assert view.share.shape == (6, 12)
        assert 0 < view.share.min() < view.share.max() < 1
    assert not any(module._forward_pre_hooks for module in demo.network.modules())


def circle_drawing(side, gap=0):
    """One thin circle in the upper left of a page."""
    page = Image.new("RGB", (side, side), (235, 230, 220))
    ImageDraw.Draw(page).arc([side / 8, side / 8, side / 2, side / 2], gap, 360, fill=(60, 60, 90), width=1)
    return page


@given(st.integers(48, 1500), st.booleans())
def test_a_drawing_of_any_size_and_polarity_gives_its_filled_shapes(demo, side, inverted):
    page = ImageOps.invert(circle_drawing(side)) if inverted else circle_drawing(side)
    filled = silhouettes(page, demo.description, None, None)[0, 0] < 0
    assert filled.sum() == pytest.approx(np.pi * 12.5**2, rel=0.15)
    assert filled.nonzero().float().mean(dim=0).tolist() == pytest.approx([20, 20], abs=1)


def test_a_small_gap_is_closed_and_a_blank_page_refused(demo):
    assert (silhouettes(circle_drawing(512, gap=4), demo.description, 512, 512) < 0).float().mean() > 0.1
    assert demo.generate(A, drawing=circle_drawing(90).crop((0, 0, 90, 60)), steps=1)[0].size == (80, 56)
    with pytest.raises(IVCoTError, match="has no lines"):
        demo.generate(A, drawing=Image.new("RGB", (64, 64), "white"))


def test_each_capability_has_a_command_line_form(demo, tmp_path):
    def run(command, *arguments, out="p.png"):
        main([command, *map(str, arguments), "--device", "cpu", "--overwrite", "--out", str(tmp_path / out)])
        return Image.open(tmp_path / out) if out == "p.png" else None

    circle_drawing(200).save(tmp_path / "d.png")
    run("encode", B, out="b.queries")
    run("generate", A, "--morph-to", B, "--frames", 2, "--steps", 3, out="m.png")
    same = [
        (["generate", "--queries", tmp_path / "b.queries", "--sketch"], demo.generate(B, sketch=True, steps=3)),
        (
            ["generate", A, "--structure-file", tmp_path / "b.queries", "--structure-weight", 2],
            demo.generate(A, structure_from=B, structure_weight=2, steps=3),
        ),
        (["generate", A, "--layout-from", B], demo.generate(A, layout_from=B, steps=3)),
        (["generate", A, "--drawing", tmp_path / "d.png"], demo.generate(A, drawing=circle_drawing(200), steps=3)),
        (["attention", A, "--grid"], [demo.attention(A, steps=3)[0].grid]),
    ]
    for arguments, (expected,) in same:
        assert np.array_equal(run(*arguments, "--steps", 3), expected)
    last = demo.generate(morph(demo.encode(A), demo.encode(B), 2), steps=3)[1]
    assert np.array_equal(Image.open(tmp_path / "m_0002.png"), last)
