"""Layout from Drawing behind the stock Load Image reads a file as the library does."""

import numpy as np
import pytest
from comfy_server import ROOT, assert_same, inputs_of, node, prompts_of, seed_of, workflow
from PIL import Image, ImageOps

from ivcot_core.images import to_images
from ivcot_core.sampling.drawing import silhouettes

SAMPLE = Image.open(ROOT / "workflows" / "input" / "ivcot_three_circles.png").convert("L")
PAGES = {
    "on paper": SAMPLE,
    "on transparency": Image.merge("LA", [Image.new("L", SAMPLE.size), ImageOps.invert(SAMPLE)]),
    "by the mask pen": Image.merge("LA", [Image.new("L", SAMPLE.size, 255), SAMPLE.point(lambda v: 77 + 0.7 * v)]),
}


def with_page(server, name):
    graph = workflow("from_drawing")
    PAGES[name].convert("RGBA").save(server.base / f"input/{name}.png")
    inputs_of(graph, "LoadImage")[0]["image"] = f"{name}.png"
    return graph


@pytest.mark.parametrize("name", PAGES)
def test_a_drawing_is_followed_and_shown(server, demo, name):
    result = server.run(graph := with_page(server, name))
    assert_same(result.pictures, demo.generate(*prompts_of(graph), drawing=PAGES[name], seed=seed_of(graph)))
    (meant,), (understood,) = to_images(silhouettes(SAMPLE, demo.description, None, None)), result.shown["4"]
    assert (np.abs(np.asarray(understood, int) - meant) > 1).mean() < 0.01
    assert "Objects go where it is grey. 64 x 64 px, denoise 0.20." in result.texts


@pytest.mark.parametrize("name", ["on transparency", "by the mask pen"])
def test_lines_that_are_only_in_the_mask_ask_for_it(server, name):
    graph = with_page(server, name)
    del graph["4"]["inputs"]["mask"]
    assert server.run(graph).error.strip().endswith("Connect that to this node's mask.")


def test_one_mask_serves_a_batch_of_pages_of_another_size(server):
    graph = with_page(server, "by the mask pen")
    graph["30"] = node("EmptyImage", width=200, height=200, batch_size=2, color=0)
    graph["4"]["inputs"]["drawing"] = ["30", 0]
    first, second = server.run(graph).shown["4"]
    assert first == second
    assert first.getpixel((32, 32)) < first.getpixel((5, 5))


def test_the_template_runs_on_a_model_of_openunis_kind(server, sana15, placed_openuni):
    graph = workflow("from_drawing")
    graph["1"]["inputs"]["model"] = "openuni-l-1024"
    expected = sana15.model.generate(*prompts_of(graph), drawing=SAMPLE, seed=seed_of(graph))
    assert_same(server.run(graph).pictures, expected)
