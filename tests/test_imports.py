"""Imports go one way: between the folders, and among the modules."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
COMFYUI = {"comfy", "comfy_api", "comfy_extras", "folder_paths", "latent_preview", "server"}
FORBIDDEN = {
    "ivcot_core": {"nodes", "train", "benchmarks", "harness", "tests", *COMFYUI},
    "nodes": {"train", "benchmarks", "harness", "tests"},
    "train": {"nodes", "benchmarks", "harness", "tests", *COMFYUI},
}
# From the bottom up. A module may import from its own entry and from earlier ones; the longest entry that fits counts.
LAYERS = {
    "ivcot_core": "errors limits files images runtime model.vocabulary model.config queries model loading sampling "
    "edits analysis reasoning pipeline cli __init__ __main__",
    "train": "__init__ records processes data engine evaluation prepare stage1 stage2 teaching demo teach evaluate "
    "publishing publish",
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
    for folder in FORBIDDEN
    for path in (ROOT / folder).rglob("*.py")
}


def imports(module):
    """(dotted name, whether it was written absolutely), for every import, inside functions too."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from ((alias.name, True) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*module.split(".")[: -node.level or 0], *filter(None, [node.module])]
            yield from ((".".join([*base, alias.name]), not node.level) for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_each_folder_keeps_to_what_it_may_import(folder):
    found = [(m, name, absolute) for m in MODULES if m.startswith(folder) for name, absolute in imports(m)]
    assert [(m, name) for m, name, _ in found if name.split(".")[0] in FORBIDDEN[folder]] == []
    if folder != "train":  # in ComfyUI neither is on the path, and `nodes` is ComfyUI's own
        assert [(m, name) for m, name, absolute in found if absolute and name.startswith(tuple(FORBIDDEN))] == []


@pytest.mark.parametrize("package", LAYERS)
def test_each_layer_imports_only_those_below_it(package):
    layers = [f"{package}.{layer}." for layer in LAYERS[package].split()]

    def height(name):
        entries = [layer for layer in layers if f"{name}.".startswith(layer)]
        assert entries, f"{name} has no place in LAYERS"
        return layers.index(max(entries, key=len))

    inside = [(m, name) for m in MODULES if m.startswith(package) for name, _ in imports(m) if name.startswith(package)]
    assert [(module, name) for module, name in inside if height(name) > height(module)] == []


@pytest.mark.parametrize(("folder", "other"), [("tests", "benchmarks"), ("benchmarks", "tests")])
def test_tests_and_benchmarks_do_not_import_each_other(folder, other):
    statement = re.compile(rf"^\s*(from|import) {other}\b", re.MULTILINE)
    assert [path for path in (ROOT / folder).rglob("*.py") if statement.search(path.read_text("utf-8"))] == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {m: {other for name, _ in imports(m) for other in (name, name.rpartition(".")[0])} for m in MODULES}
    assert set(TopologicalSorter(graph).static_order()) >= MODULES.keys()


@pytest.mark.parametrize(
    "module", ["ivcot_core", "train.prepare", "train.stage1", "train.stage2", "train.evaluate", "train.publish"]
)
def test_help_does_not_wait_for_the_model_libraries(module):
    run = subprocess.run([sys.executable, "-Ximporttime", "-m", module, "--help"], capture_output=True, cwd=ROOT)
    assert run.stdout.startswith(b"usage:")
    assert b"diffusers" not in run.stderr
    assert b"transformers" not in run.stderr
