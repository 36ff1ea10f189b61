"""The precision that weights are kept in, which need not be the one they are computed in."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from .layers import Pointwise, recast, replace_layers

FP8 = torch.float8_e4m3fn


class Fp8Linear(nn.Linear):
    """Widens its weight for each call, and so needs no hardware that computes in float8."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight.to(input.dtype), self.bias)


def _fp8_weights(module: nn.Module) -> set[Tensor]:
    """The matrices of repeated blocks, which are nearly all of a model. One with a value out of range is spared."""
    stacks = [stack for stack in module.modules() if isinstance(stack, nn.ModuleList)]
    matrices = {layer.weight for s in stacks for layer in s.modules() if type(layer) in (nn.Linear, Pointwise)}
    limit = torch.finfo(FP8).max
    return {w for w in matrices if isinstance(w, Tensor) and all(abs(end) <= limit for end in w.detach().aminmax())}


def cast(module: nn.Module, dtype: torch.dtype, fp8: bool = False, device: torch.device | None = None) -> None:
    """Convert the weights one at a time, so that no second copy of the model is ever held. Buffers keep their type."""
    narrowed = _fp8_weights(module) if fp8 else set()
    for weight in module.parameters():
        weight.data = weight.data.to(device, FP8 if weight in narrowed else dtype)
    replace_layers(module, lambda m: recast(m, Fp8Linear) if type(m) is nn.Linear and m.weight in narrowed else None)
    module.to(device)
