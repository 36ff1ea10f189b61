"""The ComfyUI nodes. Only `native` knows ComfyUI's model classes, and it is imported when a model is first loaded."""

from comfy_api.latest import ComfyExtension, io

from .edit import PerturbQs, SwapStructureQueries
from .encode import EncodeCascade, QueriesToConditioning
from .load import LoadIVCoT, register_models_folder
from .sample import SanaSampler


class IVCoTExtension(ComfyExtension):
    async def on_load(self) -> None:
        register_models_folder()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [LoadIVCoT, EncodeCascade, SwapStructureQueries, PerturbQs, SanaSampler, QueriesToConditioning]
