"""The library's front door: load a model, encode prompts, draw pictures."""

from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from tqdm.auto import tqdm

from .checkpoint import write_checkpoint
from .edits import swap
from .encoder import Encoder, Prompts
from .errors import IVCoTError
from .files import refuse_existing
from .limits import DEFAULT_CFG, DEFAULT_STEPS
from .loading import load_network
from .network import Network
from .noise import latent_shape, start_noise
from .openuni import read_openuni
from .queries import Queries
from .sampling import Solver, Trajectory, guided_velocity
from .sources import Location, Source, Store

Device = str | torch.device | None
# Prompts are denoised together, and latents decoded together, up to about this many pixels.
_PIXELS_AT_ONCE = 1 << 18


def default_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def _usable(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        cause = str(error).splitlines()[0]
        raise IVCoTError(f"Cannot use the device {device!r} ({cause}). Try {default_device().type!r}.") from error


def default_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where a GPU has it natively, and otherwise float32: Sana overflows in float16."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32


def to_images(pixels: Tensor) -> list[Image.Image]:
    """[batch, 3, height, width] in -1..1 as RGB pictures."""
    levels = (pixels.float() * 127.5 + 127.5).round().clamp(0, 255).to("cpu", torch.uint8)
    return [Image.fromarray(picture.permute(1, 2, 0).numpy()) for picture in levels]


class IVCoT:
    def __init__(self, network: Network, device: Device = None, dtype: torch.dtype | None = None) -> None:
        self.description = network.description
        self._encoder = Encoder(network)
        self.device = default_device() if device is None else _usable(device)
        self.dtype = dtype or default_dtype(self.device)
        # This rounds the rotary frequencies with the weights, as OpenUni's own scripts do.
        self.network = network.to(self.device, self.dtype)

    @classmethod
    def load(
        cls,
        model: Location,
        *,
        device: Device = None,
        dtype: torch.dtype | None = None,
        models_dir: Location | None = None,
    ) -> "IVCoT":
        """Load a known name, a checkpoint file or a hub id. `models_dir` keeps the downloaded parts."""
        return cls(load_network(model, Store.at(models_dir)), device, dtype)

    @classmethod
    def from_openuni(
        cls,
        checkpoint: Location,
        *,
        mllm: Location,
        sana: Location,
        vae: Location,
        device: Device = None,
        dtype: torch.dtype | None = None,
        models_dir: Location | None = None,
    ) -> "IVCoT":
        """Load an OpenUni .pth file with its three parts, each a folder or a hub id."""
        store, path = Store.at(models_dir), Path(checkpoint)
        parts = store.open(mllm), store.open(sana), store.open(vae)
        return cls(read_openuni(Source(path.parent).file(path.name), *parts), device, dtype)

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """Write one checkpoint file, in the precision the model is loaded in."""
        if not overwrite:
            refuse_existing(Path(path), "pass overwrite=True")
        write_checkpoint(Path(path), self.description, self.network.tokenizer.serialized, self.network.state_dict())

    def encode(self, prompt: Prompts) -> Queries:
        """The queries of a prompt or a list of them. `None` is the unconditional text."""
        return self._encoder.encode(prompt)

    @torch.no_grad()
    def sample(
        self,
        prompt: Prompts | Queries,
        *,
        negative: str | None = None,
        structure_from: Prompts | Queries = None,
        sketch: bool = False,
        width: int | None = None,
        height: int | None = None,
        batch: int = 1,
        steps: int = DEFAULT_STEPS,
        cfg: float = DEFAULT_CFG,
        seed: int = 0,
        solver: Solver = "dpm++",
        progress: bool = False,
    ) -> Tensor:
        """Latents, `batch` for each prompt in turn. Each prompt starts from the noise that it would have alone.

        negative: what to steer away from; `None` is the unconditional text.
        structure_from: take Qs from this prompt, and only Qm from `prompt`.
        sketch: draw the plan, conditioning on Qs alone.
        """
        noise = start_noise(latent_shape(self.description, batch, width, height), seed).to(self.device)
        queries = self._as_queries(prompt)
        if structure_from is not None:
            queries = swap(queries, self._as_queries(structure_from))
        select = Queries.plan if sketch else Queries.context
        positives, away = select(queries).to(self.device, self.dtype), select(self._encoder.negative(negative))
        groups = positives.split(max(1, self._pictures_at_once(noise) // batch))
        results = []
        with tqdm(total=len(groups) * steps, unit="step", disable=not progress, leave=False) as bar:
            for group in groups:
                trajectory = Trajectory(steps, self.description.flow_shift, solver)
                velocity = guided_velocity(self.network.denoiser, group, away.expand_as(group), cfg)
                results.append(trajectory.follow(velocity, noise.repeat(len(group), 1, 1, 1), bar.update))
        return torch.cat(results)

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        """The pixels of `sample`'s latents, [batch, 3, height, width], nominally in -1..1 and not clamped."""
        unscaled = (latents / self.description.latent_scale).to(self.device, self.dtype)
        return torch.cat([self.network.vae.decode(part) for part in unscaled.split(self._pictures_at_once(latents))])

    def generate(self, prompt: Prompts | Queries, **options: Any) -> list[Image.Image]:
        """Pictures of a prompt, a list of prompts or ready queries. The options are those of `sample`."""
        return to_images(self.decode(self.sample(prompt, **options)))

    def _as_queries(self, prompt: Prompts | Queries) -> Queries:
        queries = prompt if isinstance(prompt, Queries) else self.encode(prompt)
        self._encoder.origin.require_same(queries.origin)
        return queries

    def _pictures_at_once(self, latents: Tensor) -> int:
        return max(1, _PIXELS_AT_ONCE // (latents.shape[2] * latents.shape[3] * self.description.compression**2))
