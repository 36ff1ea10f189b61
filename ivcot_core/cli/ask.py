"""`ivcot ask` and `ivcot pick`. The model is imported only once the arguments have been checked."""

import argparse
import json
import sys
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import IVCoTError
from ..files import PICTURE_FORMATS, atomic_write, refuse_existing
from ..loading.catalog import DEMO, JUDGES, REASONERS
from ..reasoning.ranking import DEFAULT_THRESHOLD, check_ranking
from ..reasoning.settings import INTERACTIVE, PRESETS, SCHEDULES, SCORES, Settings
from .flags import add_models_dir, add_runtime_flags
from .startup import lasting_imports

if TYPE_CHECKING:
    from PIL import Image

    from ..reasoning.judge import Judge
    from ..reasoning.reasoner import Reasoner


def add_reasoner_flags(command: argparse.ArgumentParser, judges: bool = False) -> None:
    add = command.add_argument
    names = ", ".join(f"{name} (a {release.gigabytes} GB download)" for name, release in REASONERS.items())
    names += "".join(f", {name} (a judge, {gigabytes} GB)" for name, gigabytes in JUDGES.items() if judges)
    add("--model", default=DEMO, help=f"{names}, a folder or a hub id (default: demo, a miniature that knows shapes)")
    add("--image-tokenizer", metavar="DIR", help="MMaDA's MAGVITv2 (default: magvitv2 beside the model, or the hub's)")
    add_models_dir(command)
    add_runtime_flags(command)


def _runtime_options(arguments: argparse.Namespace) -> dict[str, Any]:
    from ..runtime.devices import DTYPES

    options = {name: getattr(arguments, name) for name in ("device", "fp8", "int8", "offload", "models_dir")}
    return options | {"dtype": DTYPES.get(arguments.dtype)}


def reasoner_from(arguments: argparse.Namespace) -> "Reasoner":
    with lasting_imports():
        from ..reasoning.reasoner import Reasoner

    return Reasoner.load(arguments.model, image_tokenizer=arguments.image_tokenizer, **_runtime_options(arguments))


def _ranker_from(arguments: argparse.Namespace) -> "Reasoner | Judge":
    with lasting_imports():
        from ..loading.sources import Store
        from ..reasoning.kinds import is_judge

    if not is_judge(arguments.model, Store.at(arguments.models_dir)):
        return reasoner_from(arguments)
    with lasting_imports():
        from ..reasoning.judge import Judge

    return Judge.load(arguments.model, **_runtime_options(arguments))


def _check_figure(arguments: argparse.Namespace) -> None:
    figure = arguments.figure
    if figure and figure.suffix.lower() not in PICTURE_FORMATS:
        raise IVCoTError(f"--figure must name a file that ends in {', '.join(PICTURE_FORMATS)}, not {figure}.")
    if figure and not arguments.overwrite:
        refuse_existing(figure, "add --overwrite")


def _save_figure(figure: "Image.Image", arguments: argparse.Namespace) -> None:
    _check_figure(arguments)  # a file may have appeared meanwhile
    with atomic_write(arguments.figure) as partial:
        figure.save(partial, PICTURE_FORMATS[arguments.figure.suffix.lower()], quality=95)


def _ask(arguments: argparse.Namespace) -> None:
    arguments.pdm |= arguments.figure is not None
    settings = Settings(**{field.name: getattr(arguments, field.name) for field in fields(Settings)})
    _check_figure(arguments)
    with lasting_imports():
        from tqdm import tqdm

        from ..images import read_picture
        from ..reasoning.figure import unmasking_figure

    picture, reasoner = read_picture(arguments.image), reasoner_from(arguments)
    with tqdm(total=settings.steps, unit="step", leave=False, disable=None) as bar:
        reply = reasoner.reply(picture, arguments.question, settings, lambda *_: bar.update())
    readings = {name: getattr(reply, name) for name in ("text", "reasoning", "answer", "answer_step")}
    print(json.dumps(readings | asdict(reply)) if arguments.json else reply.text)
    for note in reply.notes:
        print(note, file=sys.stderr)
    if arguments.figure:
        _save_figure(unmasking_figure(reply), arguments)


