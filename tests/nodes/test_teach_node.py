"""Teach Plans in a real ComfyUI, with the real command at its least effort."""

import json
import shutil
import sys

import pytest
from comfy_server import assert_same, inputs_of, prompts_of, seed_of, workflow
from training_kit import write_scenes

from ivcot_core import IVCoT


def teaching(**inputs):
    graph = workflow("teach")
    inputs_of(graph, "IVCoTTeachPlans")[0].update({"effort": 0.01, **inputs})
    return graph


def listed(server):
    return server.call("/object_info/IVCoTLoad")["IVCoTLoad"]["input"]["required"]["model"][1]["options"]


def test_teaching_is_cancelled_resumed_and_its_result_swaps(server):
    import psutil

    name, models = "-my plans v1.5 é & co", server.base / "models" / "ivcot"
    result, work = models / f"{name}.safetensors", models / f"{name}.teaching"
    write_scenes(server.base / "input" / "my pictures", 4)
    graph = teaching(
        name=name, pictures="my pictures", prompts="two green squares\n\nA red circle above a blue square."
    )

    def cancel_once_under_way():
        if (work / "progress.json").exists() and json.loads((work / "progress.json").read_bytes())["done"] > 0:
            server.call("/interrupt", {})

    cancelled = server.run(graph, on_progress=cancel_once_under_way)
    assert cancelled.status == "execution_interrupted", cancelled.error
    assert cancelled.texts[-1].endswith("Stopped. Run continues from here.")
    assert not psutil.Process(server.process.pid).children()
    assert not result.exists()

    finished = server.run(graph)
    (sheet,), report = finished.shown["3"], (work / "report.md").read_text("utf-8")
    assert sheet.width > 256
    assert [output["text"] for output in finished.outputs.values() if "text" in output] == [[report]] * 2
    assert max(finished.progress) > 500
    assert any("min left" in text for text in finished.texts)
    assert any("& co.safetensors in Load IV-CoT" in text for text in finished.texts)
    assert [entry for entry in listed(server) if entry.startswith(name)] == [result.name]

    swap = workflow("swap")
    inputs_of(swap, "IVCoTLoad")[0]["model"] = result.name
    a, b = prompts_of(swap)
    expected = IVCoT.load(result, device="cpu").generate([a, b], structure_from=[b, a], seed=seed_of(swap))
    assert_same(server.run(swap).pictures, expected)

    content = result.read_bytes()
    assert "choose another name" in server.run(teaching(name=name, effort=0.02)).error.lower()
    assert result.read_bytes() == content


def test_swap_on_a_model_without_a_plan_points_to_teaching(server):
    graph = workflow("swap")
    inputs_of(graph, "IVCoTLoad")[0]["model"] = "demo-base"
    assert "Teach Plans" in server.run(graph).error


@pytest.mark.parametrize("name", ["", " ", "../up", "a\\b", "C:x", ".hidden", "nul", "<b>", "a\nb", "\ud800", "é" * 61])
def test_a_name_must_be_a_plain_file_name(server, name):
    assert "cannot name a file" in server.run(teaching(name=name)).error


@pytest.mark.parametrize("folder", ["models/ivcot", "extra"])
def test_another_file_of_that_name_is_neither_replaced_nor_hidden(server, folder):
    (path := server.base / folder / "taken.safetensors").write_text("precious")
    assert "already exists" in server.run(teaching(name="taken")).error
    assert path.read_text() == "precious"
    path.unlink()


@pytest.mark.parametrize("form", ["../custom_nodes", "{base}/custom_nodes", "no such folder", "x" * 300])
def test_folders_must_lie_within_comfyuis(server, form):
    folder = form.format(base=server.base)
    assert "There is no folder" in server.run(teaching(pictures=folder)).error
    assert "or a folder in models/ivcot" in server.run(teaching(judge=folder)).error


def test_an_outdated_package_gets_the_line_that_installs_it(server):
    (package := server.base / "site" / "peft-0.1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: peft\nVersion: 0.1\n")
    error = server.run(teaching(name="outdated")).error
    shutil.rmtree(package)
    assert f'{sys.executable} -m pip install "peft>=' in error.replace(f'"{sys.executable}"', sys.executable)
