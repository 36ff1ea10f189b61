"""What a node shows on itself in ComfyUI's page. `web/results.js` receives it.

A node that returns `ui` sets `has_intermediate_output` or `is_output_node`, so that a cached run shows it too. An
`IVCoTError` needs nothing: the page shows it on the node that raised it, a stock one included.
"""

from typing import Any

from comfy_api.latest import io, ui
from comfy_execution.utils import get_executing_context
from server import PromptServer
from torch import Tensor

from .sockets import CATEGORY


def say(text: str) -> None:
    """Show text on the running node at once, in the page that queued the run. The node's result replaces it."""
    server, running = PromptServer.instance, get_executing_context()
    if running and server.client_id:
        event = {"prompt_id": running.prompt_id, "node": running.node_id, "output": shown(text)}
        server.send_sync("ivcot.status", event, server.client_id)


def shown(summary: str = "", pictures: Tensor | None = None) -> dict[str, list[Any]]:
    """A node's `ui`. Text that is the run's result, such as an answer, goes in `ui.PreviewText` instead."""
    return {"summary": [summary], "pictures": [] if pictures is None else ui.PreviewImage(pictures).values}


class ShowPictures(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTShowPictures",
            display_name="Show Pictures",
            category=CATEGORY,
            description="Shows a batch as large as the node, each picture apart and numbered. It saves nothing.",
            search_aliases=["preview image", "gallery"],
            inputs=[io.Image.Input("images", tooltip="Small pictures are enlarged on the screen only.")],
            outputs=[io.Image.Output("images", tooltip="The same pictures, for Save Image.")],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, images: Tensor) -> io.NodeOutput:
        return io.NodeOutput(images, ui=shown(pictures=images))