def _pick(arguments: argparse.Namespace) -> None:
    check_ranking(len(paths := arguments.images), arguments.threshold)
    _check_figure(arguments)
    with lasting_imports():
        from ..images import read_picture
        from ..reasoning.sheet import ranking_sheet

    for path in paths:
        read_picture(path)  # a bad file is reported before a model is loaded
    ranking = _ranker_from(arguments).rank(paths, arguments.prompt, threshold=arguments.threshold)
    rows = [{"file": str(paths[index]), **ranking.candidates[index]._asdict()} for index in ranking.order]
    if arguments.json:
        print(json.dumps({"matched": ranking.matched, "pictures": rows}))
    else:
        print("\n".join("{score:.4f}\t{file}".format(**row) for row in rows), flush=True)
        faults = ["{file}: {fault}".format(**row) for row in rows if row["fault"]]
        print(*faults, ranking.summary, sep="\n", file=sys.stderr)
    if arguments.figure:
        _save_figure(ranking_sheet(ranking, paths), arguments)


def _add_output_flags(command: argparse.ArgumentParser, in_json: str, in_figure: str) -> None:
    command.add_argument("--json", action="store_true", help=f"print {in_json}")
    command.add_argument("--figure", type=Path, metavar="FILE", help=f"draw {in_figure}")
    command.add_argument("--overwrite", action="store_true", help="replace --figure if it exists")


def _add_decoding_flags(command: argparse.ArgumentParser) -> None:
    add, switch = command.add_argument_group("decoding").add_argument, argparse.BooleanOptionalAction
    add("--preset", choices=PRESETS, default=INTERACTIVE.preset, help="fast takes fewer steps (default: %(default)s)")
    add("--think", action=switch, default=INTERACTIVE.think, help="add the model's request for reasoning (default: on)")
    add("--system", metavar="TEXT", help="the system message (default: the model's own)")
    add("--length", type=int, default=INTERACTIVE.length, help="tokens in the reply (default: %(default)s)")
    add("--steps", type=int, default=INTERACTIVE.steps, help="default: %(default)s")
    add("--block", type=int, help="decode blocks of this many tokens in turn (default: one block)")
    add("--gamma", type=float, default=INTERACTIVE.gamma, help="of PSP; 0 turns it off (default: %(default)s)")
    add("--guidance", type=float, default=INTERACTIVE.guidance, help="of VRG; 0 turns it off (default: %(default)s)")
    add("--score", choices=SCORES, default=INTERACTIVE.score, help="what is unmasked first (default: %(default)s)")
    add("--schedule", choices=SCHEDULES, help="tokens for each step (default: uniform for MMaDA, shift for LaViDa)")
    add("--prefix-cache", action=switch, help="read the prompt once (default: off for MMaDA, on for LaViDa)")
    add("--pdm", action="store_true", help="measure each token's dependence on the picture, for --json")


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    ask = commands.add_parser("ask", help=(summary := "answer a question about a picture"), description=summary)
    ask.set_defaults(run=_ask)
    ask.add_argument("image", type=Path, help="a picture file")
    ask.add_argument("question")
    _add_output_flags(ask, "the answer, the tokens and their steps too", "the unmasking order and the PDM curve")
    add_reasoner_flags(ask)
    _add_decoding_flags(ask)

    pick = commands.add_parser(
        "pick", help=(summary := "rank pictures by their match to a prompt"), description=summary
    )
    pick.set_defaults(run=_pick)
    pick.add_argument("prompt", help="what the pictures should show")
    pick.add_argument("images", type=Path, nargs="+", metavar="IMAGE", help="picture files")
    pick.add_argument(
        "--threshold", type=float, default=DEFAULT_THRESHOLD, help="the score of a match (default: %(default)s)"
    )
    _add_output_flags(pick, "whether any matches, and each one's score and fault", "the candidates with their scores")
    add_reasoner_flags(pick, judges=True)
