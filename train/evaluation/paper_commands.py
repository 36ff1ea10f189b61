"""The subcommands for the paper's tables and figures. Each imports what it needs when it runs, so --help is quick."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import ivcot_core
from ivcot_core import limits
from ivcot_core.cli.flags import add_models_dir, add_runtime_flags
from ivcot_core.errors import IVCoTError
from ivcot_core.loading.catalog import DEFAULT_JUDGE

from .picture_sets import PromptLists
from .sampling import Sampling, add_sampling_flags

if TYPE_CHECKING:
    from accelerate import Accelerator

CATEGORIES = ("color", "shape", "texture", "spatial", "non_spatial", "complex")
PROMPTS_HELP = "a prompt on each line, or a table or JSON lines with a prompt column"
_MODEL_HELP = "a known name, a checkpoint file, a run's folder or a hub id"


def _draw(benchmark: str, lists: PromptLists, arguments: argparse.Namespace, accelerator: "Accelerator") -> None:
    from .generate import draw, dtype_for

    device = accelerator.device
    dtype = dtype_for(benchmark, arguments.out, device)
    model = ivcot_core.IVCoT.load(arguments.model, device=device, dtype=dtype, models_dir=arguments.models_dir)
    draw(benchmark, lists, model, arguments.model, Sampling.of(arguments), arguments.out, accelerator)


def _geneval(arguments: argparse.Namespace) -> None:
    from ..processes import process_group
    from .geneval.prompts import GENEVAL, read_prompts

    prompts = read_prompts(arguments.prompts, _pictures(arguments))
    with process_group(arguments.out) as accelerator:
        _draw(GENEVAL, {GENEVAL: prompts}, arguments, accelerator)


def _compbench(arguments: argparse.Namespace) -> None:
    from ..processes import process_group
    from .compbench.prompts import COMPBENCH, read_prompts

    lists = {name: read_prompts(arguments.prompts, name, _pictures(arguments)) for name in arguments.categories}
    with process_group(arguments.out) as accelerator:
        _draw(COMPBENCH, lists, arguments, accelerator)


def _judge(arguments: argparse.Namespace) -> None:
    from ..processes import process_group
    from .judged import JUDGED, judge_folder, judged_table, read_lists

    lists = read_lists(arguments.prompts, _pictures(arguments))
    ivcot_core.Judge.missing_bytes(arguments.judge, models_dir=arguments.models_dir)  # refuses an unknown one now
    with process_group(arguments.out) as accelerator:
        _draw(JUDGED, lists, arguments, accelerator)
        judge_folder(arguments.out, lists, arguments.judge, arguments.models_dir, accelerator)
        if accelerator.is_main_process:
            print(judged_table([arguments.out]))


def _pictures(arguments: argparse.Namespace) -> int:
    limits.check_range("--pictures", arguments.pictures, 1, limits.MAX_BATCH)
    return arguments.pictures


def _latency(arguments: argparse.Namespace) -> None:
    from ivcot_core.runtime.devices import DTYPES

    from .latency import latency_table

    limits.check_range("--count", arguments.count, 1, 10_000)
    loading = {name: getattr(arguments, name) for name in ("device", "fp8", "int8", "offload", "acceleration")}
    loading |= {"dtype": DTYPES.get(arguments.dtype), "models_dir": arguments.models_dir}
    print(latency_table(arguments.models, loading, arguments.prompts, arguments.count, Sampling.of(arguments)))


def _compare(arguments: argparse.Namespace) -> None:
    from .comparison import write_comparison

    write_comparison(arguments.out, arguments.models, arguments.models_dir, arguments.prompts, Sampling.of(arguments))
    print(f"Wrote {arguments.out}")


def _score_unofficial(arguments: argparse.Namespace) -> None:
    from .geneval.unofficial import score_folder
    from .paper_table import unofficial_table

    score_folder(arguments.folder, arguments.detector)
    print(unofficial_table(arguments.folder))


def _table(arguments: argparse.Namespace) -> None:
    from .judged import judged_table
    from .paper_table import paper_tables

    if not (arguments.geneval or arguments.compbench or arguments.judged):
        raise IVCoTError("Give --geneval, --compbench or --judged.")
    judged = [judged_table(arguments.judged)] if arguments.judged else []
    print("\n\n".join([*paper_tables(arguments.geneval, arguments.compbench), *judged]))


def _add_drawing_options(command: argparse.ArgumentParser, pictures: int) -> None:
    command.set_defaults(in_parallel=True)
    add = command.add_argument
    add("--model", required=True, help=_MODEL_HELP)
    add("--out", type=Path, required=True, metavar="DIR", help="run the same command again to resume")
    add("--pictures", type=int, default=pictures, help="for each prompt (default: %(default)s)")
    add_models_dir(command)
    add_sampling_flags(command)


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    command = add("geneval", "draw GenEval's pictures in the layout of its scorer")
    command.set_defaults(run=_geneval)
    command.add_argument("--prompts", type=Path, required=True, metavar="FILE", help="evaluation_metadata.jsonl")
    _add_drawing_options(command, pictures=4)

    command = add("compbench", "draw T2I-CompBench's pictures in the layout of its scorers")
    command.set_defaults(run=_compbench)
    command.add_argument("--prompts", type=Path, required=True, metavar="DIR", help="holds color_val.txt and the rest")
    command.add_argument("--categories", nargs="+", choices=CATEGORIES, default=CATEGORIES, help="default: all")
    _add_drawing_options(command, pictures=10)

    command = add("score-unofficial", "score a GenEval folder unofficially, to track a run without mmdetection")
    command.set_defaults(run=_score_unofficial)
    command.add_argument("folder", type=Path, help="the --out of the geneval command")
    command.add_argument("--detector", help="a transformers object detector, as a hub id or a folder (default: DETR)")

    command = add("judge", "draw any lists of prompts, and score the pictures unofficially with a judge")
    command.set_defaults(run=_judge)
    command.add_argument("--prompts", type=Path, nargs="+", required=True, metavar="FILE", help=PROMPTS_HELP)
    command.add_argument("--judge", default=DEFAULT_JUDGE, help="a hub id or a folder (default: %(default)s)")
    _add_drawing_options(command, pictures=4)

    command = add("table", "set the results of any number of models beside the paper's table 1")
    command.set_defaults(run=_table)
    for flag, summary in {
        "--geneval": "the pictures, with the scorer's results.jsonl",
        "--compbench": "the pictures, after the scorers have run",
        "--judged": "the --out of the judge command",
    }.items():
        command.add_argument(flag, type=Path, nargs="+", default=[], metavar="DIR", help=summary)

    latency = add("latency", "time single pictures as the paper's table 2 does")
    latency.set_defaults(run=_latency)
    compare = add("compare", "draw the same prompts from the same noise with each model, as in the paper's figure 3")
    compare.set_defaults(run=_compare)
    for command in (latency, compare):
        command.add_argument("models", nargs="+", metavar="MODEL", help=_MODEL_HELP)
        command.add_argument("--prompts", type=Path, metavar="FILE", help=f"{PROMPTS_HELP} (default: made-up ones)")
        add_models_dir(command)
        add_sampling_flags(command)
    latency.add_argument("--count", type=int, default=100, help="of the prompts to time (default: %(default)s)")
    add_runtime_flags(latency)
    latency.add_argument("--acceleration", choices=limits.ACCELERATIONS, default="none", help="default: %(default)s")
    compare.add_argument("--out", type=Path, required=True, metavar="PNG", help="the figure")
