"""The reasoning nodes and their two workflows in a real ComfyUI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from comfy_server import ROOT, assert_same, inputs_of, node, prompts_of, seed_of, workflow
from PIL import Image
from tiny_judges import llava, qwen3_vl, save_judge

from ivcot_core import Judge
from ivcot_core.reasoning.figure import unmasking_figure

HOW_MANY = "How many red circles are there?"


def asking(server, picture, model="demo", **inputs):
    picture.save(server.base / "input" / "asked.png")
    options = {"question": HOW_MANY, "length": 16, "steps": 4, "gamma": 0.5, "guidance": 0.5, "image": ["2", 0]}
    return {
        "1": node("IVCoTLoadReasoner", model=model),
        "2": node("LoadImage", image="asked.png"),
        "3": node("IVCoTAsk", reasoner=["1", 0], **options | inputs),
    }


def texts_of(server, graph, *outputs):
    """What comes out of each of `outputs`, as a list of text."""
    previews = {str(100 + index): node("PreviewAny", source=output) for index, output in enumerate(outputs)}
    result = server.run(graph | previews)
    assert result.status == "execution_success", result.error
    return [result.outputs[name]["text"] for name in previews]


def test_the_ask_workflow(server, demo, reasoner):
    graph = workflow("ask")
    result, (inputs,) = server.run(graph), inputs_of(graph, "IVCoTAsk")
    (picture,) = demo.generate(*prompts_of(graph), seed=seed_of(graph))
    reply = reasoner.ask(picture, inputs["question"], pdm=True, think=True)
    assert reply.answer == "three"
    assert reply.text in result.texts
    assert result.progress[-1] == 32
    assert len(result.progress) < 32  # ComfyUI thins out reports that come quickly
    assert_same(result.pictures[:1], [picture])
    assert np.abs(np.asarray(result.pictures[1], dtype=int) - np.asarray(unmasking_figure(reply))).mean() < 0.5


def test_the_pick_best_workflow(server, demo, reasoner):
    graph = workflow("pick_best")
    prompt = graph["9"]["inputs"]["value"]
    candidates = demo.generate(prompt, batch=4, seed=seed_of(graph))
    chances = reasoner.match(candidates, prompt)
    assert_same(server.run(graph).pictures, [candidates[np.argmax(chances)]])
    (scores,) = texts_of(server, graph, ["6", 2])
    assert np.allclose(list(map(float, scores)), sorted(chances, reverse=True), atol=0.01)


def test_with_nothing_matching_pick_best_says_so_and_saves_nothing(server, circles):
    circles[2].save(server.base / "input" / "two.png")
    graph = workflow("pick_best") | {"4": node("LoadImage", image="two.png")}
    graph["11"] = node("ComfySwitchNode", switch=["6", 3], on_true=["9", 0], on_false=["12", 0])
    graph["12"] = node("PrimitiveString", value="draw again")
    result = server.run(graph | {"13": node("PreviewAny", source=["11", 0])})
    assert (result.pictures, result.outputs["13"]["text"]) == ([], ["draw again"])
    assert result.outputs["6"]["text"][0].startswith("No picture matches")
    assert result.outputs["6"]["text"][0].endswith("I see two red circles.")
    graph["6"]["inputs"]["threshold"] = 0
    assert_same(server.run(graph).pictures, [circles[2]])
    assert texts_of(server, graph, ["11", 0]) == [[graph["9"]["inputs"]["value"]]]


def test_a_judge_in_a_folder_picks_as_in_python_and_cannot_be_asked(server, circles):
    folder, prompt = save_judge(qwen3_vl, server.base / "extra" / "judges" / "qwen"), "two cups above a cat"
    graph = asking(server, circles[3], "judges/qwen")
    assert "A judge only ranks pictures" in server.run(graph).error
    graph["3"] = node("IVCoTPickBest", reasoner=["1", 0], images=["2", 0], prompt=prompt)
    ((score,),) = texts_of(server, graph, ["3", 2])
    assert np.allclose([float(score)], Judge.load(folder, device="cpu").match([circles[3]], prompt), atol=1e-4)


def test_openuni_draws_four_and_keeps_the_best(server, sana15, placed_openuni, placed_judge):
    graph = workflow("openuni_pick_best")
    graph["6"]["inputs"]["threshold"], prompt = 0, graph["9"]["inputs"]["value"]
    candidates = sana15.model.generate(prompt, batch=4, seed=seed_of(graph))
    best = Judge.load(placed_judge, device="cpu").rank(candidates, prompt).order[0]
    assert_same(server.run(graph).pictures, [candidates[best]])


def test_a_cut_off_reply_is_reported_and_the_fast_preset_takes_fewer_steps(server, circles):
    graph = asking(server, circles[3], length=8)
    assert "cut off at 8 tokens, before its answer" in server.run(graph).outputs["3"]["text"][0]
    assert texts_of(server, graph, ["3", 3]) == [["True"]]
    result = server.run(asking(server, circles[3], length=64, steps=32, preset="fast"))
    assert result.outputs["3"]["text"] == ["I see three red circles. Answer: three"]
    assert len(result.progress) <= 10


def test_a_batch_gets_an_answer_for_each_picture_and_fp8_works(server, circles):
    circles[5].save(server.base / "input" / "other.png")
    graph = asking(server, circles[2], image=["5", 0])
    graph |= {"4": node("LoadImage", image="other.png"), "5": node("ImageBatch", image1=["2", 0], image2=["4", 0])}
    graph["1"]["inputs"]["fp8"] = True
    expected = [["I see two red circles.", "I see five red circles."], ["two", "five"]]
    assert texts_of(server, graph, ["3", 0], ["3", 1]) == expected


def test_transparency_is_white(server, circles):
    pixels = np.array(circles[4].convert("RGBA"))
    pixels[pixels[..., 1] > 200] = 0
    graph = asking(server, Image.fromarray(pixels), image=["4", 0])
    graph["4"] = node("JoinImageWithAlpha", image=["2", 0], alpha=["2", 1])
    assert texts_of(server, graph, ["3", 1]) == [["four"]]


def test_a_folder_is_listed_and_no_other_name_loads(server, open_folder, circles):
    shutil.copytree(open_folder, server.base / "extra" / "mine" / "lavida")
    (server.base / "extra" / "mine" / "config.json").symlink_to("nowhere")
    assert server.run(asking(server, circles[1], "mine/lavida", question="Any words?")).status == "execution_success"
    shutil.copytree(open_folder, server.base / "outside")
    assert server.run(asking(server, circles[1], "../outside")).status == "invalid"
    assert "more than the reply's 16 tokens" in server.run(asking(server, circles[1], steps=17)).error


def test_asking_can_be_interrupted(server, circles):
    graph = asking(server, circles[3], length=400, steps=400)
    result = server.run(graph, on_progress=lambda: server.call("/interrupt", {}))
    assert (result.status, result.progress[-1] < 400) == ("execution_interrupted", True)


def test_partial_loading(comfyui_path, reference, tmp_path):
    (tmp_path / "pack").symlink_to(ROOT)
    command = [sys.executable, Path(__file__).with_name("partial_reasoner.py"), "--cpu"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "MMADA": str(reference / "dmllm" / "mmada" / "model")}
    environment["JUDGE"] = str(save_judge(llava, tmp_path / "judge"))
    subprocess.run(command, cwd=comfyui_path, env=environment, check=True)
