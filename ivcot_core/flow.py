"""The flow-matching objective that Sana is trained with."""

from torch import Tensor

from .denoiser import Denoiser

TIMESTEPS = 1000


def denoising_loss(denoiser: Denoiser, latents: Tensor, context: Tensor, noise: Tensor, sigmas: Tensor) -> Tensor:
    """Each sample's loss, [batch]: equation 6 for sketch latents with Qs, equation 7 for pictures with [Qs, Qm].

    The paper writes noise prediction; Sana and OpenUni predict the velocity, noise minus latents.
    """
    noisy = latents.lerp(noise, sigmas[:, None, None, None])
    velocity = denoiser(noisy, sigmas * TIMESTEPS, context)
    return (velocity.float() - (noise - latents)).square().mean(dim=(1, 2, 3))
