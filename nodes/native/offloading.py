"""Lets ComfyUI keep part of a diffusers or transformers model off the device, as it does on small cards."""

import comfy.model_management as management
import torch
from comfy.ops import disable_weight_init as ops
from torch import nn


def _streaming_twin(layer: nn.Module) -> nn.Module | None:
    """ComfyUI's version of the layer, which fetches its weights for each call while they are offloaded."""
    if type(layer) is nn.Linear:
        return ops.Linear(layer.in_features, layer.out_features, device="meta")
    if type(layer) is nn.Embedding:
        return ops.Embedding(layer.num_embeddings, layer.embedding_dim, device="meta")
    if type(layer) is nn.Conv2d:
        shape = layer.in_channels, layer.out_channels, layer.kernel_size
        return ops.Conv2d(*shape, layer.stride, layer.padding, layer.dilation, layer.groups, device="meta")
    return None


def make_offloadable(module: nn.Module) -> None:
    """Replace the layers that hold nearly all the weights with twins that share them."""
    for name, layer in module.named_children():
        if (twin := _streaming_twin(layer)) is None:
            make_offloadable(layer)
        else:
            for kind in ("weight", "bias"):
                setattr(twin, kind, getattr(layer, kind, None))
            setattr(module, name, twin)


def bring_loose_weights(module: nn.Module, device: torch.device) -> None:
    """Move what a partial load leaves behind and no twin fetches: norms, modulation tables, query inputs, buffers."""
    for owner in module.modules():
        if hasattr(owner, "comfy_cast_weights"):
            continue
        for name, tensor in [*owner.named_parameters(recurse=False), *owner.named_buffers(recurse=False)]:
            if (moved := tensor.to(device)) is not tensor:
                if tensor.data_ptr() in management.PINNED_MEMORY:  # it must not be freed while CUDA knows it
                    management.unpin_memory(tensor)
                setattr(owner, name, nn.Parameter(moved, False) if isinstance(tensor, nn.Parameter) else moved)
