"""The formats in which a model computes and keeps its weights, and converting a module to them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..errors import IVCoTError
from .devices import chosen_dtype, default_dtype
from .fast_layers import Pointwise, recast, replace_layers
from .int8 import quantise, suits_int8
from .linear import FP8, Linear

_LEAST_FOR_FP8 = 2**-7  # a matrix with no larger value would be quantised to at most nine distinct values
_LINEAR = (nn.Linear, Linear)


@dataclass(frozen=True)
class Precision:
    dtype: torch.dtype  # of activations, and of the weights that the next two leave
    matrices: torch.dtype | None = None  # of linear layers and 1 x 1 convolutions
    quantised: torch.dtype | None = None  # of those in the repeated blocks, which are nearly all of a model

    @classmethod
    def on(
        cls, device: torch.device, dtype: torch.dtype | None = None, fp8: bool = False, int8: bool = False
    ) -> "Precision":
        """The user's choices, checked. By default, a card without bfloat16 still stores matrices in it."""
        if fp8 and int8:
            raise IVCoTError("Choose fp8 or int8, not both.")
        if fp8 and device.type == "mps":
            raise IVCoTError("Apple's GPUs cannot read fp8 weights. Use int8 instead.")
        chosen = chosen_dtype(dtype)
        dtype = chosen or default_dtype(device)
        if dtype == torch.float16 and (fp8 or int8):
            raise IVCoTError("8-bit products overflow float16. Leave dtype out, or choose bfloat16 or float32.")
        halved = not chosen and dtype == torch.float32 and device.type == "cuda"
        return cls(dtype, torch.bfloat16 if halved else None, FP8 if fp8 else torch.int8 if int8 else None)

    def unquantised(self) -> "Precision":
        return Precision(self.dtype, self.matrices)


def _matrices(module: nn.Module, *kinds: type[nn.Module]) -> set[Tensor]:
    return {layer.get_parameter("weight") for layer in module.modules() if type(layer) in kinds}


def _block_matrices(module: nn.Module, *kinds: type[nn.Module]) -> set[Tensor]:
    stacks = [stack for stack in module.modules() if isinstance(stack, nn.ModuleList)]
    return {weight for stack in stacks for weight in _matrices(stack, *kinds)}


def _largest(weight: Tensor) -> float:
    low, high = weight.detach().aminmax()
    return max(-low.item(), high.item())


def fits_float16(matrix: Tensor) -> bool:
    """Whether its product with values of at most one stays well within float16's range."""
    largest_sum = torch.linalg.vector_norm(matrix, 1, dim=1, dtype=torch.float32).max()
    return bool(matrix.is_meta or largest_sum < torch.finfo(torch.float16).max / 2)


def _suits(weight: Tensor, dtype: torch.dtype) -> bool:
    if dtype == torch.int8:
        return suits_int8(weight)
    if dtype == FP8:  # CUDA's product needs the same multiples
        return suits_int8(weight) and _LEAST_FOR_FP8 <= _largest(weight) <= torch.finfo(FP8).max
    return fits_float16(weight.flatten(1))  # a 16-bit matrix may be multiplied in float16


def narrow_formats(module: nn.Module, precision: Precision) -> dict[Tensor, torch.dtype]:
    """The matrices that `precision` stores in another format than its `dtype`. Their layers need `use_fast_linear`."""
    formats: dict[Tensor, torch.dtype] = {}
    for dtype, find in ((precision.quantised, _block_matrices), (precision.matrices, _matrices)):
        if dtype:
            formats |= {w: dtype for w in find(module, *_LINEAR, Pointwise) if w not in formats and _suits(w, dtype)}
    return formats


def use_fast_linear(module: nn.Module) -> None:
    replace_layers(module, lambda layer: recast(layer, Linear) if type(layer) is nn.Linear else None)


def in_memory(tensor: Tensor) -> Tensor:
    """A copy, if the tensor may be mapped from a file: it would change with that file, or crash if the file is cut."""
    return tensor if tensor.untyped_storage().resizable() else tensor.clone()


def release_files(module: nn.Module) -> None:
    for tensor in (*module.parameters(), *module.buffers()):
        tensor.data = in_memory(tensor.data)


def convert(module: nn.Module, precision: Precision, device: torch.device | None = None, offload: bool = False) -> None:
    """Convert the weights one at a time, so that no second copy of the model is ever held. Buffers keep their type.

    With `offload`, the blocks' linear layers keep their matrices where they are.
    """
    formats = narrow_formats(module, precision)
    offloaded = _block_matrices(module, *_LINEAR) if offload else set()
    for weight in module.parameters():
        place, dtype = None if weight in offloaded else device, formats.get(weight, precision.dtype)
        if dtype == torch.int8:
            weight.requires_grad_(False).data = quantise(weight.data.to(place))
        else:
            weight.data = weight.data.to(place, dtype)
    for buffer in module.buffers():
        buffer.data = buffer.to(device)
    release_files(module)
    use_fast_linear(module)


def convert_with_buffers(module: nn.Module, precision: Precision, device: torch.device | None = None) -> None:
    """Like `convert`, but for buffers too: OpenUni's scripts round the rotary frequencies with the weights."""
    convert(module, precision, device)
    for buffer in module.buffers():
        if buffer.is_floating_point():
            buffer.data = buffer.to(precision.dtype)
