"""Running methods over a benchmark, with every reply kept on disk so that a run can resume."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from tqdm import tqdm

from ivcot_core.errors import IVCoTError
from ivcot_core.images import decode_picture
from ivcot_core.model.fingerprint import fingerprint
from ivcot_core.reasoning import Reasoner
from ivcot_core.reasoning.reasoner import NoRoomError

from ...data.tables import json_records
from ...records import exclusive, read_record, require_same, write_record
from ..statistics import Rate, table
from .datasets import Item
from .methods import Attempt, attempt

_RECORD_FILE, _FORMAT = "answers.json", 1
_HEADER = ("Method", "Length/steps", "Accuracy", "Unreadable", "Answer's mean step", "Seconds each")


def begun_in_float32(out: Path) -> bool:
    """Such a folder goes on so, whatever the device's default is now."""
    return (out / _RECORD_FILE).exists() and read_record(out / _RECORD_FILE, _FORMAT).get("dtype") == "torch.float32"


def _claim(out: Path, reasoner: Reasoner, items: Sequence[Item], second_pass: bool) -> None:
    """Start `out`, or check that it was started in the same way."""
    network, digest = reasoner.network, hashlib.sha256()
    for item in items:
        digest.update(json.dumps(item.problem).encode() + (item.picture or b""))
    wanted = {
        # Format 1 hashes the defaults under the name Habits.
        "model": fingerprint(network.state_dict(), repr(network.defaults).replace("ChatDefaults", "Habits", 1))[:16],
        "dtype": str(network.backbone.head.weight.dtype),
        "data": digest.hexdigest()[:16],
        "second_pass": second_pass,
    }
    if (out / _RECORD_FILE).exists():
        require_same(f"{out} was answered", read_record(out / _RECORD_FILE, _FORMAT), wanted)
    elif found := sorted(out.glob("*.jsonl")):
        raise IVCoTError(f"{out} holds {found[0].name}, which this command did not make. Choose another --out.")
    else:
        write_record(out / _RECORD_FILE, _FORMAT, wanted)


def _finished(log: Path) -> list[Attempt]:
    """A last line that a crash cut short is dropped."""
    log.touch()
    os.truncate(log, log.read_bytes().rfind(b"\n") + 1)
    try:
        return [Attempt(**record) for _, record in json_records(log)]
    except TypeError as error:
        raise IVCoTError(f"{log} is damaged. Delete it, and its questions will be asked again.") from error


def _unreadable(item: Item, cause: str) -> Attempt:
    """One bad row must not end a run of days."""
    tqdm.write(note := f"{item.place} counts as unreadable. {cause}")
    return Attempt(letter=None, correct=False, step=None, seconds=0.0, replies=[note])


def _answer(reasoner: Reasoner, item: Item, method: str, length: int, steps: int, second_pass: bool) -> Attempt:
    try:
        picture = decode_picture(item.picture or b"")
    except Exception:  # each of Pillow's decoders fails in ways of its own
        return _unreadable(item, "Its picture is damaged.")
    try:
        return attempt(reasoner, picture, item.problem, method, length, steps, second_pass)
    except NoRoomError as error:
        return _unreadable(item, str(error))


def _summary(attempts: Sequence[Attempt]) -> list[object]:
    """A reply with no readable answer counts as wrong."""
    steps = [each.step + 1 for each in attempts if each.step is not None]
    return [
        Rate.of(each.correct for each in attempts),
        f"{sum(each.letter is None for each in attempts)} of {len(attempts)}",
        f"{fmean(steps):.1f}" if steps else "-",
        f"{fmean(each.seconds for each in attempts):.2f}",
    ]


def run_benchmark(
    reasoner: Reasoner,
    items: Sequence[Item],
    methods: Sequence[str],
    grid: Sequence[tuple[int, int]],
    out: Path,
    limit: int | None,
    second_pass: bool,
) -> str:
    """The table of results on the first `limit` items. Methods, sizes and items may be added in a later run."""
    if reasoner.network.defaults.vocabulary:
        raise IVCoTError("A miniature cannot read a benchmark's questions. Choose another reasoner with --model.")
    rows = []
    with exclusive(out):
        _claim(out, reasoner, items, second_pass)
        for method, length, steps in [(method, *size) for size in grid for method in methods]:
            attempts = _finished(log := out / f"{method}-{length}-{steps}.jsonl")
            with log.open("a", buffering=1) as file:
                for item in tqdm(items[len(attempts) : limit], log.stem, leave=False, disable=None):
                    attempts.append(_answer(reasoner, item, method, length, steps, second_pass))
                    file.write(json.dumps(asdict(attempts[-1])) + "\n")
            rows.append([method, f"{length}/{steps}", *_summary(attempts[:limit])])
    return table(_HEADER, rows)
