"""The running node, and those that made its model or latent. Some stock nodes leave no other trace."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from comfy_execution.graph_utils import is_link
from comfy_execution.progress import get_progress_state
from comfy_execution.utils import get_executing_context

# What stock nodes call their sockets of each type.
MODEL_SOCKETS, LATENT_SOCKETS = re.compile("model|guider"), re.compile("latent|samples|source|destination")
_SAMPLER_SOCKETS = {"positive", "guider", "qs"}


class Node(NamedTuple):
    kind: str
    title: str
    inputs: dict[str, Any]


def _node(node_id: str) -> Node:
    node = get_progress_state().dynprompt.get_node(node_id)
    return Node(node["class_type"], node.get("_meta", {}).get("title", node["class_type"]), node["inputs"])


def running_node() -> Node | None:
    return None if (running := get_executing_context()) is None else _node(running.node_id)


def upstream(sockets: re.Pattern[str]) -> Iterator[Node]:
    """Follow the links into `sockets`, back to a loader or to an earlier sampler, which has looked further itself."""
    if (running := get_executing_context()) is None:
        return
    waiting, seen = [running.node_id], set()
    while waiting:
        for socket, link in _node(waiting.pop()).inputs.items():
            if sockets.match(socket) and is_link(link) and link[0] not in seen:
                seen.add(link[0])
                yield (node := _node(link[0]))
                if sockets is MODEL_SOCKETS or _SAMPLER_SOCKETS.isdisjoint(node.inputs):
                    waiting.append(link[0])
