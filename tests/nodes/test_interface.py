"""What saved workflows rely on, and the help that the frontend shows."""

import ast
import json
from pathlib import Path
from urllib.request import urlopen

import pytest
from comfy_server import ROOT

PINS = Path(__file__).with_name("interface").glob("*.json")
PINNED = {name: pin for path in sorted(PINS) for name, pin in json.loads(path.read_text()).items()}


def interface(info):
    """Workflows store links by their socket's position, and widgets' values by theirs."""
    inputs = [
        (name, *info["input"][group][name])
        for group in ("required", "optional")
        for name in info["input_order"].get(group, [])
    ]
    return {
        "inputs": [
            f"{name}: {kind}{' + control' * bool(more.get('control_after_generate'))}" for name, kind, more in inputs
        ],
        "required": len(info["input"]["required"]),
        "outputs": [f"{name}: {kind}" for name, kind in zip(info["output_name"], info["output"], strict=True)],
    }


@pytest.fixture(scope="module")
def ours(server):
    return {name: info for name, info in server.call("/object_info").items() if "IV-CoT" in info["python_module"]}


def test_node_ids_sockets_and_widgets_are_as_pinned(ours):
    """The pins may gain nodes, and at the end of a node's lists outputs and optional inputs. Nothing else changes."""
    assert {name: interface(info) for name, info in ours.items()} == PINNED


@pytest.mark.parametrize("name", PINNED)
def test_each_node_has_a_help_page_that_names_its_inputs(server, ours, name):
    with urlopen(f"http://{server.address}/extensions/ComfyUI-IV-CoT/docs/{name}.md") as reply:
        page = reply.read().decode()
    assert page.startswith(f"# {ours[name]['display_name']}\n")
    inputs = [entry.partition(":")[0] for entry in PINNED[name]["inputs"]]
    assert [entry for entry in inputs if f"`{entry}`" not in page] == []


def test_no_node_inherits_from_one_of_comfyuis():
    """Those change without notice."""
    trees = [ast.parse(path.read_bytes()) for path in (ROOT / "nodes").glob("*.py")]
    classes = [c for tree in trees for c in tree.body if isinstance(c, ast.ClassDef) and "define_schema" in ast.dump(c)]
    assert [ast.unparse(c.bases) for c in classes] == ["io.ComfyNode"] * len(PINNED)
