"""Teach Plans: the node that gives a model of OpenUni's kind its structural queries."""

import hashlib
import re
import time
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import comfy.model_management as management
import comfy.utils
import folder_paths
from comfy_api.latest import io, ui

from ..ivcot_core.errors import IVCoTError
from ..ivcot_core.files import atomic_write, read_text
from ..ivcot_core.images import read_picture
from ..ivcot_core.loading.catalog import BUNDLED_MODELS, DEMO_BASE
from ..ivcot_core.loading.sources import is_hub_id
from .images import as_tensor
from .loaders import FOLDER, locate_model, model_names, models_folders
from .page import say, shown
from .sockets import CATEGORY
from .teach_process import WORK_SUFFIX, Progress, require_packages, run_teaching

_SUFFIX = ".safetensors"
_NAMED_JUDGES = ("auto", "none", "pixels")
_MAX_NAME_BYTES = 120
# What some system refuses in a file's name, or takes for a hidden file or a device.
_UNFIT_NAME = re.compile(r'[<>:"/\\|?*]|^\.|\.$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)
_INPUT_OF_FLAG = {"--out": "name", "--data": "pictures"}


def _result_file(name: str) -> Path:
    stem = name.strip().removesuffix(_SUFFIX)
    if not stem.isprintable() or not 0 < len(stem.encode()) <= _MAX_NAME_BYTES or _UNFIT_NAME.search(stem):
        raise IVCoTError(
            f"{name[:60]!r} cannot name a file. Use up to {_MAX_NAME_BYTES} letters, digits, spaces and dashes."
        )
    return Path(folder_paths.models_dir, FOLDER, stem + _SUFFIX).absolute()


def _refuse_another_result(out: Path) -> None:
    """A file of that name in another models folder would hide this one, or be hidden by it."""
    listed = folder_paths.get_full_path(FOLDER, out.name)
    if listed and not (out.with_suffix(WORK_SUFFIX).is_dir() and out.exists() and out.samefile(listed)):
        raise IVCoTError(f"{listed} already exists. Choose another name.")


def _folder_within(roots: list[Path], name: str) -> Path | None:
    """A workflow may come from anyone, so it can name nothing outside ComfyUI's own folders."""
    as_path = PureWindowsPath(name)  # which knows both kinds of separator
    if as_path.anchor or ".." in as_path.parts:
        return None
    with suppress(OSError):  # the name is too long
        return next((path.absolute() for root in roots if (path := root / name).is_dir()), None)
    return None


def _judge(judge: str) -> str | Path:
    if judge in _NAMED_JUDGES:
        return judge
    if folder := _folder_within(models_folders(), judge):
        return folder
    if is_hub_id(judge):
        return judge
    raise IVCoTError(
        f"The judge {judge[:100]!r} is not {', '.join(_NAMED_JUDGES)}, a hub id or a folder in models/ivcot."
    )


def _pictures_folder(pictures: str) -> Path:
    root = Path(folder_paths.get_input_directory())
    if folder := _folder_within([root], pictures):
        return folder
    raise IVCoTError(f"There is no folder {pictures[:100]!r} in {root}. Put or link your pictures' folder there.")


def _prompts_file(prompts: str) -> Path:
    """It is named for its content, so that the same prompts make the same command."""
    content = prompts.encode(errors="replace")
    path = Path(folder_paths.get_temp_directory(), f"prompts-{hashlib.sha256(content).hexdigest()[:12]}.txt")
    with atomic_write(path) as partial:
        partial.write_bytes(content)
    return path.absolute()


def _described(progress: Progress) -> str:
    status = f"{progress.phase}: {progress.done:.0%} of the whole job"
    if progress.seconds_left is not None:
        hours, minutes = divmod(max(1, round(progress.seconds_left / 60)), 60)
        status += f", about {f'{hours} h ' if hours else ''}{minutes} min left"
    return f"{status}.\n{progress.needs or ''}".strip()


def _teach(out: Path, flags: list[str]) -> None:
    bar = comfy.utils.ProgressBar(1000)

    def follow(progress: Progress) -> None:
        say("Saving, and then stopping." if management.processing_interrupted() else _described(progress))
        management.throw_exception_if_processing_interrupted()
        bar.update_absolute(round(progress.done * bar.total))

    management.unload_all_models()
    management.soft_empty_cache()
    environment = {"CUDA_VISIBLE_DEVICES": "-1"} if management.cpu_mode() else {}
    try:
        run_teaching(out, flags, environment, follow)
    except management.InterruptProcessingException:
        say("Stopped. Run continues from here.")
        raise
    except IVCoTError as error:
        raise IVCoTError(re.sub(r"--(out|data)\b", lambda flag: _INPUT_OF_FLAG[flag[0]], str(error))) from None


class TeachPlans(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTTeachPlans",
            display_name="Teach Plans",
            category=CATEGORY,
            description="Teaches a model to plan from its own pictures, so that Swap and Perturb work. Cancel saves, "
            "and Run resumes.",
            search_aliases=["train", "fine-tune", "openuni"],
            inputs=[
                io.Combo.Input(
                    "model",
                    options=model_names(),
                    default=DEMO_BASE,
                    tooltip="The model to teach; it is not changed. demo-base is a miniature that takes minutes. The "
                    "openuni models take hours on a GPU.",
                ),
                io.String.Input(
                    "name", default="plans", tooltip="The result is models/ivcot/NAME.safetensors. Nothing is replaced."
                ),
                io.String.Input(
                    "judge",
                    default="auto",
                    tooltip="Scores the model's pictures, so that it learns from the better ones: auto, none, pixels "
                    "for the miniatures, or a vision-language model's hub id or folder in models/ivcot.",
                ),
                io.Float.Input(
                    "effort",
                    default=1.0,
                    min=0.01,
                    max=100,
                    step=0.01,
                    tooltip="Scales the pictures drawn, the steps and the time. 1 to 3 teaches a model, and 0.01 only "
                    "checks that teaching runs.",
                ),
                io.String.Input(
                    "pictures",
                    default="",
                    optional=True,
                    tooltip="A folder in ComfyUI's input folder, with your pictures and a NAME.txt caption for each.",
                ),
                io.String.Input(
                    "prompts",
                    default="",
                    multiline=True,
                    optional=True,
                    placeholder="your own prompts, one on each line (optional)",
                    tooltip="The model practises these as well as the built-in ones.",
                ),
                io.Combo.Input(
                    "sketches",
                    options=["auto", "pidinet", "edges"],
                    default="auto",
                    optional=True,
                    tooltip="pidinet is the paper's edge detector, and is licensed for research only. edges is a plain "
                    "filter that needs no download.",
                ),
            ],
            outputs=[
                io.String.Output(
                    "report", tooltip="Prompt-following before and after, and the swap rate, in Markdown."
                ),
                io.Image.Output("sheet", tooltip="Pictures, plans and swaps for prompts that were not trained on."),
            ],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, name: str | None = None, **_: object) -> int:
        """A result that has been deleted or replaced is not reported from ComfyUI's cache."""
        with suppress(IVCoTError, OSError):
            return _result_file(name or "").stat().st_mtime_ns
        return time.time_ns()

    @classmethod
    def execute(
        cls,
        model: str,
        name: str,
        judge: str,
        effort: float,
        pictures: str = "",
        prompts: str = "",
        sketches: str = "auto",
    ) -> io.NodeOutput:
        _refuse_another_result(out := _result_file(name))
        values = {"model": locate_model(model), "judge": _judge(judge.strip() or "auto"), "sketches": sketches}
        if pictures.strip():
            values["data"] = _pictures_folder(pictures.strip())
        if prompts.strip():
            values["prompts"] = _prompts_file(prompts)
        flags = [f"--{flag}={value}" for flag, value in values.items()]
        flags += [f"--effort={effort:g}", *(f"--models-dir={folder.absolute()}" for folder in models_folders())]
        pidinet = sketches == "pidinet" or (sketches == "auto" and model not in BUNDLED_MODELS)
        require_packages(["peft", "tyro", *(["controlnet_aux", "timm"] if pidinet else [])])
        _teach(out, flags)
        work = out.with_suffix(WORK_SUFFIX)
        report, sheet = read_text(work / "report.md"), read_picture(work / "report.png").convert("RGB")
        finished = shown(f"Finished. Choose {out.name} in Load IV-CoT.") | ui.PreviewText(report).as_dict()
        return io.NodeOutput(report, as_tensor([sheet]), ui=finished)
