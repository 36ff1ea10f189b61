"""Load Reasoner, and the socket that it feeds."""

from pathlib import Path

import comfy.model_management as management
import folder_paths
from comfy_api.latest import io

from ..ivcot_core.errors import IVCoTError
from ..ivcot_core.loading.catalog import DEMO, JUDGES, REASONERS
from ..ivcot_core.loading.sources import Source, Store
from ..ivcot_core.reasoning.kinds import describes_judge, describes_reasoner, is_judge
from .loaders import FOLDER, models_folders
from .page import say, shown
from .reloading import Reloading
from .sockets import CATEGORY

REASONING_CATEGORY = f"{CATEGORY}/reasoning"
ReasonerSocket = io.Custom("IVCOT_REASONER")
_KNOWN = {DEMO: DEMO} | {f"{name} ({release.gigabytes} GB)": name for name, release in REASONERS.items()}
_KNOWN |= {f"{hub_id.partition('/')[2]} (judge, {gigabytes} GB)": hub_id for hub_id, gigabytes in JUDGES.items()}
_RELOADING = Reloading()


def _folder(name: str) -> Path:
    return Path(folder_paths.get_full_path_or_raise(FOLDER, f"{name}/config.json")).parent


def _is_usable(name: str) -> bool:
    try:
        config = Source(_folder(name)).config("config.json")
    except (OSError, IVCoTError):  # a broken link or file must not keep the nodes from loading
        return False
    return describes_reasoner(config) or describes_judge(config)


def _folder_names() -> list[str]:
    """Those that hold a reasoner or a judge, apart from the downloads of the known names."""
    files = map(Path, folder_paths.get_filename_list(FOLDER))
    folders = {file.parent.as_posix() for file in files if file.name == "config.json"}
    folders -= {release.hub_id for release in REASONERS.values()} | JUDGES.keys()
    return sorted(filter(_is_usable, folders))


class LoadReasoner(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTLoadReasoner",
            display_name="Load Reasoner",
            category=REASONING_CATEGORY,
            description="Loads a reasoner (MMaDA or LaViDa), which answers questions about pictures, or a judge, a "
            "small vision-language model that ranks them.",
            search_aliases=["load judge", "vlm", "mmada", "lavida"],
            inputs=[
                io.Combo.Input(
                    "model",
                    options=[*_KNOWN, *_folder_names()],
                    tooltip="demo is a bundled miniature that knows only coloured shapes. The 17 GB models take any "
                    "question. The judges are small, and serve Pick Best only. Each downloads the size shown on first "
                    "use. Your own folders go in models/ivcot.",
                ),
                io.Boolean.Input(
                    "fp8",
                    default=False,
                    optional=True,
                    tooltip="Keeps most weights in 8 bits: about 10 GB in place of 17. Replies and scores can change.",
                ),
                io.Boolean.Input(
                    "int8",
                    default=False,
                    optional=True,
                    tooltip="As small as fp8, and also multiplies in 8 bits, which is faster on recent CPUs. Choose "
                    "one of the two.",
                ),
            ],
            outputs=[ReasonerSocket.Output("reasoner", tooltip="For Ask a Picture and Pick Best.")],
            has_intermediate_output=True,
        )

    @classmethod
    def fingerprint_inputs(cls, model: str | None = None, **_: object) -> int:
        return _RELOADING.fingerprint(model)

    @classmethod
    def execute(cls, model: str, fp8: bool = False, int8: bool = False) -> io.NodeOutput:
        from .native.host import model_precision, report_progress
        from .native.judge import NativeJudge
        from .native.reasoner import NativeReasoner

        precision = model_precision(management.get_torch_device(), fp8, int8)
        location, store = _KNOWN.get(model) or _folder(model), Store(models_folders(), report_progress, say)
        with _RELOADING.watching(model):
            kind = NativeJudge if is_judge(location, store) else NativeReasoner
            loaded = kind(location, store, precision)
        return io.NodeOutput(loaded, ui=shown(loaded.summary))
