"""From the sources on the command line to one stream of samples."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, groupby, islice
from pathlib import Path
from random import Random

from ivcot_core.errors import IVCoTError
from ivcot_core.loading.sources import Store

from .files import Listing, is_container, list_folder
from .own import may_hold_sketches, own_samples
from .public import ECHO_PARTS, PUBLIC_SETS, SHAREGPT_INDEX, Echo, download_set, is_indexed, sharegpt_samples
from .samples import EVERYTHING, Blob, Sample, Samples, Share

PAPER = "paper"
PAPER_PAIRS = 128_393
_SKETCHES_LOOKED_AT = 32
_PUBLIC_NAMES = {alias.lower(): name for name, public in PUBLIC_SETS.items() for alias in (name, public.hub_id)}


def list_sources(sources: Sequence[str], store: Store, ignored: Path) -> dict[str, Listing]:
    """Each source's files, under a label that holds no path, so that the data may move."""
    listings: dict[str, Listing] = {}
    for source in [name for given in sources for name in (PUBLIC_SETS if given == PAPER else [given])]:
        path = Path(os.path.abspath(source))
        label = path.name if path.exists() else _PUBLIC_NAMES.get(source.lower())
        if label is None:
            raise IVCoTError(f"{source} does not exist, and is not one of {', '.join([PAPER, *PUBLIC_SETS])}.")
        while label in listings:  # such as a/images and b/images
            label += "+"
        if path.is_dir():
            listing = list_folder(path, label, ignored)
        elif not path.exists():
            listing = download_set(label.rstrip("+"), store)
        elif is_container(source):
            listing = {label: path}
        else:
            raise IVCoTError(f"{source} is not a tar, zip or Parquet file. Give the folder that holds the pictures.")
        if any(set(listing.values()) & set(other.values()) for other in listings.values()):
            raise IVCoTError(f"{source} overlaps an earlier source, so its pictures would count twice.")
        listings[label] = listing
    return listings


def _indexes(listing: Listing) -> list[Path]:
    return [path for path in listing.values() if path.name in (SHAREGPT_INDEX, *ECHO_PARTS)]


def _unindexed(listing: Listing) -> Listing:
    indexes = _indexes(listing)
    return {name: path for name, path in listing.items() if not (path in indexes or (indexes and is_indexed(path)))}


def _samples(listing: Listing, caption_column: str | None, with_echo: bool) -> Samples:
    for index in _indexes(listing):
        if index.name == SHAREGPT_INDEX:
            yield from sharegpt_samples(index, listing)
        elif with_echo:
            yield from Echo([index], listing, EVERYTHING).samples()
    yield from own_samples(_unindexed(listing), caption_column)


def first_sketches(listings: dict[str, Listing], caption_column: str | None) -> Iterator[Blob]:
    """The first few of each source's own sketches, wherever they lie in it. The public sets have none."""
    for listing in (listing for name, listing in listings.items() if name not in PUBLIC_SETS):
        files = {name: path for name, path in _unindexed(listing).items() if may_hold_sketches(path)}
        sketches = (item.sketch for item in own_samples(files, caption_column) if isinstance(item, Sample))
        # A picture with several captions gives its sketch several times running.
        yield from islice((sketch for sketch, _ in groupby(filter(None, sketches))), _SKETCHES_LOOKED_AT)


def _draw(samples: Callable[[], Samples], limit: int, seed: int) -> tuple[Samples, int]:
    """Up to `limit` of the samples, and how many that is. It takes a pass to count them."""
    names = [item.name for item in samples() if isinstance(item, Sample)]
    # A picture with several captions has one name, so samples are drawn by their number.
    by_name, numbers = sorted(range(len(names)), key=names.__getitem__), count()
    drawn = set(Random(seed).sample(by_name, min(limit, len(names))))
    return (item for item in samples() if not isinstance(item, Sample) or next(numbers) in drawn), len(drawn)


def read_samples(
    listings: dict[str, Listing],
    caption_column: str | None,
    limit: int | None,
    seed: int,
    share: Share = EVERYTHING,
    echo_by_index: bool = True,
) -> Samples:
    """With a `limit`, sources are taken whole, in order, and the one that passes it gives a seeded draw of the rest.

    The draw comes before any picture is decoded, so a bad one is reported and not replaced. Echo comes last in its
    source, unless `echo_by_index` is off and it is drawn from like any other data.
    """
    for listing in listings.values():
        samples = partial(_samples, listing, caption_column, with_echo=not echo_by_index)
        if limit is None:
            yield from share.of(samples())
        elif limit:
            drawn, taken = _draw(samples, limit, seed)
            limit -= taken
            yield from share.of(drawn)
        if echo_by_index and limit != 0:
            echo = Echo([path for path in listing.values() if path.name in ECHO_PARTS], listing, share)
            yield from echo.samples(limit, seed)
            limit = limit and limit - echo.taken
