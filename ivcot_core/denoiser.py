"""Sana's transformer, with the work that depends on the queries alone taken out of the sampling loop."""

import math
from typing import NamedTuple

from diffusers import SanaTransformer2DModel
from diffusers.models.attention_processor import Attention
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from .description import Config


class KeysValues(NamedTuple):
    """What one block's cross-attention reads, each [contexts, heads, queries, head width]."""

    keys: Tensor
    values: Tensor
    bias: Tensor | None = None  # added to the scores, [1, 1, 1, queries]


def _split_heads(states: Tensor, heads: int) -> Tensor:
    return states.unflatten(-1, (heads, -1)).transpose(1, 2)


def _keys_values(attention: Attention, caption: Tensor) -> KeysValues:
    keys = attention.to_k(caption)
    if attention.norm_k is not None:
        keys = attention.norm_k(keys)
    return KeysValues(_split_heads(keys, attention.heads), _split_heads(attention.to_v(caption), attention.heads))


def attention_queries(attention: Attention, states: Tensor, contexts: int) -> Tensor:
    """[contexts, heads, positions, head width].

    Positions attend independently, so pictures that share a context pass as one long sequence, with no copies.
    """
    queries = attention.to_q(states)
    if attention.norm_q is not None:
        queries = attention.norm_q(queries)
    return _split_heads(queries.reshape(contexts, -1, queries.shape[-1]), attention.heads)


class CrossAttention:
    """A diffusers attention processor that also takes ready keys and values."""

    def __call__(
        self, attn: Attention, hidden_states: Tensor, encoder_hidden_states: Tensor | KeysValues, attention_mask: None
    ) -> Tensor:
        source = encoder_hidden_states
        keys, values, bias = source if isinstance(source, KeysValues) else _keys_values(attn, source)
        mixed = scaled_dot_product_attention(attention_queries(attn, hidden_states, len(keys)), keys, values, bias)
        return attn.to_out[0](mixed.transpose(1, 2).reshape(*hidden_states.shape[:2], -1))


class Denoiser(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.transformer = SanaTransformer2DModel.from_config(config)
        for block in self.transformer.transformer_blocks:
            block.attn2.set_processor(CrossAttention())

    def precompute(self, context: Tensor, structural: int = 0, weight: float = 1.0) -> list[KeysValues]:
        """Every block's keys and values for `context`, [contexts, queries, channels]. They hold for all steps.

        The first `structural` queries count `weight` times in attention.
        """
        caption, bias = self._caption(context), None
        if weight != 1:
            bias = context.new_zeros(1, 1, 1, context.shape[1])
            bias[..., :structural] = math.log(weight)
        return [_keys_values(block.attn2, caption)._replace(bias=bias) for block in self.transformer.transformer_blocks]

    def forward(self, latents: Tensor, timesteps: Tensor, context: Tensor | list[KeysValues]) -> Tensor:
        """The velocity (noise minus clean latents) of `latents` [batch, channels, rows, columns] at `timesteps`.

        The batch is divided among the contexts in equal consecutive runs.
        """
        sana = self.transformer
        patch = sana.config.patch_size
        rows, columns = latents.shape[2] // patch, latents.shape[3] // patch
        sources = [self._caption(context)] * len(sana.transformer_blocks) if isinstance(context, Tensor) else context
        states = sana.patch_embed(latents).contiguous()
        modulation, time = sana.time_embed(timesteps, batch_size=len(latents), hidden_dtype=states.dtype)
        for block, source in zip(sana.transformer_blocks, sources, strict=True):
            states = block(states, None, source, None, modulation, rows, columns)
        states = sana.proj_out(sana.norm_out(states, time, sana.scale_shift_table))
        patches = states.reshape(len(latents), rows, columns, patch, patch, -1)
        return patches.permute(0, 5, 1, 3, 2, 4).reshape(latents.shape)

    def _caption(self, context: Tensor) -> Tensor:
        return self.transformer.caption_norm(self.transformer.caption_projection(context))
