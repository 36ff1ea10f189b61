"""The `ivcot` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from . import limits
from .catalog import DEMO, KNOWN_NAMES
from .errors import IVCoTError, exit_with_message
from .files import atomic_write, read_text, refuse_existing

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ivcot", description="Text-to-image that plans structure before appearance.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    command = commands.add_parser("generate", help="draw pictures", description="Draw pictures from prompts.")
    command.set_defaults(run=_generate)
    prompts = command.add_mutually_exclusive_group(required=True)
    prompts.add_argument("prompt", nargs="?", help="what to draw")
    prompts.add_argument("--prompts", type=Path, metavar="FILE", help="a UTF-8 text file with one prompt on each line")
    add = command.add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="a .png, .jpg or .webp; several pictures are numbered")
    add("--overwrite", action="store_true", help="replace files that exist")
    add(
        "--model",
        default=DEMO,
        help=f"{', '.join(KNOWN_NAMES)}, a checkpoint file or a hub id (default: demo, a miniature that draws shapes)",
    )
    add("--models-dir", metavar="DIR", help="where parts are kept (default: $IVCOT_MODELS, or ~/.cache/ivcot)")
    add("--negative", metavar="PROMPT", help="what to steer away from")
    add("--structure-from", metavar="PROMPT", help="take the plan (Qs) from this prompt")
    add("--sketch", action="store_true", help="draw the plan alone")
    add("--width", type=int, help="default: the model's own")
    add("--height", type=int, help="default: the model's own")
    add("--batch", type=int, default=1, help="pictures for each prompt (default: %(default)s)")
    add("--steps", type=int, default=limits.DEFAULT_STEPS, help="default: %(default)s")
    add("--cfg", type=float, default=limits.DEFAULT_CFG, help="guidance (default: %(default)s)")
    add("--seed", type=int, default=0, help="default: %(default)s")
    add("--solver", choices=("dpm++", "euler"), default="dpm++", help="default: %(default)s")
    add("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--dtype", choices=("float32", "bfloat16"), help="default: bfloat16 on GPUs that have it, otherwise float32")
    return parser


def _read_prompts(path: Path) -> dict[str, str]:
    """The prompts, each under a label that tells the user where it stands."""
    lines = enumerate(read_text(path).split("\n"), start=1)
    prompts = {f"{path}, line {number}: ": line.strip() for number, line in lines if line.strip()}
    if not prompts:
        raise IVCoTError(f"{path} holds no prompts. Write one on each line.")
    return prompts


def _output_paths(out: Path, count: int, overwrite: bool) -> list[Path]:
    if out.suffix.lower() not in _FORMATS:
        raise IVCoTError(f"--out must name a file that ends in {', '.join(_FORMATS)}, not {out}.")
    paths = [out] if count == 1 else [out.with_stem(f"{out.stem}_{number:04}") for number in range(1, count + 1)]
    if not overwrite:
        for path in paths:
            refuse_existing(path, "add --overwrite")
    out.parent.mkdir(parents=True, exist_ok=True)
    return paths


def _generate(arguments: argparse.Namespace) -> None:
    labelled = _read_prompts(arguments.prompts) if arguments.prompts else {"": arguments.prompt}
    limits.check_range("batch", arguments.batch, 1, limits.MAX_BATCH)
    paths = iter(_output_paths(arguments.out, len(labelled) * arguments.batch, arguments.overwrite))

    import torch
    from tqdm import tqdm

    from .model import IVCoT

    dtype = arguments.dtype and getattr(torch, arguments.dtype)
    model = IVCoT.load(arguments.model, device=arguments.device, dtype=dtype, models_dir=arguments.models_dir)
    for label, prompt in labelled.items():  # a bad line is reported before anything is drawn
        try:
            model.network.tokenizer(prompt)
        except IVCoTError as error:
            raise IVCoTError(f"{label}{error}") from error
    names = "negative", "structure_from", "sketch", "width", "height", "batch", "steps", "cfg", "seed", "solver"
    options = {name: getattr(arguments, name) for name in names}
    for prompt in tqdm(labelled.values(), unit="prompt", disable=len(labelled) == 1):
        for picture, path in zip(model.generate(prompt, progress=True, **options), paths, strict=False):
            with atomic_write(path) as partial:
                picture.save(partial, _FORMATS[path.suffix.lower()], quality=95)
            tqdm.write(str(path))


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    with exit_with_message():
        arguments.run(arguments)
