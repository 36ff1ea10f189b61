"""What users would otherwise run: diffusers' SanaPipeline, plain, compiled or on OpenVINO, with a network's weights."""

from collections.abc import Callable
from copy import deepcopy
from importlib import import_module
from typing import Any

import torch
from accelerate import init_empty_weights
from diffusers import AutoencoderDC, DPMSolverMultistepScheduler, SanaPipeline, SanaTransformer2DModel
from PIL import Image
from torch import Tensor, nn

from ivcot_core.model.cascade import Cascade
from ivcot_core.model.network import Network
from ivcot_core.sampling.noise import generator


def _stock(build: Callable[[Any], nn.Module], config: object, ours: nn.Module) -> Any:
    with init_empty_weights():
        stock = build(config)
    stock.load_state_dict(ours.state_dict(), assign=True)
    return stock.requires_grad_(False).eval()


class Diffusers:
    """It has `IVCoT`'s three phases. `network` must be on its device already."""

    def __init__(self, network: Network, compiled: bool = False) -> None:
        described, self._tokenizer, like = network.description, network.tokenizer, network.cascade.semantic_inputs
        self._cascade = _stock(Cascade, described, network.cascade).to(like)
        self._pipeline = pipeline = SanaPipeline(
            tokenizer=None,
            text_encoder=None,
            vae=_stock(AutoencoderDC.from_config, described.vae.config, network.vae),
            transformer=_stock(SanaTransformer2DModel.from_config, described.transformer, network.denoiser.transformer),
            scheduler=DPMSolverMultistepScheduler(
                prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=described.flow_shift
            ),
        ).to(like.device)
        pipeline.set_progress_bar_config(disable=True)
        if compiled:
            pipeline.transformer.compile(dynamic=False)
            pipeline.vae.decoder.compile(dynamic=False)

    @torch.no_grad()
    def encode(self, prompt: str) -> Tensor:
        """The prompt and the unconditional text in one batch, as in OpenUni. The cascade is plain transformers."""
        return torch.cat(self._cascade([self._tokenizer(text) for text in (prompt, None)]), dim=1)

    def sample(self, contexts: Tensor, *, width: int, height: int, batch: int, steps: int, seed: int) -> Tensor:
        positive, negative = (context.repeat(batch, 1, 1) for context in contexts.chunk(2))
        mask = torch.ones(positive.shape[:2], dtype=torch.bool, device=positive.device)
        return self._pipeline(
            negative_prompt=None,
            prompt_embeds=positive,
            prompt_attention_mask=mask,
            negative_prompt_embeds=negative,
            negative_prompt_attention_mask=mask,
            width=width,
            height=height,
            num_inference_steps=steps,
            generator=generator(seed),
            use_resolution_binning=False,
            output_type="latent",
        ).images

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        vae = self._pipeline.vae
        return vae.decode(latents.to(vae.dtype) / vae.config.scaling_factor).sample

    def to_images(self, pixels: Tensor) -> list[Image.Image]:
        return self._pipeline.image_processor.postprocess(pixels)


class _Traceable(nn.Module):
    """Sana with positional tensors in and one tensor out. It has no mask, which would only slow it."""

    def __init__(self, sana: nn.Module) -> None:
        super().__init__()
        self.sana = sana

    def forward(self, latents: Tensor, context: Tensor, timestep: Tensor) -> Tensor:
        return self.sana(latents, context, timestep, return_dict=False)[0]


def _on_openvino(module: nn.Module) -> Callable[..., Tensor]:
    """Exported in float32 and compiled for the shapes of its first call. OpenVINO chooses the precision."""
    openvino, module, compiled = import_module("openvino"), deepcopy(module).float(), list[Any]()

    def run(*inputs: Tensor) -> Tensor:
        floats = [tensor.float().contiguous() for tensor in inputs]
        if not compiled:
            exported = openvino.convert_model(module, example_input=floats, input=[list(each.shape) for each in floats])
            compiled.append(openvino.compile_model(exported, "CPU", {"INFERENCE_NUM_THREADS": torch.get_num_threads()}))
        return torch.from_numpy(compiled[0]([tensor.numpy() for tensor in floats])[0])

    return run


class OpenVINO(Diffusers):
    """Sana and the decoder on OpenVINO, for one size and batch. The cascade stays in PyTorch."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        sana, decoder = self._pipeline.transformer, self._pipeline.vae.decoder
        denoise = _on_openvino(_Traceable(sana))
        decoder.forward = _on_openvino(decoder)
        sana.forward = lambda x, encoder_hidden_states, timestep, **_: [denoise(x, encoder_hidden_states, timestep)]
