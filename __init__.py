"""ComfyUI's entry point."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from comfy_api.latest import ComfyExtension

WEB_DIRECTORY = "web"  # holds the nodes' help pages


async def comfy_entrypoint() -> "ComfyExtension":
    from .nodes import IVCoTExtension  # imported here because pytest imports this file without ComfyUI

    return IVCoTExtension()
