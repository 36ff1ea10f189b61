"""What a real ComfyUI does with the models when memory is short or bfloat16 is missing, and with the fast preset."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from comfy_server import ROOT, assert_same, prompts_of, seed_of, workflow


@pytest.mark.parametrize("script", ["partial_loading.py", "grouped_sampling.py", "without_private_calls.py"])
def test_in_a_comfyui_that_lacks_memory_bfloat16_or_a_private_function(comfyui_path, tmp_path, script):
    (tmp_path / "pack").symlink_to(ROOT)
    flags = ["--cpu", "--fp16-unet", "--fp16-vae", "--fp16-text-enc"]
    command = [sys.executable, Path(__file__).with_name(script), *flags]
    subprocess.run(command, cwd=comfyui_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)


@pytest.mark.parametrize("steps", [0, 3])
def test_the_fast_preset_is_the_librarys(server, demo, steps):
    graph = workflow("text_to_image")
    graph["3"]["inputs"].update(preset="fast", steps=steps)
    expected = demo.generate(prompts_of(graph), seed=seed_of(graph), preset="fast", steps=steps or None)
    assert_same(server.run(graph).pictures, expected)


def test_the_stock_tiled_decoder_leaves_no_seam(server, demo):
    graph = workflow("text_to_image")
    graph["3"]["inputs"].update(width=112, height=40, steps=2)
    graph["4"]["class_type"] = "VAEDecodeTiled"
    graph["4"]["inputs"].update(tile_size=64, overlap=0, temporal_size=64, temporal_overlap=8)
    expected = demo.generate(prompts_of(graph), seed=seed_of(graph), width=112, height=40, steps=2)
    assert_same(server.run(graph).pictures, expected)
