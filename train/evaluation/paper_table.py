"""The paper's table 1, as Markdown, with models' results under the paper's own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from . import statistics
from .compbench.prompts import COMPBENCH
from .geneval.prompts import GENEVAL, TASKS
from .geneval.unofficial import UNOFFICIAL_FILE, read_unofficial
from .picture_sets import Manifest, labelled_manifests, read_manifest
from .results import COMPBENCH_RESULTS, GENEVAL_RESULTS, compbench_scores, geneval_scores, require_whole_geneval

Rows = Mapping[str, Sequence[float]]
_GENEVAL_COLUMNS = ("GenEval", "Single obj.", "Two obj.", "Counting", "Colors", "Position", "Color attri.", "Overall")
_COMPBENCH_COLUMNS = ("T2I-CompBench", "Color", "Shape", "Texture", "Spatial", "Non-spatial", "Complex", "Overall")
_PAPER_GENEVAL = {
    "OpenUni-L-1024 (paper's figures)": (0.99, 0.92, 0.76, 0.91, 0.82, 0.77, 0.86),
    "IV-CoT (paper's figures)": (1.00, 0.96, 0.78, 0.92, 0.86, 0.79, 0.88),
}
_PAPER_COMPBENCH = {
    "OpenUni-L-1024 (paper's figures)": (0.8216, 0.6117, 0.7308, 0.4023, 0.3102, 0.3923, 0.5448),
    "IV-CoT (paper's figures)": (0.8542, 0.6296, 0.7550, 0.4734, 0.3199, 0.4136, 0.5743),
}


def _markdown(columns: Sequence[str], rows: Rows, digits: int) -> str:
    lines = [[label, *(f"{s:.{digits}f}" for s in scores)] for label, scores in rows.items()]
    return statistics.table(columns, lines)


def _with_overall(scores: Mapping[str, float], order: Iterable[str]) -> list[float]:
    ordered = [scores[name] for name in order]
    return [*ordered, fmean(ordered)]


def _official_label(label: str, manifest: Manifest) -> str:
    return f"{label} (official scorer, {manifest.settings['pictures']} pictures a prompt)"


def unofficial_table(folder: Path) -> str:
    """A table of its own, under the prompt file's tags, so that it cannot be read as a row of the paper's."""
    manifest, (detector, scores) = read_manifest(folder, GENEVAL), read_unofficial(folder)
    tags = list(dict.fromkeys([*(tag for tag in TASKS if tag in scores), *scores]))
    label = f"{manifest.model} (UNOFFICIAL: {detector}, {len(manifest.lists[GENEVAL])} prompts)"
    columns = ["UNOFFICIAL, not comparable with published scores", *tags, "Mean"]
    return _markdown(columns, {label: _with_overall(scores, tags)}, 2)


def _geneval_tables(folders: Sequence[Path]) -> Iterator[str]:
    rows, unscored = {}, []
    for folder, (label, manifest) in labelled_manifests(folders, GENEVAL).items():
        require_whole_geneval(folder, manifest)
        if (folder / GENEVAL_RESULTS).exists() or not (folder / UNOFFICIAL_FILE).exists():
            rows[_official_label(label, manifest)] = _with_overall(geneval_scores(folder, manifest), TASKS)
        else:
            unscored.append(f"No official results: there is no {folder / GENEVAL_RESULTS}.")
    yield _markdown(_GENEVAL_COLUMNS, {**_PAPER_GENEVAL, **rows}, 2)
    yield from unscored
    yield from (unofficial_table(folder) for folder in folders if (folder / UNOFFICIAL_FILE).exists())


def _compbench_table(folders: Sequence[Path]) -> str:
    rows = {
        _official_label(label, manifest): _with_overall(compbench_scores(folder, manifest), COMPBENCH_RESULTS)
        for folder, (label, manifest) in labelled_manifests(folders, COMPBENCH).items()
    }
    return _markdown(_COMPBENCH_COLUMNS, {**_PAPER_COMPBENCH, **rows}, 4)


def paper_tables(geneval: Sequence[Path], compbench: Sequence[Path]) -> Iterator[str]:
    if geneval:
        yield from _geneval_tables(geneval)
    if compbench:
        yield _compbench_table(compbench)
