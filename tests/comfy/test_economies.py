"""What a real ComfyUI does with the models when memory is short or bfloat16 is missing, and with the fast preset."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from comfy_server import ROOT, assert_same, prompts_of, seed_of, workflow


def test_partial_loading_tiling_and_a_card_without_bfloat16(comfyui_path, tmp_path):
    (tmp_path / "pack").symlink_to(ROOT)
    flags = ["--cpu", "--fp16-unet", "--fp16-vae", "--fp16-text-enc"]
    command = [sys.executable, Path(__file__).with_name("partial_loading.py"), *flags]
    subprocess.run(command, cwd=comfyui_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)


@pytest.mark.parametrize("steps", [0, 3])
def test_the_fast_preset_is_the_librarys(server, demo, steps):
    graph = workflow("text_to_image")
    graph["3"]["inputs"].update(preset="fast", steps=steps)
    expected = demo.generate(prompts_of(graph), seed=seed_of(graph), preset="fast", steps=steps or None)
    assert_same(server.run(graph).pictures, expected)
