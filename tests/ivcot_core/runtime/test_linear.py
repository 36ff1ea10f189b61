"""The matrix product in each format of weight, with and without hardware for it."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import linear

from ivcot_core.runtime import int8
from ivcot_core.runtime import linear as products
from ivcot_core.runtime.linear import FP8, fast_linear

# The largest error of a token's output, as a share of its length.
FORMATS = {torch.bfloat16: 0.004, torch.int8: 0.02, FP8: 0.06}


def stored(weight, dtype):
    return int8.quantise(weight) if dtype == torch.int8 else weight.to(dtype)


def operands(*rows, inputs=192):
    torch.manual_seed(0)
    return torch.randn(*rows, inputs), torch.randn(528, inputs) / 10, torch.randn(528)


def error(found, expected):
    return ((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max()


@pytest.fixture(scope="module", params=[True, False], ids=["native", "emulated"])
def native(request):
    """A CPU has slow versions of every product, so each one's arithmetic can be checked on it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "multiplies", lambda *_: request.param)
        patch.setattr(int8, "_SUMS_AT_ONCE_ON_A_CPU", 1)
        yield


@pytest.mark.parametrize("dtype", FORMATS, ids=str)
@given(st.lists(st.integers(1, 5), max_size=3), st.sampled_from([48, 192]), st.booleans(), st.booleans())
def test_any_shape_and_layout_gives_what_linear_does(native, dtype, rows, inputs, strided, biased):
    states, weight, bias = operands(*rows, inputs=inputs)
    if strided:
        states = states.transpose(0, -1).contiguous().transpose(0, -1)
    bias, before = bias if biased else None, states.clone()
    assert error(fast_linear(states, stored(weight, dtype), bias), linear(states, weight, bias)) < FORMATS[dtype]
    assert torch.equal(states, before)


@pytest.mark.parametrize("dtype", FORMATS, ids=str)
def test_tokens_of_any_magnitude_neither_overflow_nor_vanish(native, dtype):
    states, weight, _ = operands(5)
    states *= torch.tensor([[0], [1e-9], [1], [1e6], [1e12]])
    found = fast_linear(states, stored(weight, dtype), None)
    assert not found[0].any()
    assert error(found[1:], linear(states, weight)[1:]) < FORMATS[dtype]


def test_a_channel_far_larger_than_the_rest_does_not_drown_them_in_int8(native):
    """Without the rotation, every other channel of these tokens would round to 0 or 1."""
    states, weight, _ = operands(50)
    states[:, 7], weight[:, 7] = 300, 0
    assert error(fast_linear(states, int8.quantise(weight), None), linear(states, weight)) < 0.3


def test_the_largest_value_of_a_bfloat16_token_never_wraps_round(native):
    tokens = torch.logspace(-1, 1, 2000)[:, None].expand(-1, 16).bfloat16()
    assert error(fast_linear(tokens, int8.quantise(torch.eye(16)), None), tokens.float()) < 0.02


def test_stochastic_rounding_keeps_a_change_of_less_than_a_level():
    _, weight, _ = operands()
    weight = int8.dequantise(int8.quantise(weight), torch.float32)
    change = torch.randn_like(weight) * 1e-4
    kept = int8.dequantise(int8.quantise(weight + change, seed=1), torch.float32) - weight
    assert (kept * change).sum() / change.square().sum() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, FP8], ids=str)
def test_gradients_pass_through_a_narrow_weight(native, dtype):
    states, weight, bias = operands(3)
    fast_linear(states.requires_grad_(), weight.to(dtype), bias).sum().backward()
    expected = weight.to(dtype).float().sum(dim=0).expand_as(states)
    if dtype == torch.bfloat16 and products.multiplies(states.device, torch.float16):
        assert error(states.grad, expected) < 1e-3
    else:
        torch.testing.assert_close(states.grad, expected)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_the_backward_pass_keeps_no_wide_copy_and_needs_no_loss_scaling(native, scale):
    states, weight, bias = operands(3)
    weight, kept, gradient = weight.bfloat16(), [], torch.randn(3, len(weight)) * scale
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor) or tensor, lambda tensor: tensor):
        fast_linear(states.requires_grad_(), weight, bias).backward(gradient)
    assert [tensor.data_ptr() for tensor in kept] == [weight.data_ptr()]
    assert error(states.grad / scale, gradient / scale @ weight.float()) < 1e-3


def test_autocast_still_applies():
    states, weight, bias = operands(3)
    with torch.autocast("cpu", torch.bfloat16):
        assert fast_linear(states, weight.bfloat16(), bias).dtype == torch.bfloat16


@pytest.mark.parametrize("dtype", FORMATS, ids=str)
@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("tokens", [1, 17, 1000])
def test_on_a_gpu_each_product_gives_what_linear_does(cuda, dtype, precision, tokens):
    states, weight, bias = (tensor.to(cuda, precision) for tensor in operands(tokens, inputs=2240))
    expected = linear(states.float(), weight.float(), bias.float())
    assert error(fast_linear(states, stored(weight, dtype), bias), expected) < FORMATS[dtype] + 0.01
