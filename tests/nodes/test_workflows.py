"""The shipped workflows, unedited, in a real ComfyUI."""

import pytest
from comfy_server import ROOT, assert_same, inputs_of, prompts_of, seed_of, workflow
from PIL import Image

from ivcot_core.cli import main
from ivcot_core.edits import perturb

NAMES = sorted(path.stem for path in (ROOT / "workflows" / "api").glob("*.json"))


def test_node_command_line_and_python_draw_the_same_picture(server, demo, tmp_path):
    graph = workflow("text_to_image")
    (prompt,), seed = prompts_of(graph), seed_of(graph)
    main(["generate", prompt, "--seed", str(seed), "--device", "cpu", "--out", str(tmp_path / "p.png")])
    pictures = server.run(graph).pictures
    assert_same(pictures, demo.generate(prompt, seed=seed))
    assert_same(pictures, [Image.open(tmp_path / "p.png")])


def test_swap(server, demo):
    graph = workflow("swap")
    a, b = prompts_of(graph)
    assert_same(server.run(graph).pictures, demo.generate([a, b], structure_from=[b, a], seed=seed_of(graph)))


def test_perturb(server, demo):
    graph = workflow("perturb")
    queries, (settings,) = demo.encode(*prompts_of(graph)), inputs_of(graph, "IVCoTPerturbQs")
    damaged = perturb(queries, settings["mode"], settings["strength"], settings["seed"])
    assert_same(server.run(graph).pictures, [demo.generate(q, seed=seed_of(graph))[0] for q in (queries, damaged)])


def test_the_stock_ksampler_matches_the_library_under_euler(server, demo):
    graph = workflow("stock_ksampler")
    graph["4"]["inputs"]["scheduler"] = "normal"
    expected = demo.generate(*prompts_of(graph), solver="euler", seed=seed_of(graph, "KSampler"))
    assert_same(server.run(graph).pictures, expected)


def test_openuni_with_a_reference_case_placed_by_hand(server, sana15, placed_openuni):
    graph = workflow("openuni_l_1024")
    result = server.run(graph)
    assert_same(result.pictures, sana15.model.generate(*prompts_of(graph), seed=seed_of(graph)))
    assert "For Swap and Perturb, teach it one with the teach workflow" in result.texts[0]
    listed = server.call("/object_info/IVCoTLoad")["IVCoTLoad"]["input"]["required"]["model"][1]["options"]
    assert placed_openuni.finetuned_file in listed
    assert not [name for name in listed if name.startswith(("OpenGVLab", "mit-han-lab", "Efficient"))]


@pytest.mark.parametrize("name", NAMES)
def test_each_workflow_is_a_template_with_a_thumbnail(server, name):
    assert name in server.call("/workflow_templates")["ComfyUI-IV-CoT"]
    assert Image.open(ROOT / "workflows" / f"{name}.jpg").format == "JPEG"
