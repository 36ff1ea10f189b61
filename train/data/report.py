"""What preparation tells the user at its end."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from ivcot_core.analysis.canvas import save_sheet
from ivcot_core.files import atomic_write
from ivcot_core.images import to_images
from ivcot_core.model.network import Network

from .cache import PreparedData
from .samples import Skipped
from .settings import LINES, UNNAMED_SIGNAL
from .tables import read_prompt_list

SKIPPED_FILE, SHEET_FILE = "skipped.jsonl", "contact-sheet.png"
_SHEET_SAMPLES = 8
_NAMED_PER_REASON = 5


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def read_benchmark(path: Path) -> set[str]:
    """Its prompts, without case and punctuation."""
    return set(map(_plain, read_prompt_list(path).values())) - {""}


def describe_skipped(skipped: Sequence[Skipped]) -> list[str]:
    lines = []
    for reason, count in Counter(item.reason for item in skipped).most_common():
        lines.append(f"  {reason}: {count:,}")
        named = [item for item in skipped if item.reason == reason][:_NAMED_PER_REASON]
        lines += [f"    {item.name!r}{': ' if item.detail else ''}{item.detail}" for item in named]
    return lines


def write_skipped(folder: Path, skipped: Sequence[Skipped]) -> None:
    with atomic_write(folder / SKIPPED_FILE) as partial:
        partial.write_text("".join(json.dumps(asdict(item)) + "\n" for item in skipped))


def _describe_signal(data: PreparedData) -> list[str]:
    if data.signal == UNNAMED_SIGNAL:
        return ["Your sketches are not lines, and were kept as they are. In a new folder, --signal NAME names them."]
    if data.signal != LINES:
        return [f"Your maps were kept as they are, and recorded as {data.signal}."]
    own = any(entry.own_sketch for entry in data.entries)
    return ["Your sketches were read as lines, and made white on black. --signal NAME keeps them as they are."] * own


def _describe_blank(data: PreparedData, blank: dict[str, bool]) -> list[str]:
    entries, lines = data.entries, []
    remedy = "Try the other --sketches, or give them their own." if data.signal == LINES else "Try --signal-peak."
    if names := sorted(entry.name for entry in entries if blank.get(entry.key)):
        lines.append(
            f"Blank sketches, which teach an empty plan: {len(names):,} of {len(entries):,}, such as "
            f"{', '.join(map(repr, names[:_NAMED_PER_REASON]))}. {remedy}"
        )
    if unchecked := sum(entry.key not in blank and not entry.own_sketch for entry in entries):
        lines.append(f"{unchecked:,} sketches are from release 0.1.0, which did not check whether they are blank.")
    return lines


def summary(
    data: PreparedData,
    encoded: int,
    skipped: Sequence[Skipped],
    blank: dict[str, bool],
    benchmarks: dict[Path, set[str]],
) -> str:
    entries = data.entries
    cuts, captions = [entry.cut for entry in entries], {_plain(entry.caption) for entry in entries if benchmarks}
    return "\n".join(
        [
            f"Kept {len(entries):,} samples ({encoded:,} newly encoded; {sum(e.own_sketch for e in entries):,} with "
            f"their own sketch) in {len({(e.rows, e.columns) for e in entries})} sizes.",
            f"Cropping cut {sum(cuts) / len(cuts):.1%} of a picture on average, and {max(cuts):.1%} at most.",
            *_describe_signal(data),
            *_describe_blank(data, blank),
            f"Skipped {len(skipped):,}" + (f", all listed in {SKIPPED_FILE}:" if skipped else "."),
            *describe_skipped(skipped),
            *(
                f"Overlap with {path}: {len(prompts & captions):,} of {len(prompts):,} prompts are captions."
                for path, prompts in benchmarks.items()
            ),
        ]
    )


@torch.no_grad()
def write_contact_sheet(data: PreparedData, network: Network) -> None:
    """Pictures beside their sketches, decoded from the cache: what training will really see."""
    shown = data.entries[:: -(-len(data.entries) // _SHEET_SAMPLES)]
    cells = []
    for entry in shown:
        pair = data.latents(entry)
        cells.append((entry.caption, [to_images(network.vae.to_pixels(latents[None]))[0] for latents in pair]))
    save_sheet(data.folder / SHEET_FILE, cells)
