"""One block of Sana's transformer, over diffusers' weights and with their names."""

from typing import NamedTuple

import torch
from diffusers.models.attention_processor import Attention
from diffusers.models.transformers.sana_transformer import SanaTransformerBlock
from torch import Tensor, nn

from ..runtime.fast_layers import linear_attention, softmax_attention


class KeysValues(NamedTuple):
    """What one block's cross-attention reads, each [contexts, heads, queries, head width]."""

    keys: Tensor
    values: Tensor
    bias: Tensor | None = None  # added to the scores, [1, 1, 1, queries]


def _heads(states: Tensor, norm: nn.Module | None, heads: int) -> Tensor:
    """[batch, positions, heads, head width]. Sana 1.5 normalises queries and keys, across all heads."""
    return (states if norm is None else norm(states)).unflatten(-1, (heads, -1))


class _Attention(nn.Module):
    def __init__(self, stock: Attention) -> None:
        super().__init__()
        self.heads, self.norm_q, self.norm_k = stock.heads, stock.norm_q, stock.norm_k
        self.to_q, self.to_k, self.to_v, self.to_out = stock.to_q, stock.to_k, stock.to_v, stock.to_out

    def _queries(self, states: Tensor) -> Tensor:
        return _heads(self.to_q(states), self.norm_q, self.heads)

    def _keys_values(self, states: Tensor) -> tuple[Tensor, Tensor]:
        return _heads(self.to_k(states), self.norm_k, self.heads), _heads(self.to_v(states), None, self.heads)


class SelfAttention(_Attention):
    def forward(self, states: Tensor) -> Tensor:
        return self.to_out[0](linear_attention(self._queries(states), *self._keys_values(states)))


class CrossAttention(_Attention):
    def keys_values(self, caption: Tensor) -> KeysValues:
        keys, values = self._keys_values(caption)
        return KeysValues(keys.transpose(1, 2), values.transpose(1, 2))

    def queries(self, states: Tensor, contexts: int) -> Tensor:
        """[contexts, heads, positions, head width].

        Positions attend independently, so pictures that share a context pass as one long sequence, with no copies.
        """
        return self._queries(states.reshape(contexts, -1, states.shape[-1])).transpose(1, 2)

    def forward(self, states: Tensor, source: Tensor | KeysValues) -> Tensor:
        keys, values, bias = source if isinstance(source, KeysValues) else self.keys_values(source)
        mixed = softmax_attention(self.queries(states, len(keys)), keys, values, bias)
        return self.to_out[0](mixed.transpose(1, 2).reshape(*states.shape[:2], -1))


class Block(nn.Module):
    def __init__(self, stock: SanaTransformerBlock) -> None:
        super().__init__()
        self.scale_shift_table = stock.scale_shift_table
        self.norm1, self.attn1 = stock.norm1, SelfAttention(stock.attn1)
        self.norm2, self.attn2 = stock.norm2, CrossAttention(stock.attn2)
        self.ff = stock.ff

    def forward(self, states: Tensor, source: Tensor | KeysValues, modulation: Tensor, rows: int) -> Tensor:
        """`states` is [batch, rows * columns, width], and `modulation` [batch, 6, width] with its scales about one."""
        shift1, scale1, gate1, shift2, scale2, gate2 = (self.scale_shift_table + modulation).chunk(6, dim=1)
        states = torch.addcmul(states, gate1, self.attn1(torch.addcmul(shift1, scale1, self.norm1(states))))
        states = states + self.attn2(states, source)
        grid = torch.addcmul(shift2, scale2, self.norm2(states)).unflatten(1, (rows, -1)).movedim(-1, 1)
        return torch.addcmul(states, gate2, self.ff(grid).movedim(1, -1).flatten(1, 2))
