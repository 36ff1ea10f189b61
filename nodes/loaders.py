"""Load IV-CoT, and the models folder that it lists."""

import logging
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import folder_paths
from comfy_api.latest import io

from ..ivcot_core.limits import ACCELERATIONS
from ..ivcot_core.loading.catalog import KNOWN_NAMES
from ..ivcot_core.loading.recognition import may_be_a_generator
from ..ivcot_core.loading.sources import Store
from ..ivcot_core.loading.stamps import Stamp, stamp
from ..ivcot_core.model.config import Description
from .page import say, shown
from .reloading import Reloading
from .sockets import CATEGORY, EncoderSocket
from .teach_process import WORK_SUFFIX

FOLDER = "ivcot"
_RELOADING = Reloading()
_NEEDS_TRAINING = (
    "Swap and Perturb need a model that plans. OpenUni's do not, until the teach workflow has taught them."
)


def register_models_folder() -> None:
    """Folders from extra_model_paths.yaml are registered already. They stay in front, and take the downloads."""
    folder = Path(folder_paths.models_dir, FOLDER)
    with suppress(OSError):  # ComfyUI's models may be read-only
        folder.mkdir(parents=True, exist_ok=True)
    folder_paths.add_model_folder_path(FOLDER, str(folder))


def models_folders() -> list[Path]:
    """ComfyUI's own, and then the commands' default ones, so that nothing downloads twice."""
    return list(dict.fromkeys([*map(Path, folder_paths.get_folder_paths(FOLDER)), *Store.at(None).folders]))


def model_names() -> list[str]:
    """Weights that lie beside a config.json are a part of a model, and those in teaching's folders are its work."""
    files = {name: Path(name) for name in folder_paths.get_filename_list(FOLDER)}
    parts = {path.parent for path in files.values() if path.name == "config.json" and path.parent.name}

    def is_checkpoint(name: str, path: Path) -> bool:
        if path.parent in parts or any(folder.suffix == WORK_SUFFIX for folder in path.parents):
            return False
        found = folder_paths.get_full_path(FOLDER, name)
        return found is not None and _may_be_a_generator(Path(found), stamp(Path(found)))

    return [*KNOWN_NAMES, *(name for name, path in files.items() if is_checkpoint(name, path))]


@lru_cache(maxsize=4096)
def _may_be_a_generator(path: Path, _: Stamp) -> bool:
    """ComfyUI asks for the list several times in each run."""
    return may_be_a_generator(path)


def locate_model(model: str) -> str | Path:
    return model if model in KNOWN_NAMES else Path(folder_paths.get_full_path_or_raise(FOLDER, model)).absolute()


def _summary(description: Description) -> str:
    sentences = [f"{description.size} px."]
    if vocabulary := description.vocabulary:
        sentences += ["A miniature for trying the pack.", vocabulary.summary]
        sentences += [] if vocabulary.closed else ["It has also learned the words of its training captions."]
    if description.kind == "stage1":
        sentences.append("Stage 1 checkpoint: it draws its base model's pictures. Swap and Perturb need stage 2.")
    elif not description.structural_queries:
        sentences.append("It has no plan (Qs). For Swap and Perturb, teach it one with the teach workflow.")
    elif not vocabulary:
        sentences.append("IV-CoT checkpoint.")
    return " ".join(sentences)


class LoadIVCoT(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTLoad",
            display_name="Load IV-CoT",
            category=CATEGORY,
            description=f"Loads an IV-CoT or OpenUni model. {_NEEDS_TRAINING}",
            search_aliases=["openuni", "load checkpoint", "load model", "sana", "internvl", "ivcot"],
            inputs=[
                io.Combo.Input(
                    "model",
                    options=model_names(),
                    tooltip="The demo models are miniatures for trying the pack, and draw coloured shapes. The openuni "
                    "models draw anything, and download several gigabytes on first use. Your own files go in "
                    f"models/ivcot. {_NEEDS_TRAINING}",
                ),
                io.Boolean.Input(
                    "fp8",
                    default=False,
                    optional=True,
                    tooltip="Keeps the weights in 8 bits, in half the memory. Pictures change slightly.",
                ),
                io.Combo.Input(
                    "acceleration",
                    options=list(ACCELERATIONS),
                    default="none",
                    optional=True,
                    tooltip="For the same picture sooner; neither has been tried on a GPU yet. cuda-graphs needs an "
                    "NVIDIA card that holds the whole model. compile also needs Triton, and its first picture is slow.",
                ),
                io.Boolean.Input(
                    "int8",
                    default=False,
                    optional=True,
                    tooltip="Keeps the weights in 8 bits and multiplies in them: half the memory, and faster on CPUs "
                    "with AVX-512 VNNI. Pictures change slightly. Its speed on a GPU has not been measured.",
                ),
            ],
            outputs=[
                io.Model.Output("model", tooltip="The Sana denoiser, for IV-CoT Sana Sampler or any stock sampler."),
                EncoderSocket.Output("encoder", tooltip="Turns prompts into queries, in Encode Cascade."),
                io.Vae.Output("vae", tooltip="The DC-AE autoencoder, for the stock VAE Decode and VAE Encode."),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    def fingerprint_inputs(cls, model: str | None = None, **_: object) -> str:
        """A model is loaded afresh once its file, its base or one of its parts has been replaced."""
        return f"{model and folder_paths.get_full_path(FOLDER, model)} {_RELOADING.fingerprint(model)}"

    @classmethod
    def execute(cls, model: str, fp8: bool = False, acceleration: str = "none", int8: bool = False) -> io.NodeOutput:
        from .native import load_into_comfy

        with _RELOADING.watching(model):
            denoiser, encoder, vae = load_into_comfy(
                locate_model(model), models_folders(), fp8, acceleration, int8, say
            )
        summary = _summary(encoder.description)
        logging.info("IV-CoT loaded %s: %s", model, summary)
        return io.NodeOutput(denoiser, encoder, vae, ui=shown(summary))
