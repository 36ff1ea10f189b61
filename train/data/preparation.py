"""From sources of captioned pictures to a folder of cached latents, in one process or several."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object
from tqdm import tqdm

from ivcot_core.errors import IVCoTError
from ivcot_core.limits import check_size
from ivcot_core.loading.load import load_network
from ivcot_core.loading.sources import Store
from ivcot_core.model.config import Config
from ivcot_core.model.tokenizer import PromptTokenizer
from ivcot_core.runtime.devices import default_dtype

from . import cache, report
from .encoding import SampleEncoder
from .files import Listing
from .maps import are_line_drawings
from .public import PUBLIC_SETS
from .samples import Sample, Samples, Share, Skipped
from .settings import LINES, UNNAMED_SIGNAL, PrepareSettings
from .sketches import EdgeFilter, PiDiNet, Sketcher
from .sources import PAPER, PAPER_PAIRS, first_sketches, list_sources, read_samples

_DECODED_AT_ONCE = 32
_SHARD_SAMPLES, _SHARD_SECONDS = 256, 60

_Accepted = tuple[str, str, str, bool]  # name, caption, key, and whether the sketch is its own


class _Worker:
    """One process's part of the work: what became of each of its samples."""

    def __init__(self, accelerator: Accelerator, folder: Path, tokenizer: PromptTokenizer) -> None:
        self._folder, self._tokenizer, self._quiet = folder, tokenizer, not accelerator.is_main_process
        self.accepted: list[_Accepted] = []
        self.skipped: list[Skipped] = []
        self.encoded = 0

    def encode_missing(self, samples: Samples, encoder: SampleEncoder) -> None:
        shard: dict[str, cache.Latents] = {}
        missing, deadline = self._missing(samples), time.monotonic() + _SHARD_SECONDS
        try:
            while window := list(islice(missing, _DECODED_AT_ONCE)):
                for result in encoder(window):
                    if isinstance(result, Skipped):
                        self.skipped.append(result)
                        continue
                    shard[cache.sample_key(result.sample)] = result.latents
                    self.encoded += 1
                    if len(shard) >= _SHARD_SAMPLES or time.monotonic() > deadline:
                        full, shard, deadline = shard, {}, time.monotonic() + _SHARD_SECONDS
                        cache.write_shard(self._folder, full)
        finally:
            if shard:
                cache.write_shard(self._folder, shard)

    def _missing(self, samples: Samples) -> Iterator[Sample]:
        known = {key for key, _ in cache.stored_latents(self._folder)}
        given: set[tuple[str, str]] = set()  # a picture with several captions is encoded once
        for item in tqdm(samples, unit=" samples", disable=self._quiet, mininterval=1):
            if isinstance(item, Skipped):
                self.skipped.append(item)
            elif (key := self._accept(item)) and key not in known and (item.name, key) not in given:
                given.add((item.name, key))
                yield item

    def _accept(self, sample: Sample) -> str | None:
        """The sample's key, if it has a usable caption and can be read."""
        caption = sample.caption.strip()
        try:
            if "\0" in caption:
                raise IVCoTError("It holds NUL characters, so it is UTF-16 or no text at all. Save it as UTF-8.")
            self._tokenizer(caption)
            key = cache.sample_key(sample) if caption else None
        except (IVCoTError, OSError) as error:
            reason = "unreadable picture" if isinstance(error, OSError) else "unusable caption"
            self.skipped.append(Skipped(sample.name, reason, str(error)))
            return None
        if key:
            self.accepted.append((sample.name, caption, key, sample.sketch is not None))
        else:
            self.skipped.append(Skipped(sample.name, "empty caption"))
        return key


def _sketcher(settings: PrepareSettings, store: Store, begun: Config) -> Sketcher:
    if settings.sketches == "edges":
        return EdgeFilter(settings.detect_size)
    # A folder that was begun without enlarging small pictures goes on that way, so that its sketches are alike.
    enlarge = begun.get("detector") != "pidinet" or "least_size" in begun
    detector = PiDiNet(settings.pidinet, settings.detect_size, store, enlarge)
    if {PAPER, *PUBLIC_SETS} & set(settings.sources):
        detector.load()  # rather than fail after hours of downloading
    return detector


def _signal(settings: PrepareSettings, listings: dict[str, Listing], begun: cache.CacheSettings | None) -> str:
    """One for the whole folder, so that no two maps are treated differently."""
    if known := settings.signal or (begun and begun.signal):
        return known
    if settings.signal_peak:
        return UNNAMED_SIGNAL
    if are_line_drawings(first_sketches(listings, settings.caption_column)):
        return LINES
    for item in read_samples(listings, settings.caption_column, None, 0):
        if isinstance(item, Sample) and not item.sketch:
            raise IVCoTError(
                f"Your sketches do not look like line drawings, and some pictures, such as {item.name!r}, have none. "
                f"Add --signal {LINES} to take them as lines and sketch the other pictures, or --signal NAME, such as "
                "depth, to keep them as they are and leave the other pictures out."
            )
    return UNNAMED_SIGNAL


