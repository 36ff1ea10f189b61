"""Nodes that keep queries in files."""

import os
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import folder_paths
from comfy_api.latest import io

from ..ivcot_core.errors import IVCoTError
from .sockets import CATEGORY, Encoded, EncoderSocket, QmSocket, QsSocket, joined, query_inputs

if TYPE_CHECKING:
    from ..ivcot_core.model.encoder import Encoder

_SUFFIX = ".queries"


def _saved_files() -> dict[str, Path]:
    """By ComfyUI's own kind of name, such as "ivcot/plan_00001_.queries [output]"."""
    folders = {"input": Path(folder_paths.get_input_directory()), "output": Path(folder_paths.get_output_directory())}
    return {
        f"{path.relative_to(folder).as_posix()} [{kind}]": path
        for kind, folder in folders.items()
        for path in sorted(folder.rglob(f"*{_SUFFIX}"))
    }


class SaveQueries(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTSaveQueries",
            display_name="Save Queries",
            category=CATEGORY,
            description="Writes Qs, with its steering, and Qm to the output folder, to reuse or to share.",
            search_aliases=["save plan", "save conditioning", "download queries"],
            inputs=[
                *query_inputs(),
                io.String.Input(
                    "filename_prefix", default="ivcot/plan", tooltip="A number is added; nothing is replaced."
                ),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, qs: Encoded, qm: Encoded, filename_prefix: str) -> io.NodeOutput:
        from ..ivcot_core.loading.query_files import write_queries

        prefix = filename_prefix if os.path.basename(filename_prefix) else f"{filename_prefix}plan"
        folder, name, first, subfolder, _ = folder_paths.get_save_image_path(
            prefix, folder_paths.get_output_directory()
        )
        # ComfyUI's number is 1 for ever if normalising the prefix changes its last part.
        paths = (Path(folder, f"{name}_{number:05}_{_SUFFIX}") for number in count(first))
        path = next(path for path in paths if not path.exists())
        write_queries(path, joined(qs, qm))
        return io.NodeOutput(ui={"queries": [{"filename": path.name, "subfolder": subfolder, "type": "output"}]})


class LoadQueries(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTLoadQueries",
            display_name="Load Queries",
            category=CATEGORY,
            description="Reads queries that Save Queries or `ivcot encode` wrote with the same model.",
            search_aliases=["load plan", "load conditioning", "upload queries"],
            inputs=[
                EncoderSocket.Input("encoder", tooltip="From Load IV-CoT."),
                io.Combo.Input(
                    "file",
                    options=list(_saved_files()),
                    tooltip=f"A {_SUFFIX} file in ComfyUI's input or output folder. Press R to list new ones.",
                ),
            ],
            outputs=[
                QsSocket.Output("qs", tooltip="The saved plan."),
                QmSocket.Output("qm", tooltip="The saved look."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str | None = None, **_: object) -> int:
        path = _saved_files().get(file or "")
        return path.stat().st_mtime_ns if path else 0

    @classmethod
    def execute(cls, encoder: "Encoder", file: str) -> io.NodeOutput:
        from ..ivcot_core.loading.query_files import read_queries

        if (path := _saved_files().get(file)) is None:
            raise IVCoTError(f"There is no {file} in ComfyUI's input or output folder. Upload it, or choose another.")
        encoded = Encoded(read_queries(path, like=encoder.negative(None)), encoder)
        return io.NodeOutput(encoded, encoded)
