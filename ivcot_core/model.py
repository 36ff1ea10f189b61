"""The library's front door: load a model, encode prompts, draw pictures."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from tqdm.auto import tqdm

from .attention import attention_maps
from .attention_figures import AttentionView, attention_views
from .checkpoint import write_checkpoint
from .conditions import Condition, picture_conditions, sketch_conditions
from .drawing import drawing_denoise, silhouettes
from .edits import steer, swap
from .encoder import Encoder, Prompts
from .errors import IVCoTError
from .files import refuse_existing
from .loading import load_network
from .network import Network
from .noise import latent_shape, start_noise
from .openuni import read_openuni
from .options import Options
from .pictures import to_images
from .queries import Queries
from .query_files import read_queries, write_queries
from .sampling import Snapshot, Trajectory, guided_velocity, switched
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


class _Run(NamedTuple):
    latents: Tensor
    condition: Condition
    snapshots: list[Snapshot]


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

    def save_queries(self, path: Location, queries: Queries, *, overwrite: bool = False) -> None:
        if not overwrite:
            refuse_existing(Path(path), "pass overwrite=True")
        write_queries(Path(path), queries)

    def load_queries(self, path: Location) -> Queries:
        return read_queries(Path(path), like=self._encoder.negative(None))

    def generate(self, prompt: Prompts | Queries, **options: Any) -> list[Image.Image]:
        """Pictures of a prompt, a list of prompts or ready queries. `Options` lists the options."""
        return to_images(self.decode(self.sample(prompt, **options)))

    def sample(self, prompt: Prompts | Queries, **options: Any) -> Tensor:
        """The latents of `generate`'s pictures."""
        settings = Options(**options)
        return torch.cat([run.latents for run in self._runs(self._planned(prompt, settings), settings)])

    def attention(self, prompt: Prompts | Queries, **options: Any) -> list[AttentionView]:
        """`generate`'s pictures, each with the share of attention that it gave to Qs."""
        settings = Options(**options)
        queries = self._planned(prompt, settings)
        queries.editable_plan("Mapping attention")
        if settings.sketch or settings.layout_from is not None:
            raise IVCoTError(
                "Attention maps need one prompt's Qs and Qm throughout, so neither sketch nor layout_from."
            )
        maps = (
            attention_maps(self.network.denoiser, run.condition, run.snapshots) for run in self._runs(queries, settings)
        )
        return [
            view for found in maps for view in attention_views(found, lambda latents: to_images(self.decode(latents)))
        ]

    def _planned(self, prompt: Prompts | Queries, options: Options) -> Queries:
        """The queries that these options draw `prompt` with."""
        queries = self._as_queries(prompt)
        if options.structure_from is not None:
            queries = swap(queries, self._as_queries(options.structure_from))
        return steer(queries, options.structure_weight, options.structure_guidance)

    @torch.no_grad()
    def _runs(self, queries: Queries, options: Options) -> Iterator[_Run]:
        """Denoises the prompts, as many together as suits their size."""
        shape, start, denoise = self._starting_point(options)
        seeds = options.seeds(len(queries.qm))
        conditions = sketch_conditions if options.sketch else picture_conditions
        negative, shift = self._encoder.negative(options.negative), self.description.flow_shift
        positive, away = conditions(queries, negative)
        layout = None if options.layout_from is None else conditions(self._as_queries(options.layout_from), negative)[0]
        if layout and len(layout.context) not in (1, len(seeds)):
            raise IVCoTError(
                f"Give one layout, or one for each of the {len(seeds)} prompts, not {len(layout.context)}."
            )
        flow = partial(guided_velocity, self.network.denoiser, negative=away, cfg=options.cfg)
        groups = torch.arange(len(seeds)).split(max(1, self._pictures_at_once(shape) // options.batch))
        with tqdm(total=len(groups) * options.steps, unit="step", disable=not options.progress, leave=False) as bar:
            for rows in groups:
                trajectory = Trajectory(options.steps, shift, options.solver, denoise)
                velocity = flow(positive.rows(rows))
                if layout:
                    velocity = switched(flow(layout.rows(rows % len(layout.context))), velocity, options.switch, shift)
                latents = torch.cat([start_noise(shape, seeds[row]) for row in rows]).to(self.device)
                if start is not None and denoise < 1:
                    latents = start.lerp(latents, trajectory.sigmas[0].item())
                yield _Run(trajectory.follow(velocity, latents, bar.update), positive.rows(rows), trajectory.snapshots)

    def _starting_point(self, options: Options) -> tuple[tuple[int, ...], Tensor | None, float]:
        """The shape of one prompt's latents, the drawing's latents if there is one, and how much to denoise."""
        if options.drawing is None:
            if options.denoise is not None:
                raise IVCoTError("denoise says how far to depart from a drawing, and no drawing was given.")
            return latent_shape(self.description, options.batch, options.width, options.height), None, 1.0
        pixels = silhouettes(options.drawing, self.description, options.width, options.height)
        shape = latent_shape(self.description, options.batch, pixels.shape[3], pixels.shape[2])
        start = self.network.vae.encode(pixels.to(self.device, self.dtype)).float() * self.description.latent_scale
        return shape, start, drawing_denoise(shape) if options.denoise is None else options.denoise

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        """The pixels of `sample`'s latents, [batch, 3, height, width], nominally in -1..1 and not clamped."""
        unscaled = (latents / self.description.latent_scale).to(self.device, self.dtype)
        return torch.cat(
            [self.network.vae.decode(part) for part in unscaled.split(self._pictures_at_once(latents.shape))]
        )

    def _as_queries(self, prompt: Prompts | Queries) -> Queries:
        queries = prompt if isinstance(prompt, Queries) else self.encode(prompt)
        self._encoder.origin.require_same(queries.origin)
        return queries.to(self.device, self.dtype)

    def _pictures_at_once(self, shape: Sequence[int]) -> int:
        return max(1, _PIXELS_AT_ONCE // (shape[2] * shape[3] * self.description.compression**2))
