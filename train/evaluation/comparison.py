"""The paper's figure 3: a column for each prompt, and a row for each model."""

import gc
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from PIL import Image, ImageDraw

from ivcot_core import IVCoT, IVCoTError
from ivcot_core.analysis.canvas import legible
from ivcot_core.files import atomic_write, refuse_existing

from ..data.tables import read_prompt_list
from .made_up import made_up_prompts
from .picture_sets import picture_seed
from .sampling import Sampling

_COLUMNS, _MOST_PROMPTS = 6, 60
_LEAST_SIDE, _LARGEST_SIDE, _GAP, _LINE_HEIGHT, _MOST_LINES = 256, 512, 8, 18, 6


def _label(text: str, width: int) -> Image.Image:
    """The text, broken into lines at spaces where it has any."""
    rest, font = legible(" ".join(text.split())[: width * _MOST_LINES])
    lines: list[str] = []
    while rest and len(lines) < _MOST_LINES:
        fitting = sum(end <= width - 2 * _GAP for end in accumulate(map(font.getlength, rest)))
        if fitting < len(rest) and " " in rest[: fitting + 1]:
            fitting = rest.rindex(" ", 0, fitting + 1)
        lines.append(rest[:fitting])
        rest = rest[fitting:].lstrip()
    label = Image.new("RGB", (width, _LINE_HEIGHT * len(lines)), "white")
    for number, line in enumerate(lines, start=1):
        shown = line + "..." * bool(rest and number == len(lines))
        ImageDraw.Draw(label).text((0, _LINE_HEIGHT * (number - 1)), shown, "black", font)
    return label


def side_by_side(prompts: Sequence[str], rows: Sequence[tuple[str, Sequence[Image.Image]]]) -> Image.Image:
    """Each row is a model's name and its picture of each prompt. Many prompts continue in further bands."""
    side = min(max(_LEAST_SIDE, *(pictures[0].width for _, pictures in rows)), _LARGEST_SIDE)
    width = min(len(prompts), _COLUMNS) * (side + _GAP) + _GAP
    strips = []
    for band in (slice(start, start + _COLUMNS) for start in range(0, len(prompts), _COLUMNS)):
        strips.append([_label(prompt, side) for prompt in prompts[band]])
        for name, pictures in rows:
            strips += [[_label(name, width - 2 * _GAP)], [picture.resize((side, side)) for picture in pictures[band]]]
    tops = list(accumulate((max(cell.height for cell in strip) + _GAP for strip in strips), initial=_GAP))
    figure = Image.new("RGB", (width, tops[-1]), "white")
    for top, strip in zip(tops, strips, strict=False):
        for column, cell in enumerate(strip):
            figure.paste(cell, (_GAP + column * (side + _GAP), top))
    return figure


def write_comparison(
    out: Path, models: Sequence[str], models_dir: list[Path] | None, file: Path | None, sampling: Sampling
) -> None:
    """One model is in memory at a time. A prompt has the same seed in every row."""
    refuse_existing(out, "delete it")
    if out.suffix.lower() != ".png":
        raise IVCoTError(f"The figure is a PNG, so {out} must end in .png.")
    prompts, rows = read_prompt_list(file) if file else {}, []
    if len(prompts) > _MOST_PROMPTS:
        raise IVCoTError(f"{file} holds {len(prompts):,} prompts, and a figure takes {_MOST_PROMPTS}. Choose some.")
    for name in models:
        model = IVCoT.load(name, models_dir=models_dir)
        prompts = prompts or made_up_prompts(model.description, _COLUMNS, sampling.seed)
        for place, prompt in prompts.items():
            model.network.tokenizer.check(prompt, place)
        seeds = [picture_seed(sampling.seed, "comparison", index, 0) for index in range(len(prompts))]
        rows.append((name, model.generate(list(prompts.values()), seed=seeds, **sampling.options(model.description))))
        del model
        gc.collect()
    with atomic_write(out) as partial:
        side_by_side(list(prompts.values()), rows).save(partial, "PNG")
        refuse_existing(out, "delete it")  # it may have appeared meanwhile
