"""Equation 10: from noise to latents along the flow."""

from collections.abc import Callable
from typing import Literal

import torch
from diffusers import DPMSolverMultistepScheduler, FlowMatchEulerDiscreteScheduler
from torch import Tensor

from .autoencoder import require_finite
from .denoiser import Denoiser
from .errors import IVCoTError
from .limits import MAX_CFG, MAX_STEPS, check_range

Solver = Literal["dpm++", "euler"]
# (latents, timestep, sigma) to velocity. DPM-Solver++ rounds its timesteps down, so neither gives the other.
Velocity = Callable[[Tensor, Tensor, Tensor], Tensor]


class Trajectory:
    """One run down the noise schedule. With `denoise` below one, it is the last `steps` of a longer schedule."""

    def __init__(self, steps: int, shift: float, solver: Solver = "dpm++", denoise: float = 1.0) -> None:
        check_range("steps", steps, 1, MAX_STEPS)
        check_range("denoise", denoise, 0.01, 1)
        self._scheduler: DPMSolverMultistepScheduler | FlowMatchEulerDiscreteScheduler
        if solver == "dpm++":
            self._scheduler = DPMSolverMultistepScheduler(
                prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=shift
            )
        elif solver == "euler":
            self._scheduler = FlowMatchEulerDiscreteScheduler(shift=shift)
        else:
            raise IVCoTError(f"solver must be 'dpm++' or 'euler', not {solver!r}.")
        skipped = int(steps / denoise) - steps
        self._scheduler.set_timesteps(skipped + steps)
        self._scheduler.set_begin_index(skipped)
        self.timesteps: Tensor = self._scheduler.timesteps[skipped:]
        self.sigmas: Tensor = self._scheduler.sigmas[skipped:]

    def follow(self, velocity: Velocity, latents: Tensor, on_step: Callable[[], object] = lambda: None) -> Tensor:
        """Integrate from `latents` to no noise, in float32."""
        for timestep, sigma in zip(self.timesteps, self.sigmas, strict=False):
            latents = self._scheduler.step(velocity(latents, timestep, sigma), timestep, latents).prev_sample
            on_step()
        return require_finite(latents, "Sampling")


def guided_velocity(
    denoiser: Denoiser, positive: Tensor, negative: Tensor, cfg: float, precompute: bool = True
) -> Velocity:
    """Classifier-free guidance between two contexts of equal shape, both branches in one batch.

    A sharded denoiser has its weights only inside a forward pass, and so cannot `precompute`.
    """
    check_range("cfg", cfg, 0, MAX_CFG)
    branches = [positive] if cfg == 1 else [negative, positive]
    context = denoiser.precompute(torch.cat(branches)) if precompute else torch.cat(branches)

    def velocity(latents: Tensor, timestep: Tensor, sigma: Tensor) -> Tensor:
        inputs = torch.cat([latents.to(positive.dtype)] * len(branches))
        timesteps = torch.full((len(inputs),), timestep.item(), dtype=torch.float32, device=inputs.device)
        outputs = denoiser(inputs, timesteps, context).float().chunk(len(branches))
        return outputs[0].lerp(outputs[-1], cfg)

    return velocity
