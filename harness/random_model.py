"""IV-CoT at the size of OpenUni-L-1024, with 512 queries and random weights. It needs no file but the bundled model."""

from dataclasses import replace
from typing import Any

import torch
from accelerate import init_empty_weights
from torch import nn

from ivcot_core.loading.catalog import DEMO_1_FILE
from ivcot_core.loading.frozen import TOKENIZER_FILE
from ivcot_core.loading.weights import Weights, read_safetensors
from ivcot_core.model.config import Description, FrozenPart
from ivcot_core.model.network import Network

_STAGES = {"block_types": ["ResBlock"] * 3 + ["EfficientViTBlock"] * 3, "qkv_multiscales": [[]] * 3 + [[5]] * 3}
_STAGES["block_out_channels"] = [128, 256, 512, 512, 1024, 1024]


def describe_largest(depth: float = 1.0) -> Description:
    """`depth` is the share of each part's layers to keep. Widths are always the real ones."""

    def layers(count: int) -> int:
        return max(1, round(count * depth))

    language_model = {"hidden_size": 1536, "intermediate_size": 8960, "num_hidden_layers": layers(28)}
    language_model |= {"num_attention_heads": 12, "num_key_value_heads": 2, "vocab_size": 151674}
    connector = {"hidden_size": 1536, "intermediate_size": 8960, "num_attention_heads": 24}
    transformer = {"in_channels": 32, "out_channels": 32, "patch_size": 1, "sample_size": 32, "caption_channels": 2304}
    transformer |= {"num_attention_heads": 70, "attention_head_dim": 32, "num_layers": layers(20)}
    vae = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in _STAGES.items()} | {
        "encoder_layers_per_block": list(map(layers, [2, 2, 2, 3, 3, 3])),
        "decoder_layers_per_block": [layers(3)] * 6,
        "downsample_block_type": "Conv",
        "upsample_block_type": "interpolate",
        "latent_channels": 32,
        "scaling_factor": 0.41407,
    }
    return Description(
        kind="stage2",
        structural_queries=256,
        semantic_queries=256,
        language_model=FrozenPart(language_model, fingerprint=""),
        connector=connector | {"num_hidden_layers": layers(6)},
        transformer={**transformer, "qk_norm": "rms_norm_across_heads"},
        vae=FrozenPart(vae, fingerprint=""),
        flow_shift=3.0,
    )


def empty_network(description: Description) -> Network:
    with init_empty_weights():
        return Network(description, tokenizer=None)  # type: ignore[arg-type]


def random_like(module: nn.Module, dtype: torch.dtype, device: torch.device | None = None) -> Weights:
    """Scaled so that activations stay finite through the whole depth."""

    def draw(name: str, shape: torch.Size) -> torch.Tensor:
        if len(shape) == 1:
            return torch.full(shape, 0.0 if name.endswith("bias") else 1.0, dtype=dtype, device=device)
        bound = shape[1:].numel() ** -0.5
        return torch.empty(shape, device=device).uniform_(-bound, bound).to(dtype)

    return {name: draw(name, weight.shape) for name, weight in module.state_dict().items()}


def bundled_tokenizer() -> bytes:
    return read_safetensors(DEMO_1_FILE)[0][TOKENIZER_FILE].numpy().tobytes()


def random_network(
    dtype: torch.dtype, device: torch.device | None = None, depth: float = 1.0, **changes: Any
) -> Network:
    """`changes` are to the fields of its description."""
    torch.manual_seed(0)
    description = replace(describe_largest(depth), **changes)
    weights = random_like(empty_network(description), dtype, device)
    return Network.assemble(description, bundled_tokenizer(), weights, "the random model")
