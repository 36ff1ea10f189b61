"""What `ivcot generate`, `ivcot attention` and `ivcot encode` do."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from PIL import Image
from tqdm import tqdm

from ..edits import morph, perturb, steer, swap
from ..files import PICTURE_FORMATS, atomic_write, refuse_existing
from ..images import read_picture
from ..limits import DEFAULT_FRAMES, DISTINCT_SEEDS, MAX_BATCH, MAX_SEED, check_range
from ..pipeline import IVCoT
from ..queries import Queries
from ..runtime.devices import DTYPES
from .records import Record, read_record, save_with_record, settings_of


def _output_paths(out: Path, count: int) -> list[Path]:
    out.parent.mkdir(parents=True, exist_ok=True)
    return [out] if count == 1 else [out.with_stem(f"{out.stem}_{number:04}") for number in range(1, count + 1)]


def _protect(path: Path, arguments: argparse.Namespace) -> None:
    """It is asked before the work and again before each write, as a file may appear meanwhile."""
    if not arguments.overwrite:
        refuse_existing(path, "add --overwrite")


def _edited(model: IVCoT, source: str | Path, arguments: argparse.Namespace) -> Queries:
    def queries_of(given: str | Path) -> Queries:
        return model.load_queries(given) if isinstance(given, Path) else model.encode(given)

    queries = queries_of(source)
    if (structure := arguments.structure_file or arguments.structure_from) is not None:
        queries = swap(queries, queries_of(structure))
    if arguments.morph_to is not None:
        queries = morph(
            queries, queries_of(arguments.morph_to), DEFAULT_FRAMES if arguments.frames is None else arguments.frames
        )
    if arguments.perturb:
        queries = perturb(
            queries, arguments.perturb, 1.0 if arguments.strength is None else arguments.strength, arguments.seed
        )
    return queries


def _draw(
    model: IVCoT, queries: Queries, arguments: argparse.Namespace, starts: list[Image.Image | None]
) -> list[Image.Image]:
    image, mask, drawing = starts
    results: list[Any] = (model.attention if arguments.command == "attention" else model.generate)(
        queries,
        negative=arguments.negative,
        width=arguments.width,
        height=arguments.height,
        batch=arguments.batch,
        seed=arguments.seed,
        preset=arguments.preset,
        steps=arguments.steps,
        cfg=arguments.cfg,
        solver=arguments.solver,
        sketch=arguments.sketch,
        structure_weight=arguments.structure_weight,
        structure_guidance=arguments.structure_guidance,
        image=image,
        mask=mask,
        drawing=drawing,
        denoise=arguments.denoise,
        layout_from=arguments.layout_from,
        switch=arguments.switch,
        progress=True,
    )
    if arguments.command == "attention":
        return [view.grid if arguments.grid else view.overlay for view in results]
    return results


def _load(arguments: argparse.Namespace, prompts: dict[str, str | Path]) -> IVCoT:
    """The model, once it is known to read every line of a prompts file."""
    model = IVCoT.load(
        arguments.model,
        device=arguments.device,
        dtype=DTYPES.get(arguments.dtype),
        fp8=arguments.fp8,
        int8=arguments.int8,
        offload=arguments.offload,
        acceleration=arguments.acceleration,
        models_dir=arguments.models_dir,
    )
    if arguments.prompts:
        for place, line in prompts.items():
            model.network.tokenizer.check(str(line), place)
    return model


def encode(arguments: argparse.Namespace, prompts: dict[str, str | Path]) -> None:
    for path in (paths := _output_paths(arguments.out, len(prompts))):
        _protect(path, arguments)
    model = _load(arguments, prompts)
    for prompt, path in zip(prompts.values(), paths, strict=True):
        queries = steer(_edited(model, prompt, arguments), arguments.structure_weight, arguments.structure_guidance)
        _protect(path, arguments)
        model.save_queries(path, queries, overwrite=True)
        print(path)


def draw(arguments: argparse.Namespace, prompts: dict[str, str | Path]) -> None:
    """A file that records the very picture that is wanted is kept, so that the same command resumes."""
    check_range("batch", arguments.batch, 1, MAX_BATCH)
    if DISTINCT_SEEDS <= arguments.seed <= MAX_SEED:
        print(f"Only a seed's low 32 bits count, so this is seed {arguments.seed % DISTINCT_SEEDS}.", file=sys.stderr)
    starts = [path and read_picture(path) for path in (arguments.image, arguments.mask, arguments.drawing)]
    model, sources = _load(arguments, prompts), list(prompts.values())
    first = _edited(model, sources[0], arguments)
    each, settings = len(first.qs) * arguments.batch, settings_of(arguments, model)
    missing: dict[int, list[tuple[Path, Record]]] = defaultdict(list)
    for index, path in enumerate(paths := _output_paths(arguments.out, len(sources) * each)):
        number, picture = divmod(index, each)
        record = {"prompt": None if arguments.queries else sources[number], "picture": picture} | settings
        if arguments.overwrite or read_record(path) != record:
            _protect(path, arguments)
            missing[number].append((path, record))
    if kept := len(paths) - sum(map(len, missing.values())):
        print(f"Already drawn: {kept:,} of {len(paths):,}.", file=sys.stderr)
    for number, wanted in tqdm(missing.items(), unit="prompt", disable=len(sources) == 1):
        pictures = _draw(model, _edited(model, sources[number], arguments) if number else first, arguments, starts)
        for path, record in wanted:
            with atomic_write(path) as partial:
                save_with_record(pictures[record["picture"]], partial, PICTURE_FORMATS[path.suffix.lower()], record)
                _protect(path, arguments)
            tqdm.write(str(path))
