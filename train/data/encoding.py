"""Samples to latents: decode, crop, sketch and encode (equation 5)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, UnidentifiedImageError

from ivcot_core.images import decode_picture, on_white, reads_heic, white_on_black
from ivcot_core.model.network import Network
from ivcot_core.runtime.precision import release_files

from .cache import CacheSettings, Latents
from .files import HEIC_SUFFIXES
from .maps import decode_map, fit_map
from .pictures import fit, share_cut, training_size
from .samples import Sample, Skipped
from .settings import LINES
from .sketches import Sketcher, is_blank

_PIXELS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class _Cropped:
    sample: Sample
    picture: np.ndarray  # [channels, height, width] in 0..1
    sketch: np.ndarray | None
    cut: float


@dataclass(frozen=True)
class Encoded:
    sample: Sample
    latents: Latents


class SampleEncoder:
    def __init__(
        self,
        network: Network,
        settings: CacheSettings,
        sketcher: Sketcher,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self._vae = network.vae.to(device, dtype)
        release_files(self._vae)
        self._settings, self._sketcher, self._device, self._dtype = settings, sketcher, device, dtype

    def __call__(self, samples: Sequence[Sample]) -> Iterator[Encoded | Skipped]:
        buckets: dict[tuple[int, ...], list[_Cropped]] = defaultdict(list)
        with ThreadPoolExecutor(min(8, torch.get_num_threads() + 1)) as threads:
            for item in threads.map(self._crop, samples):
                if isinstance(item, Skipped):
                    yield item
                else:
                    buckets[item.picture.shape].append(item)
        for (_, height, width), items in buckets.items():
            at_once = max(1, _PIXELS_AT_ONCE // (width * height))
            for batch in (items[start : start + at_once] for start in range(0, len(items), at_once)):
                for item, latents in zip(batch, self._encode(batch), strict=True):
                    yield Encoded(item.sample, latents)

    def _crop(self, sample: Sample) -> _Cropped | Skipped:
        what, lines = "picture", self._settings.signal == LINES
        if not (lines or sample.sketch):
            return Skipped(sample.name, "no map", "a detector's lines would be another signal than the others'")
        try:
            picture = on_white(decode_picture(sample.picture.read()))
            what = "sketch"
            channels = self._decode_sketch(sample.sketch.read()) if sample.sketch else []
        except Exception as error:  # each of Pillow's decoders fails in ways of its own
            detail = "not a known image format" if isinstance(error, UnidentifiedImageError) else str(error)
            if sample.name.lower().endswith(HEIC_SUFFIXES) and not reads_heic():
                detail = "HEIC needs `pip install pillow-heif`"
            return Skipped(sample.name, f"unreadable {what}", detail)
        if channels and share_cut(picture.size, given := channels[0].size) > 0.02:
            return Skipped(sample.name, "sketch of other proportions", f"{given} for a picture of {picture.size}")
        size = training_size(picture.size, self._settings.size, self._settings.multiple, self._settings.crop)
        sketch = None if not channels else _planes(fit(channels[0], size)) if lines else fit_map(channels, size)
        return _Cropped(sample, _planes(fit(picture, size)), sketch, share_cut(picture.size, size))

    def _decode_sketch(self, content: bytes) -> list[Image.Image]:
        if self._settings.signal == LINES:
            return [white_on_black(decode_picture(content))]
        return decode_map(content, self._settings.sketch.get("peak"))

    @torch.no_grad()
    def _encode(self, batch: list[_Cropped]) -> list[Latents]:
        pictures = torch.stack([torch.from_numpy(item.picture) for item in batch]).to(self._device)
        sketches = torch.empty_like(pictures)
        if missing := [index for index, item in enumerate(batch) if item.sketch is None]:
            sketches[missing] = self._sketcher(pictures[missing])
        for index, item in enumerate(batch):
            if item.sketch is not None:
                sketches[index] = torch.from_numpy(item.sketch).to(self._device)
        latents = [self._vae.to_latents(pixels * 2 - 1) for pixels in (pictures, sketches)]
        pairs = torch.stack(latents, dim=1).cpu()
        blank = is_blank(sketches - sketches.amin(dim=(2, 3), keepdim=True))
        return list(map(Latents, pairs, [item.cut for item in batch], blank.tolist()))


def _planes(picture: Image.Image) -> np.ndarray:
    """[channels, height, width] in 0..1."""
    return np.atleast_3d(np.asarray(picture, np.float32)).transpose(2, 0, 1) / 255
