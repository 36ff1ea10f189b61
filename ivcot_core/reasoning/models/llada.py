"""LLaDA, the language model inside both reasoners: a Llama whose attention looks both ways."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import BaseModel, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, LlamaConfig, LlamaModel

from ...errors import IVCoTError
from ...model.config import Config
from ...runtime.fast_layers import softmax_attention

# By layer, a prompt's keys and values, each [batch, heads, tokens, head width].
Prefix = dict[int, tuple[Tensor, Tensor]]

# LLaDA's options, at the values that make it a Llama. Its code reads null as false.
_OFF = (False, None)
_AS_LLAMA = {
    "activation_type": ("silu",),
    "alibi": _OFF,
    "attention_layer_norm": _OFF,
    "block_group_size": (1,),
    "block_type": ("llama",),
    "include_bias": _OFF,
    "include_qkv_bias": _OFF,
    "input_emb_norm": _OFF,
    "layer_norm_type": ("rms",),
    "rope": (True,),
    "scale_logits": _OFF,
    "weight_tying": _OFF,
}


class _Sizes(BaseModel, strict=True, allow_inf_nan=False):
    vocab_size: PositiveInt
    embedding_size: PositiveInt | None = None
    d_model: PositiveInt
    mlp_hidden_size: PositiveInt | None = None
    mlp_ratio: PositiveInt = 4
    n_layers: PositiveInt
    n_heads: PositiveInt
    n_kv_heads: PositiveInt | None = None
    multi_query_attention: bool | None = None
    max_sequence_length: PositiveInt
    rms_norm_eps: PositiveFloat
    rope_theta: PositiveFloat


def _attend_both_ways(
    layer: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    prefix: Prefix | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """The first pass with a `prefix` fills it. Later ones attend to it and, unlike a Cache's, leave it as it is."""
    if prefix is not None and layer.layer_idx in prefix:
        keys, values = prefix[layer.layer_idx]
        key, value = torch.cat([keys, key], dim=2), torch.cat([values, value], dim=2)
    elif prefix is not None:
        prefix[layer.layer_idx] = key, value
    grouped = key.shape[1] != query.shape[1]
    if attention_mask is None and not grouped:
        return softmax_attention(query, key, value).transpose(1, 2), None
    return scaled_dot_product_attention(query, key, value, attention_mask, enable_gqa=grouped).transpose(1, 2), None


# transformers builds no causal mask for an attention that is not one of its own.
_ATTENTION = "ivcot_both_ways"
AttentionInterface.register(_ATTENTION, _attend_both_ways)


def require_options(config: Config, supported: Mapping[str, tuple[object, ...]]) -> None:
    """An option that is absent has its usual value, which is the first."""
    for name, values in supported.items():
        if config.get(name, values[0]) not in values:
            raise IVCoTError(
                f"The model's config sets {name} to {config[name]!r}, and only {values[0]!r} is supported."
            )


def llama_config(config: Config) -> LlamaConfig:
    require_options(config, _AS_LLAMA)
    sizes = _Sizes.model_validate(config)
    return LlamaConfig(
        vocab_size=sizes.embedding_size or sizes.vocab_size,
        hidden_size=sizes.d_model,
        intermediate_size=sizes.mlp_hidden_size or sizes.mlp_ratio * sizes.d_model,
        num_hidden_layers=sizes.n_layers,
        num_attention_heads=sizes.n_heads,
        num_key_value_heads=sizes.n_kv_heads or (1 if sizes.multi_query_attention else sizes.n_heads),
        max_position_embeddings=sizes.max_sequence_length,
        rms_norm_eps=sizes.rms_norm_eps,
        rope_theta=sizes.rope_theta,
        attn_implementation=_ATTENTION,
    )


class Backbone(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.llama = LlamaModel(llama := llama_config(config))
        self.head = nn.Linear(llama.hidden_size, llama.vocab_size, bias=False)
        self.context: int = llama.max_position_embeddings

    @property
    def device(self) -> torch.device:
        """Where it computes. In a partial load, the matrices may wait elsewhere."""
        return self.llama.norm.weight.device

    def embed(self, ids: Tensor | list[int]) -> Tensor:
        return self.llama.embed_tokens(torch.as_tensor(ids, dtype=torch.long, device=self.device))

    def forward(self, embeds: Tensor, positions: Tensor, prefix: Prefix | None = None) -> Tensor:
        """The last hidden states, [batch, tokens, width]."""
        return self.llama(
            inputs_embeds=embeds, position_ids=positions, prefix=prefix, use_cache=False
        ).last_hidden_state
