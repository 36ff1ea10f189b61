"""One table from any number of ablations' folders, which may each hold some of the variants and seeds."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from ivcot_core.errors import IVCoTError

from ..statistics import margin, table
from . import VARIANTS
from .folder import OFFICIAL_COMPBENCH, OFFICIAL_GENEVAL, START, read_study, scores_in

# In the order of VARIANTS.
_PAPER = {
    OFFICIAL_GENEVAL: ("0.860", "0.869", "0.866", "0.869", "0.861", "0.885"),
    OFFICIAL_COMPBENCH: ("0.5448", "0.5507", "0.5496", "0.5562", "0.5573", "0.5743"),
}
_MODEL_FOLDER = re.compile(rf"{START}|({'|'.join(VARIANTS)})-(\d+)")


def _cell(by_seed: dict[int, float], digits: int) -> str:
    """Several seeds give their mean, half its 95% Student interval, and their own scores."""
    scores = [by_seed[seed] for seed in sorted(by_seed)]
    each = ", ".join(f"{score:.{digits}f}" for score in scores)
    return f"{fmean(scores):.{digits}f} +/- {margin(scores):.{digits}f} ({each})" if len(scores) > 1 else each or "-"


def ablation_table(studies: Sequence[Path]) -> str:
    """A variant's seed counts once, however many folders have it."""
    study = read_study(studies[0])
    methods: dict[str, tuple[object, Path]] = {}
    found: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for out in studies:
        other = read_study(out)
        if differing := sorted(name for name in study | other if study.get(name) != other.get(name)):
            raise IVCoTError(f"{out} and {studies[0]} differ in {', '.join(differing)}, so they make no one table.")
        for folder in sorted(out.iterdir()):
            if name := _MODEL_FOLDER.fullmatch(folder.name):
                for score in scores_in(folder):
                    method, first = methods.setdefault(score.column, (score.method, folder))
                    if score.method != method:
                        raise IVCoTError(
                            f"{folder} and {first} were measured with other prompts or settings ({score.column}). "
                            "Measure all in one way."
                        )
                    found[name[1] or START, score.column].setdefault(int(name[2] or 0), score.value)
    columns = {
        column: [_cell(found[row, column], 4 if column == OFFICIAL_COMPBENCH else 3) for row in (START, *VARIANTS)]
        for column in methods
    }
    columns |= {f"The paper's {column}": ["", *figures] for column, figures in _PAPER.items() if column in methods}
    rows = zip(("(untouched model)", *VARIANTS), *columns.values(), strict=True)
    early, late = study["stage 1 steps"], study["stage 2 steps"]
    return (
        f"{table(('Variant', *columns), rows)}\n\nEach variant had {early + late:,} steps of "
        f"{study['stage 1 batch_size']} samples, of which parallel and full spent {early:,} in stage 1."
    )
