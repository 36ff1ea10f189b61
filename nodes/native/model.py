"""The denoiser as a stock MODEL."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn

import comfy.model_base
import comfy.model_management as management
import comfy.sd
import comfy.supported_models_base
import torch
from comfy.conds import CONDConstant
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import CallbacksMP, WrapperExecutor, WrappersMP, get_all_wrappers
from torch import Tensor, nn

from ...ivcot_core.errors import IVCoTError
from ...ivcot_core.model.autoencoder import require_finite
from ...ivcot_core.model.config import Description
from ...ivcot_core.model.denoiser import TIMESTEPS, Denoiser
from ...ivcot_core.model.network import Network
from ...ivcot_core.runtime.precision import Precision, convert_with_buffers
from ...ivcot_core.sampling.guidance import Condition, Velocities, bind_branches
from ..conditioning import read_conditioning
from .latent_format import DCAELatents
from .offloading import bring_loose_weights, make_offloadable
from .preparation import prepare_sampling
from .unsupported import check_patches, refuse_extracting_int8

# In transformer_options: the timestep to use in place of the one that follows from sigma.
TIMESTEP_KEY = "ivcot_timestep"
# Activations alive at once for each latent, in widths of the transformer. The feed-forward layer sets this.
_LIVE_WIDTHS = 32
_MOST_BOUND = 6  # a workflow that schedules its prompts can have a new branch at every step


class _Branch(CONDConstant):
    """Hands a `Condition` to the model as the same object at every step, where a tensor would be copied."""

    cond: Condition

    def can_concat(self, other: "_Branch") -> bool:
        ours, theirs = ((c.context.shape[1], c.structural, c.steering.weight) for c in (self.cond, other.cond))
        return ours == theirs

    def concat(self, others: list["_Branch"]) -> tuple[Condition, ...]:
        return self.cond, *(other.cond for other in others)


class _HostedDenoiser(nn.Module):
    """Keeps the keys and values of each batch of branches until the run ends."""

    def __init__(self, denoiser: Denoiser, dtype: torch.dtype) -> None:
        super().__init__()
        self.denoiser = denoiser
        self.dtype, self.in_channels = dtype, denoiser.transformer.config.in_channels  # stock nodes read both
        self.bound: dict[tuple[Condition, ...], Velocities] = {}

    def forward(self, latents: Sequence[Tensor], timesteps: Tensor, velocities: Velocities) -> Tensor:
        """This is what TorchCompileModel compiles. It must not read `transformer_options`, which that node freezes."""
        return torch.cat(velocities(latents, timesteps))

    def bind(self, branches: tuple[Condition, ...], device: torch.device, dtype: torch.dtype) -> Velocities:
        if torch.is_grad_enabled():  # Train LoRA changes the weights at every step
            self.bound.clear()
        if branches not in self.bound:
            if len(self.bound) == _MOST_BOUND:
                del self.bound[next(iter(self.bound))]
            self.bound[branches] = bind_branches(self.denoiser, [branch.to(device, dtype) for branch in branches])
        return self.bound[branches]


class _Config(comfy.supported_models_base.BASE):
    unet_extra_config: ClassVar[dict[str, Any]] = {
        "disable_unet_model_creation": True,
        "model_channels": 0,  # FreeU reads this, and can then be refused with a message
    }


class IVCoTSana(comfy.model_base.BaseModel):
    def __init__(self, network: Network, vae: comfy.sd.VAE, dtype: torch.dtype) -> None:
        config = _Config({"dtype": dtype})
        config.sampling_settings = {"shift": network.description.flow_shift, "multiplier": TIMESTEPS}
        config.latent_format = DCAELatents(network, vae)
        super().__init__(config, comfy.model_base.ModelType.FLOW)
        self.description, self.origin = network.description, network.origin
        self.diffusion_model = _HostedDenoiser(network.denoiser, dtype)

    def extra_conds(self, **kwargs: Any) -> dict[str, Any]:
        return {"branches": _Branch(read_conditioning(kwargs, self.origin, len(kwargs["noise"])))}

    def _apply_model(
        self,
        x: Tensor,
        sigma: Tensor,
        c_concat: None,
        c_crossattn: None,
        control: None,
        transformer_options: dict[str, Any],
        branches: tuple[Condition, ...],
    ) -> Tensor:
        """The clean latents that the model expects. `x` and `sigma` hold one batch for each of the branches."""
        check_patches(transformer_options)
        timesteps = sigma.float() * TIMESTEPS
        if TIMESTEP_KEY in transformer_options:
            timesteps = torch.full_like(timesteps, transformer_options[TIMESTEP_KEY])
        wrappers = get_all_wrappers(WrappersMP.DIFFUSION_MODEL, transformer_options)
        executor = WrapperExecutor.new_class_executor(self._velocity, self.diffusion_model, wrappers)
        velocity = executor.execute(x.clone(), timesteps, branches, transformer_options)  # EasyCache overwrites its x
        return self.model_sampling.calculate_denoised(sigma, velocity, x)

    def _velocity(self, x: Tensor, timesteps: Tensor, branches: tuple[Condition, ...], _options: object) -> Tensor:
        velocities = self.diffusion_model.bind(branches, x.device, self.get_dtype_inference())
        return self.diffusion_model(x.chunk(len(branches)), timesteps[: len(x) // len(branches)], velocities)

    def get_dtype_inference(self) -> torch.dtype:
        """A node can ask for more precision than the weights have, and not for less."""
        return torch.float32 if self.manual_cast_dtype == torch.float32 else self.get_dtype()

    def state_dict_for_saving(self, *_: object, **__: object) -> NoReturn:
        raise IVCoTError(
            "No loader could read this file, as ComfyUI saves the weights without their description. To keep a merge "
            "or a LoRA's changes, load without int8, subtract the plain model with ModelMergeSubtract, and use "
            "Extract and Save Lora."
        )

    def process_latent_out(self, latent: Tensor) -> Tensor:
        return super().process_latent_out(require_finite(latent, "Sampling"))

    def memory_required(self, input_shape: Sequence[int], cond_shapes: object = None) -> int:
        """At worst, as in a guided morph, each picture has keys and values of its own for three branches."""
        about, sana = self.description, self.description.transformer
        context = 3 * sana["num_layers"] * (about.structural_queries + about.semantic_queries)
        widths = input_shape[0] * (math.prod(input_shape[2:]) * _LIVE_WIDTHS + context)
        return widths * sana["num_attention_heads"] * sana["attention_head_dim"] * self.get_dtype().itemsize


def description_of(patcher: ModelPatcher) -> Description:
    if not isinstance(patcher.model, IVCoTSana):
        raise IVCoTError(f"This node takes the model of Load IV-CoT, not {type(patcher.model).__name__}.")
    return patcher.model.description


def _prepare_run(patcher: ModelPatcher) -> None:
    bring_loose_weights(patcher.model.diffusion_model, patcher.load_device)


def _forget_contexts(patcher: ModelPatcher, *_: object) -> None:
    """At the end of a run, and whenever hooks change the weights during one."""
    patcher.model.diffusion_model.bound.clear()


def native_model(network: Network, vae: comfy.sd.VAE, device: torch.device, precision: Precision) -> ModelPatcher:
    convert_with_buffers(network.denoiser, precision)
    make_offloadable(network.denoiser)
    patcher = ModelPatcher(IVCoTSana(network, vae, precision.dtype), device, management.unet_offload_device())
    if precision.quantised == torch.int8:
        patcher.model.register_state_dict_pre_hook(refuse_extracting_int8)
    patcher.add_wrapper(WrappersMP.OUTER_SAMPLE, prepare_sampling)
    patcher.add_callback(CallbacksMP.ON_PRE_RUN, _prepare_run)
    patcher.add_callback(CallbacksMP.ON_APPLY_HOOKS, _forget_contexts)
    patcher.add_callback(CallbacksMP.ON_CLEANUP, _forget_contexts)
    return patcher
