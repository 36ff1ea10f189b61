"""The ComfyUI nodes. Only `native` knows ComfyUI's model classes, and it is imported when a model is first loaded."""

from comfy_api.latest import ComfyExtension, io

from .analyse import AttentionMaps, DecodePlan
from .drawing import LayoutFromDrawing, offer_sample_pages
from .edit import MorphPlans, PerturbQs, SteerStructure, SwapStructureQueries
from .encode import EncodeCascade, QueriesToConditioning
from .loaders import LoadIVCoT, register_models_folder
from .page import ShowPictures
from .query_files import LoadQueries, SaveQueries
from .reasoner_loader import LoadReasoner
from .reasoning import AskPicture, PickBest, UnmaskingOrder
from .sample import SanaSampler
from .teach import TeachPlans


class IVCoTExtension(ComfyExtension):
    async def on_load(self) -> None:
        register_models_folder()
        offer_sample_pages()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            LoadIVCoT,
            EncodeCascade,
            SwapStructureQueries,
            PerturbQs,
            SteerStructure,
            MorphPlans,
            LayoutFromDrawing,
            SanaSampler,
            QueriesToConditioning,
            DecodePlan,
            AttentionMaps,
            ShowPictures,
            SaveQueries,
            LoadQueries,
            TeachPlans,
            LoadReasoner,
            AskPicture,
            UnmaskingOrder,
            PickBest,
        ]