def _under_former_names(listings: dict[str, Listing], settings: PrepareSettings) -> dict[str, Listing]:
    """A renamed source is known by holding most of its pictures. It keeps its old name, so that runs still resume."""
    stored, renamed = cache.stored_sources(settings.out), {}
    missing = {name: keys for name, keys in stored.items() if name not in listings}
    for name, listing in listings.items():
        former = name
        if missing and name not in stored:
            keys = set()
            for item in read_samples({name: listing}, settings.caption_column, None, 0):
                with suppress(OSError):
                    keys |= {cache.sample_key(item)} if isinstance(item, Sample) else set()
            unindexed = {key for key, _ in cache.stored_latents(settings.out)}.difference(*stored.values())
            shares = {
                old: len(keys & (had or unindexed)) / max(1, len(had or unindexed)) for old, had in missing.items()
            }
            if shares[likeliest := max(shares, key=shares.__getitem__)] > 0.5:
                del missing[former := likeliest]
                print(f"{name} holds the pictures of {former}, and goes by that name in {settings.out}.")
        renamed[former] = {former + file.removeprefix(name): path for file, path in listing.items()}
    return renamed


def _entries(
    out: Path, accepted: Sequence[_Accepted], skipped: list[Skipped], sources: Sequence[str], files: int
) -> list[cache.Entry]:
    """The index of all processes' work. What they skipped is written down first, in case nothing is left."""
    stored = dict(cache.stored_latents(out))
    entries = [
        cache.Entry(name, caption, key, own, *stored[key]) for name, caption, key, own in accepted if key in stored
    ]
    if lost := {name for name, _, key, _ in accepted if key not in stored} - {item.name for item in skipped}:
        raise IVCoTError(
            f"The latents of {len(lost):,} samples, such as {min(lost)!r}, are not in {out}: a picture changed "
            "meanwhile, or the machines do not share that folder. Run the same command again."
        )
    skipped.sort(key=lambda item: item.name)
    report.write_skipped(out, skipped)
    if not entries:
        causes = report.describe_skipped(skipped) or [f"  None of their {files:,} files is a picture or holds any."]
        raise IVCoTError("\n".join([f"Nothing in {', '.join(sources)} can be trained on.", *causes]))
    return entries


def prepare(settings: PrepareSettings, accelerator: Accelerator) -> None:
    """Every process of the group calls this. When it returns, the data is ready for all of them."""
    out, store = settings.out, Store.at(settings.models_dir)
    limit = PAPER_PAIRS if settings.limit is None and PAPER in settings.sources else settings.limit
    benchmarks = {path: report.read_benchmark(path) for path in settings.benchmark}
    begun = cache.stored_settings(out)
    sketcher = _sketcher(settings, store, begun.sketch if begun else {})
    network = load_network(settings.model, store)
    description = network.description
    size = description.size if settings.size is None else settings.size
    check_size(size, size, description.size_multiple)
    listings = _under_former_names(list_sources(settings.sources, store, ignored=out), settings)
    sketch = sketcher.settings
    (signal,) = broadcast_object_list([_signal(settings, listings, begun) if accelerator.is_main_process else None])
    if signal != LINES or settings.signal_peak:
        sketch = {"detector": None, "signal": signal} | ({"peak": settings.signal_peak} if settings.signal_peak else {})
    by_index = begun.echo_by_index if begun else True
    cache_settings = cache.CacheSettings(
        description.vae.fingerprint, size, description.size_multiple, settings.crop, sketch, by_index
    )
    if accelerator.is_main_process:
        cache.claim(out, cache_settings, list(listings))
    accelerator.wait_for_everyone()

    share = Share(accelerator.process_index, accelerator.num_processes, gather_object)
    worker = _Worker(accelerator, out, PromptTokenizer(network.tokenizer.serialized))
    worker.encode_missing(
        read_samples(listings, settings.caption_column, limit, settings.seed, share, by_index),
        SampleEncoder(network, cache_settings, sketcher, accelerator.device, default_dtype(accelerator.device)),
    )
    accepted, skipped, encoded = (gather_object(part) for part in (worker.accepted, worker.skipped, [worker.encoded]))
    if accelerator.is_main_process:
        entries = _entries(out, accepted, skipped, settings.sources, sum(map(len, listings.values())))
        cache.write_index(out, entries)
        report.write_contact_sheet(data := cache.PreparedData(out), network)
        print(report.summary(data, sum(encoded), skipped, cache.blank_sketches(out), benchmarks))
        print(f"Look at {out / report.SHEET_FILE} before training.")
    accelerator.wait_for_everyone()
