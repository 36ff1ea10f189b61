"""An ablation's folder: the record of what its runs have in common, and the scores found beside each model."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from ivcot_core.errors import IVCoTError

from ...records import read_record, require_same, write_record
from ..compbench.prompts import COMPBENCH
from ..geneval.prompts import GENEVAL
from ..geneval.unofficial import UNOFFICIAL_FILE, read_unofficial
from ..judged import JUDGED, SCORES_FILE, read_scores
from ..picture_sets import Manifest, read_manifest
from ..results import COMPBENCH_RESULTS, GENEVAL_RESULTS, compbench_scores, geneval_scores, require_whole_geneval

START = "start"  # the folder of the untouched model's scores
OFFICIAL_GENEVAL, OFFICIAL_COMPBENCH = "GenEval", "T2I-CompBench"
_RECORD_FILE, _SHAPES_FILE = "ablation.json", "shapes.json"
_FORMAT = 1


@dataclass(frozen=True)
class Score:
    column: str
    value: float
    method: object  # the scores of a column must agree in it


def read_study(out: Path) -> dict[str, Any]:
    if not (out / _RECORD_FILE).is_file():
        raise IVCoTError(f"{out} has no {_RECORD_FILE}. Give the --out folder of the ablation command.")
    return read_record(out / _RECORD_FILE, _FORMAT)


def _has_trained(out: Path) -> bool:
    return any(out.glob("*/*.safetensors")) or any(out.glob("*/saves/step-*"))


def is_unrecorded(out: Path) -> bool:
    """Release 0.1.0 kept no record beside its runs."""
    return _has_trained(out) and not (out / _RECORD_FILE).exists()


def claim(out: Path, study: dict[str, Any]) -> None:
    """Start a study in `out`, or check that it is the one that has trained there."""
    if (out / _RECORD_FILE).exists() and _has_trained(out):
        stored = read_study(out)
        require_same(f"The ablation in {out} was begun", stored, dict.fromkeys(stored) | study)
    write_record(out / _RECORD_FILE, _FORMAT, study)


def write_shapes_score(folder: Path, score: float, pictures: int) -> None:
    write_record(folder / _SHAPES_FILE, _FORMAT, {"score": score, "pictures": pictures})


def _method(manifest: Manifest) -> object:
    return manifest.settings | {"model": None}, manifest.lists


def scores_in(folder: Path) -> Iterator[Score]:
    """Of one model. The official ones appear once their scorers have run."""
    if (folder / _SHAPES_FILE).exists():
        fields = read_record(folder / _SHAPES_FILE, _FORMAT)
        yield Score("Shapes, by the pixel rule", fields["score"], fields["pictures"])
    if ((pictures := folder / GENEVAL) / GENEVAL_RESULTS).exists():
        require_whole_geneval(pictures, manifest := read_manifest(pictures, GENEVAL))
        yield Score(OFFICIAL_GENEVAL, fmean(geneval_scores(pictures, manifest).values()), _method(manifest))
    if (pictures / UNOFFICIAL_FILE).exists():
        detector, tasks = read_unofficial(pictures)
        yield Score(f"UNOFFICIAL: {detector}", fmean(tasks.values()), _method(read_manifest(pictures, GENEVAL)))
    pictures = folder / COMPBENCH
    if all((pictures / category / results).exists() for category, results in COMPBENCH_RESULTS.items()):
        manifest = read_manifest(pictures, COMPBENCH)
        yield Score(OFFICIAL_COMPBENCH, fmean(compbench_scores(pictures, manifest).values()), _method(manifest))
    if ((pictures := folder / JUDGED) / SCORES_FILE).exists():
        (judge, lists), manifest = read_scores(pictures), read_manifest(pictures, JUDGED)
        for title, prompts in lists.items():
            method = manifest.settings | {"model": None}, manifest.lists[title]
            yield Score(f"UNOFFICIAL: {judge} on {title}", fmean(map(fmean, prompts)), method)
