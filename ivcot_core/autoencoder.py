"""DC-AE between pixels in -1..1 and latents."""

import torch
from diffusers import AutoencoderDC
from torch import Tensor, nn

from .description import Config
from .errors import IVCoTError


def require_finite(values: Tensor, source: str) -> Tensor:
    if not torch.isfinite(values).all():
        raise IVCoTError(
            f"{source} produced NaN or infinite values, which would come out as a black picture. Use bfloat16 or "
            "float32, since float16 overflows in this model; if you already do, the weights or a LoRA are damaged."
        )
    return values


class Autoencoder(nn.Module):
    """Latents here are unscaled, as in ComfyUI. The denoiser's are these times the description's `latent_scale`."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        whole = AutoencoderDC.from_config(config)
        self.encoder, self.decoder = whole.encoder, whole.decoder

    def encode(self, pixels: Tensor) -> Tensor:
        return require_finite(self.encoder(pixels), "Encoding")

    def decode(self, latents: Tensor) -> Tensor:
        channels = self.decoder.conv_in.in_channels
        if latents.shape[1] != channels:
            raise IVCoTError(
                f"These latents have {latents.shape[1]} channels and this VAE takes {channels}. "
                "Decode them with the VAE of the model that made them."
            )
        return require_finite(self.decoder(latents), "Decoding")
