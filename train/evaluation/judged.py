"""Scoring the pictures of any prompts with a `Judge`. The scores compare one's own runs, and are no benchmark's."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from accelerate import Accelerator
from accelerate.utils import gather_object
from tqdm import tqdm

import ivcot_core
from ivcot_core.analysis.canvas import save_sheet
from ivcot_core.errors import IVCoTError
from ivcot_core.images import read_picture

from ..data.tables import read_prompt_list
from ..records import read_record, write_record
from .picture_sets import Prompt, PromptLists, labelled_manifests
from .statistics import Rate, table, with_interval

JUDGED = "judged"
SCORES_FILE, SHEET_FILE = "unofficial_scores.json", "lowest-and-highest.png"
_FORMAT = 1
_SHOWN = 8  # at each end

Scores = dict[str, list[list[float]]]  # for each list, prompt and picture


def as_list(name: str, prompts: dict[str, str], pictures: int) -> list[Prompt]:
    return [
        Prompt(place, text, [Path(name, f"{index:05}-{number}.png") for number in range(pictures)], text)
        for index, (place, text) in enumerate(prompts.items())
    ]


def read_lists(files: Sequence[Path], pictures: int) -> PromptLists:
    lists = {file.stem: as_list(file.stem, read_prompt_list(file), pictures) for file in files}
    if len({name.casefold() for name in lists}) < len(files):
        raise IVCoTError("A list of prompts goes by its file's name, and two have the same. Rename one.")
    return lists


def read_scores(folder: Path) -> tuple[str, Scores]:
    """The judge, and its scores."""
    if not (folder / SCORES_FILE).exists():
        raise IVCoTError(f"{folder} has not been judged. Run the judge command again.")
    fields = read_record(folder / SCORES_FILE, _FORMAT)
    return fields["judge"], fields["scores"]


def judge_folder(
    folder: Path, lists: PromptLists, name: str, models_dir: list[Path] | None, accelerator: Accelerator
) -> None:
    """Every process calls this. Lists that the same judge has scored are not scored again."""
    earlier, scores = read_scores(folder) if (folder / SCORES_FILE).exists() else (name, {})
    scores = scores if earlier == name else {}
    accelerator.wait_for_everyone()  # all have read the file before it changes
    if not (unscored := {title: prompts for title, prompts in lists.items() if title not in scores}):
        return
    accelerator.free_memory()
    judge = ivcot_core.Judge.load(name, device=accelerator.device, models_dir=models_dir)
    for title, prompts in unscored.items():
        share = list(enumerate(prompts))[accelerator.process_index :: accelerator.num_processes]
        found = [
            (index, judge.match([read_picture(folder / path) for path in prompt.pictures], prompt.text))
            for index, prompt in tqdm(share, title, unit="prompt", disable=not accelerator.is_main_process)
        ]
        scores[title] = [of_prompt for _, of_prompt in sorted(gather_object(found))]
        if accelerator.is_main_process:
            write_record(folder / SCORES_FILE, _FORMAT, {"official": False, "judge": name, "scores": scores}, None)
    if accelerator.is_main_process:
        _write_sheet(folder, lists, scores)


def _write_sheet(folder: Path, lists: PromptLists, scores: Scores) -> None:
    """For seeing whether the judge can be believed."""
    ranked = sorted(
        (score, prompt.text, path)
        for title, prompts in lists.items()
        for prompt, of_prompt in zip(prompts, scores[title], strict=True)
        for path, score in zip(prompt.pictures, of_prompt, strict=True)
    )
    shown = ranked[:_SHOWN] + ranked[_SHOWN:][-_SHOWN:]
    save_sheet(folder / SHEET_FILE, [(f"{s:.2f}: {text}", [read_picture(folder / path)]) for s, text, path in shown])


def judged_table(folders: Sequence[Path]) -> str:
    """The intervals are over prompts, since a prompt's pictures tend to pass or fail together."""
    rows = []
    for folder, (label, _) in labelled_manifests(folders, JUDGED).items():
        judge, scores = read_scores(folder)
        for title, prompts in scores.items():
            means = [fmean(of_prompt) for of_prompt in prompts]
            passed = fmean(score > 0.5 for of_prompt in prompts for score in of_prompt)
            low, high = Rate(round(passed * len(prompts)), len(prompts)).interval
            cells = with_interval(means, ".3f", 0, 1), f"{passed:.3f} ({low:.2f} to {high:.2f})"
            rows.append((label, judge, f"{title} ({len(prompts):,})", *cells))
    return table(("UNOFFICIAL, not comparable with published scores", "Judge", "Prompts", "Score", "Passed"), rows)
