"""Which of diffusers' modules are replaced by faster ones. Their weights keep their names and values."""

import torch
from diffusers.models import normalization
from diffusers.models.attention_processor import SanaMultiscaleLinearAttention
from diffusers.models.autoencoders.autoencoder_dc import DCUpBlock2d, GLUMBConv, ResBlock
from diffusers.models.transformers.sana_transformer import GLUMBConv as SanaGLUMBConv
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import silu

from .fast_layers import Doubling, Pointwise, RMSNorm, linear_attention, recast
from .tiling import in_pieces


def _silu(fresh: Tensor) -> Tensor:
    return silu(fresh, inplace=not fresh.requires_grad)


class MultiscaleAttention(nn.Module):
    def __init__(self, stock: SanaMultiscaleLinearAttention) -> None:
        super().__init__()
        self.head_width = stock.attention_head_dim
        self.to_q, self.to_k, self.to_v = stock.to_q, stock.to_k, stock.to_v
        self.to_qkv_multiscale, self.to_out, self.norm_out = stock.to_qkv_multiscale, stock.to_out, stock.norm_out

    def forward(self, features: Tensor) -> Tensor:
        states = features.movedim(1, -1)
        finest = torch.cat([self.to_q(states), self.to_k(states), self.to_v(states)], dim=-1).movedim(-1, 1)
        mixed = [self._attend(finest), *(self._attend(coarsen(finest)) for coarsen in self.to_qkv_multiscale)]
        return features + self.norm_out(self.to_out(torch.cat(mixed, dim=-1))).view_as(states).movedim(-1, 1)

    def _attend(self, joined: Tensor) -> Tensor:
        """Whatever the projections are called, each run of three head widths is a query, a key and a value."""
        return linear_attention(*joined.flatten(2).mT.unflatten(-1, (-1, 3, self.head_width)).unbind(dim=3))


class Upsampling(nn.Module):
    def __init__(self, stock: DCUpBlock2d) -> None:
        super().__init__()
        self.conv, self.repeats = recast(stock.conv, Doubling), stock.repeats

    def forward(self, features: Tensor) -> Tensor:
        return in_pieces(self._double, features, 4 * self.conv.out_channels, reach=1, scale=2)

    def _double(self, features: Tensor) -> Tensor:
        """The shortcut is a pixel shuffle of the repeated channels."""
        doubled = rearrange(self.conv(features), "b c (h dy) (w dx) -> b h dy w dx c", dy=2, dx=2)
        repeated = features.movedim(1, -1).repeat_interleave(self.repeats, dim=-1)
        shortcut = rearrange(repeated, "b h w (c dy dx) -> b h dy w dx c", dy=2, dx=2)
        return rearrange(doubled.add_(shortcut), "b h dy w dx c -> b (h dy) (w dx) c").movedim(-1, 1)


class GatedFeedForward(nn.Module):
    def __init__(self, stock: GLUMBConv | SanaGLUMBConv) -> None:
        super().__init__()
        self.conv_inverted, self.conv_depth, self.conv_point = stock.conv_inverted, stock.conv_depth, stock.conv_point
        self.norm, self.residual = stock.norm, stock.residual_connection

    def forward(self, features: Tensor) -> Tensor:
        return in_pieces(self._feed, features, self.conv_depth.in_channels, reach=1)

    def _feed(self, features: Tensor) -> Tensor:
        hidden, gate = self.conv_depth(_silu(self.conv_inverted(features))).chunk(2, dim=1)
        output = self.conv_point(hidden * _silu(gate))
        if self.norm is not None:
            output = self.norm(output.movedim(1, -1)).movedim(-1, 1)
        return output + features if self.residual else output


class ResidualBlock(nn.Module):
    """Its feature maps are the largest of all, and so are changed in place."""

    def __init__(self, stock: ResBlock) -> None:
        super().__init__()
        self.conv1, self.conv2, self.norm = stock.conv1, stock.conv2, stock.norm

    def forward(self, features: Tensor) -> Tensor:
        return in_pieces(self._add_change, features, self.conv1.out_channels, reach=2)

    def _add_change(self, features: Tensor) -> Tensor:
        change = self.conv2(_silu(self.conv1(features)))
        return self.norm(change.movedim(1, -1)).movedim(-1, 1).add_(features)


def faster_layer(layer: nn.Module) -> nn.Module | None:
    if type(layer) is nn.Conv2d and layer.kernel_size == layer.stride == (1, 1) and layer.groups == 1:
        return recast(layer, Pointwise)
    if isinstance(layer, normalization.RMSNorm):
        return RMSNorm(layer.weight, layer.bias, layer.eps)
    if isinstance(layer, SanaMultiscaleLinearAttention) and layer.norm_type == "rms_norm":
        return MultiscaleAttention(layer)
    if isinstance(layer, DCUpBlock2d) and layer.interpolate and layer.shortcut:
        return Upsampling(layer)
    if isinstance(layer, GLUMBConv | SanaGLUMBConv):
        return GatedFeedForward(layer)
    if isinstance(layer, ResBlock) and layer.norm_type == "rms_norm" and isinstance(layer.nonlinearity, nn.SiLU):
        return ResidualBlock(layer)
    return None
