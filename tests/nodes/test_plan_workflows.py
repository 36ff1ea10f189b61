"""The workflows that show and steer the plan draw what the library does."""

import numpy as np
import pytest
from comfy_server import assert_same, inputs_of, node, prompts_of, seed_of, workflow

from ivcot_core.edits import morph, steer, swap


def test_decode_plan(server, demo):
    graph = workflow("decode_plan")
    (prompt,), seed = prompts_of(graph), seed_of(graph)
    assert_same(server.run(graph).pictures, [demo.generate(prompt, sketch=s, seed=seed)[0] for s in (True, False)])


def test_attention(server, demo):
    graph = workflow("attention")
    graph |= {"8": node("MaskToImage", mask=["4", 1]), "9": node("PreviewImage", images=["8", 0])}
    (view,), (overlay, grid, mask) = demo.attention(*prompts_of(graph), seed=seed_of(graph)), server.run(graph).pictures
    for ours, theirs in ((overlay, view.overlay), (grid, view.grid)):
        assert np.abs(np.asarray(ours, dtype=int) - theirs).mean() < 0.2
    assert np.asarray(mask.convert("L").reduce(8)) / 255 == pytest.approx(view.share.numpy(), abs=0.06)


def test_morph(server, demo):
    graph = workflow("morph")
    frames = morph(*map(demo.encode, prompts_of(graph)), graph["4"]["inputs"]["frames"])
    assert_same(server.run(graph).pictures, demo.generate(frames, seed=seed_of(graph)))


def test_steer(server, demo):
    graph = workflow("steer")
    weak = swap(*map(demo.encode, prompts_of(graph)), 0.5)
    expected = [demo.generate(plan, seed=seed_of(graph))[0] for plan in (weak, steer(weak, 1, 1.5))]
    assert_same(server.run(graph).pictures, expected)


def test_a_steered_morph_in_both_samplers(server, demo):
    graph = workflow("morph") | {"10": node("IVCoTSteerStructure", qs=["4", 0], weight=2.0, guidance=0.5)}
    graph["4"]["inputs"]["frames"] = 2
    graph["5"]["inputs"].update(qs=["10", 0], batch=2, steps=4, seed=0)
    frames = steer(morph(*map(demo.encode, prompts_of(graph)), 2), 2, 0.5)
    assert_same(server.run(graph).pictures, demo.generate(frames, batch=2, steps=4))
    stock = workflow("stock_ksampler")["4"]["inputs"] | {"steps": 4, "seed": 0, "scheduler": "normal"}
    graph["11"] = node("IVCoTConditioning", qs=["10", 0], qm=["2", 1])
    graph["5"] = node("KSampler", **stock | {"positive": ["11", 0], "negative": ["11", 1], "latent_image": ["11", 2]})
    assert_same(server.run(graph).pictures, demo.generate(frames, steps=4, solver="euler"))
    graph["5"]["inputs"]["latent_image"], graph["12"] = (
        ["12", 0],
        node("EmptyLatentImage", width=64, height=64, batch_size=1),
    )
    assert "2 plans need a latent batch of 2" in server.run(graph).error


def test_layout_then_look(server, demo):
    graph = workflow("layout_then_look")
    layout, look = prompts_of(graph)
    graph["12"]["inputs"]["amount"] = 1  # KSampler draws a batch's noise otherwise than the library does
    expected = demo.generate(look, layout_from=layout, switch=0.6, solver="euler", seed=seed_of(graph, "KSampler"))
    assert_same(server.run(graph).pictures, expected)


def test_saved_queries_pass_between_comfyui_and_the_library(server, demo):
    graph = workflow("save_queries")
    inputs_of(graph, "IVCoTSaveQueries")[0]["filename_prefix"] = "passed/plan"
    pictures = server.run(graph).pictures
    (path,) = (server.base / "output" / "passed").glob("*.queries")
    assert_same(pictures, demo.generate(demo.load_queries(path), seed=seed_of(graph)))
    demo.save_queries(server.base / "input" / "shared.queries", demo.encode("one blue square"))
    graph = workflow("text_to_image") | {"2": node("IVCoTLoadQueries", encoder=["1", 1], file="shared.queries [input]")}
    assert_same(server.run(graph).pictures, demo.generate("one blue square", seed=seed_of(graph)))
    graph["2"]["inputs"]["file"] = "../paths.yaml [input]"
    assert "value_not_in_list" in server.run(graph).error


@pytest.mark.parametrize("prefix", ["", ".", "plans/", "plans//", "plans/.", "plans/deeper/..", "v1.5_2", "%year%/"])
def test_saving_queries_replaces_nothing_whatever_the_prefix(server, prefix):
    def saved(prompt):
        encode = node("IVCoTEncodeCascade", encoder=["1", 1], prompt=prompt)
        save = node("IVCoTSaveQueries", qs=["2", 0], qm=["2", 1], filename_prefix=prefix)
        (file,) = server.run({"1": workflow("save_queries")["1"], "2": encode, "3": save}).outputs["3"]["queries"]
        return server.base / "output" / file["subfolder"] / file["filename"]

    first, second = saved("two red circles"), saved("a blue square")
    assert first.read_bytes() != second.read_bytes()
