"""The text-to-image pipeline: load a model, encode prompts, draw pictures."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial, wraps
from inspect import getdoc, signature
from pathlib import Path
from threading import RLock
from typing import Concatenate, ParamSpec, TypeVar

import torch
from PIL import Image
from torch import Tensor

from .analysis.attention import attention_maps
from .analysis.figures import AttentionView, attention_views
from .edits import steer, swap
from .errors import IVCoTError
from .files import refuse_existing
from .images import to_images
from .limits import DEFAULT_CFG, DISTINCT_SEEDS, Acceleration, Solver
from .loading.checkpoint import write_checkpoint
from .loading.load import load_network, unrounded
from .loading.openuni import read_openuni
from .loading.query_files import read_queries, write_queries
from .loading.sources import Location, Source, Store
from .model.encoder import Encoder, Prompts
from .model.network import Network
from .queries import Queries
from .runtime.devices import Device, Placement, usable_device
from .runtime.precision import Precision, convert_with_buffers
from .sampling.generate import denoise_groups, pictures_at_once
from .sampling.guidance import picture_conditions, sketch_conditions
from .sampling.image_to_image import starting_point
from .sampling.noise import layout_denoise
from .sampling.options import Options
from .sampling.run import Run

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def _takes_the_parameters_of(
    make_run: Callable[Concatenate["IVCoT", _Parameters], Run],
) -> Callable[[Callable[["IVCoT", Run], _Result]], Callable[Concatenate["IVCoT", _Parameters], _Result]]:
    """Gives a method of a `Run` the named parameters of `make_run`, for callers, editors and `help()` alike."""

    def decorate(method: Callable[["IVCoT", Run], _Result]) -> Callable[Concatenate["IVCoT", _Parameters], _Result]:
        @wraps(method)
        def public(self: "IVCoT", /, *prompt: _Parameters.args, **options: _Parameters.kwargs) -> _Result:
            with self._turn:
                run = make_run(self, *prompt, **options)
                self._warn_of_equal_seeds(run.seeds)
                return method(self, run)

        returned = signature(method).return_annotation
        public.__signature__ = signature(make_run).replace(return_annotation=returned)  # type: ignore[attr-defined]
        arguments = (getdoc(make_run) or "").partition("\n")[2]
        public.__doc__ = f"{method.__doc__}\n{arguments}"
        return public

    return decorate


def _target(path: Location, overwrite: bool) -> Path:
    target = Path(path).expanduser()
    if not overwrite:
        refuse_existing(target, "pass overwrite=True")
    return target


class IVCoT:
    def __init__(
        self,
        network: Network,
        device: Device = None,
        dtype: torch.dtype | None = None,
        *,
        fp8: bool = False,
        int8: bool = False,
        offload: bool = False,
        acceleration: Acceleration = "none",
    ) -> None:
        """`load` describes the parameters."""
        self.device = usable_device(device)
        precision = Precision.on(self.device, dtype, fp8, int8)
        self.dtype, self._quantised = precision.dtype, bool(precision.quantised)
        self._read_again: Callable[[], Network] | None = None
        self._turn = RLock()  # threads take turns, since attention's hooks and offloading change the network
        self._seeds: dict[int, int] = {}
        network.accelerate(acceleration)
        self.network, self.description = network, network.description
        # The encoder comes first, as it takes the weights' fingerprint, which quantising would change.
        self._encoder = Encoder(network, before_pass=lambda: placement.bring(network.cascade))
        self._placement = placement = Placement(self.device, offload)
        # The denoiser comes first: an add-on's merged matrices are in memory, and quantising shrinks them.
        convert_with_buffers(network.denoiser, precision, placement.idle_device)
        convert_with_buffers(network.cascade, precision, placement.idle_device)
        convert_with_buffers(network.vae, precision.unquantised(), placement.idle_device)

    @classmethod
    def load(
        cls,
        model: Location,
        *,
        device: Device = None,
        dtype: torch.dtype | None = None,
        fp8: bool = False,
        int8: bool = False,
        offload: bool = False,
        acceleration: Acceleration = "none",
        models_dir: Location | Sequence[Location] | None = None,
    ) -> "IVCoT":
        """Load a known name, a checkpoint file or a hub id. An add-on finds its base.

        Args:
            device: by default a GPU, if there is one.
            dtype: by default bfloat16 on devices that have it, and float32 elsewhere. float32 is exact.
            fp8: keep most weights as 8-bit floats.
            int8: keep most weights as 8-bit integers, and multiply in them where the device can.
            offload: keep only the part at work on the device.
            acceleration: "cuda-graphs" or "compile"; see docs/performance.md.
            models_dir: a folder or a list of folders that hold models. Downloads go to the first.
        """
        read = partial(load_network, model, Store.at(models_dir))
        network = read(Precision.on(usable_device(device), dtype, fp8, int8).dtype)
        loaded = cls(network, device, dtype, fp8=fp8, int8=int8, offload=offload, acceleration=acceleration)
        loaded._read_again = None if dtype else read
        return loaded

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
        fp8: bool = False,
        int8: bool = False,
        offload: bool = False,
        acceleration: Acceleration = "none",
        models_dir: Location | Sequence[Location] | None = None,
    ) -> "IVCoT":
        """Load an OpenUni .pth file with its three parts, each a folder or a hub id."""
        store, path = Store.at(models_dir), Path(checkpoint)
        parts = store.open(mllm), store.open(sana), store.open(vae)
        read = partial(read_openuni, Source(path.parent).file(path.name), *parts)
        loaded = cls(read(), device, dtype, fp8=fp8, int8=int8, offload=offload, acceleration=acceleration)
        loaded._read_again = None if dtype else read
        return loaded

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """Write one checkpoint file, in the `dtype` that the model was loaded with, or else as precise as its files."""
        if self._quantised:
            raise IVCoTError("Saving a quantised model would keep its rounding. Load it without fp8 and int8.")
        target, weights = _target(path, overwrite), self.network.state_dict()
        if self._read_again and any(weight.dtype == torch.bfloat16 for weight in weights.values()):
            weights = unrounded(weights, self._read_again)
        write_checkpoint(target, self.description, self.network.tokenizer.serialized, weights)

    def encode(self, prompt: Prompts) -> Queries:
        """The queries of a prompt or a list of them. `None` is the unconditional text."""
        with self._turn:
            return self._encoder.encode(prompt)

    def save_queries(self, path: Location, queries: Queries, *, overwrite: bool = False) -> None:
        write_queries(_target(path, overwrite), queries)

    def load_queries(self, path: Location) -> Queries:
        with self._turn:
            return read_queries(Path(path).expanduser(), like=self._encoder.negative(None))

    def _run(
        self,
        prompt: Prompts | Queries,
        *,
        negative: str | None = None,
        width: int | None = None,
        height: int | None = None,
        batch: int = 1,
        seed: int | Sequence[int] = 0,
        preset: str = "standard",
        steps: int | None = None,
        cfg: float = DEFAULT_CFG,
        solver: Solver = "dpm++",
        sketch: bool = False,
        structure_from: Prompts | Queries = None,
        structure_weight: float | None = None,
        structure_guidance: float | None = None,
        image: Image.Image | None = None,
        mask: Image.Image | None = None,
        drawing: Image.Image | None = None,
        denoise: float | None = None,
        layout_from: Prompts | Queries = None,
        switch: float | None = None,
        progress: bool = False,
    ) -> Run:
        """Check the options, and encode the prompts and any start image.

        Args:
            prompt: a prompt, a list of prompts, or queries from `encode` and `ivcot_core.edits`.
            negative: the negative prompt. None is the unconditional text that the model was trained with.
            width, height: in pixels; by default the model's own, or in the proportions of `image` or `drawing`.
            batch: pictures for each prompt.
            seed: one for all prompts, or one for each. A prompt gets the noise that it would get alone.
            preset: "fast" takes fewer steps, spaces them more evenly, and guides only the first of them.
            steps: by default the preset's.
            cfg: the scale of classifier-free guidance.
            solver: "dpm++" or "euler".
            sketch: condition on Qs alone, which draws the plan.
            structure_from: take Qs from this prompt, and only Qm from `prompt`.
            structure_weight, structure_guidance: by default 1 and 0, or the checkpoint's for a swap.
            image: start from this picture (image-to-image).
            mask: redraw `image` only where this picture is white (inpainting).
            drawing: put the objects where this line drawing has them.
            denoise: lower stays closer to `image` or `drawing`. The default keeps the layout, and is 1 with a mask.
            layout_from: follow this prompt at first. It needs no structural queries.
            switch: the share of the schedule that `layout_from` has. The default suits the size.
            progress: show a progress bar.
        """
        if not isinstance(negative, str | None):
            raise IVCoTError(f"negative must be one prompt, not {negative!r}.")
        if sketch and (structure_weight is not None or structure_guidance is not None):
            raise IVCoTError("Steering weighs Qs against Qm, and a sketch has no Qm. Leave out one or the other.")
        if switch is not None and layout_from is None:
            raise IVCoTError("switch says how long to follow layout_from, and no such prompt was given.")
        start = starting_point(self.description, batch, width, height, image, mask, drawing, denoise)
        options = Options(preset=preset, steps=steps, cfg=cfg, solver=solver, denoise=start.denoise)

        queries = self._as_queries(prompt)
        if structure_from is not None:
            queries = swap(queries, self._as_queries(structure_from))
        conditions, away = sketch_conditions if sketch else picture_conditions, self._encoder.negative(negative)
        positive, unconditional = conditions(steer(queries, structure_weight, structure_guidance), away)
        return Run(
            positive=positive,
            negative=unconditional,
            options=options,
            shift=self.description.flow_shift,
            shape=start.shape,
            seeds=seed if isinstance(seed, Sequence) else [seed] * len(queries.qm),
            layout=None if layout_from is None else conditions(self._as_queries(layout_from), away)[0],
            switch=1 - layout_denoise(start.shape) if switch is None else switch,
            start=None if start.pixels is None else self._latents_of(start.pixels),
            mask=None if start.mask is None else start.mask.to(self.device),
            progress=progress,
        )

    @_takes_the_parameters_of(_run)
    def generate(self, run: Run) -> list[Image.Image]:
        """Draw pictures, prompt by prompt."""
        return to_images(self.decode(self._sample(run)))

    @_takes_the_parameters_of(_run)
    def sample(self, run: Run) -> Tensor:
        """The latents of `generate`'s pictures, [pictures, channels, rows, columns]."""
        return self._sample(run)

    @_takes_the_parameters_of(_run)
    def attention(self, run: Run) -> list[AttentionView]:
        """`generate`'s pictures, each with the share of cross-attention that it gave to Qs."""
        self._encoder.negative(None).editable_plan("Mapping attention")
        if not run.positive.structural or run.layout:
            raise IVCoTError("Attention maps need the same Qs and Qm throughout, so neither sketch nor layout_from.")
        views = []
        for group, _ in denoise_groups(self.network, self._placement, run):
            maps = attention_maps(self.network.denoiser, group.positive, group.trajectory.snapshots)
            views += attention_views(maps, lambda latents: to_images(self.decode(latents)))
        return views

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        """The pixels of `sample`'s latents, [batch, 3, height, width] in float32, about -1..1 and not clamped."""
        parts = latents.split(pictures_at_once(self.description, latents.shape, self.device))
        with self._turn:
            self._placement.bring(self.network.vae)
            return torch.cat([self.network.vae.to_pixels(part).float() for part in parts])

    def _warn_of_equal_seeds(self, seeds: Sequence[int]) -> None:
        for seed in seeds:
            if (earlier := self._seeds.setdefault(int(seed) % DISTINCT_SEEDS, seed)) != seed:
                message = f"Seeds {earlier} and {seed} give the same noise, as only their low 32 bits count."
                warnings.warn(message, stacklevel=3)

    def _sample(self, run: Run) -> Tensor:
        return torch.cat([latents for _, latents in denoise_groups(self.network, self._placement, run)])

    @torch.no_grad()
    def _latents_of(self, pixels: Tensor) -> Tensor:
        self._placement.bring(self.network.vae)
        return self.network.vae.to_latents(pixels)

    def _as_queries(self, prompt: Prompts | Queries) -> Queries:
        queries = prompt if isinstance(prompt, Queries) else self.encode(prompt)
        self._encoder.origin.require_same(queries.origin)
        return queries.to(self.device, self.dtype)
