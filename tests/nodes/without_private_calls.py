"""Load and draw in a ComfyUI that lacks the functions that we wrap. Run in ComfyUI's folder, with `pack` importable."""

import importlib
import sys
from pathlib import Path
from unittest import TestCase

sys.path.insert(0, ".")
importlib.import_module("comfy.options").enable_args_parsing()
torch = importlib.import_module("torch")
sd, lora, hooks, sample = (importlib.import_module(f"comfy.{name}") for name in ("sd", "lora", "hooks", "sample"))
del hooks.create_hook_lora
del sd.load_lora_for_models, lora.model_lora_keys_unet, lora.load_lora, sample.fix_empty_latent_channels
native, sampler, guidance, options = (
    importlib.import_module(f"pack.{name}")
    for name in ("nodes.native", "nodes.native.sampler", "ivcot_core.sampling.guidance", "ivcot_core.sampling.options")
)

with torch.inference_mode():
    with TestCase().assertLogs(level="WARNING") as logged:
        model, encoder, _ = native.load_into_comfy("demo-1", [Path()])
    queries = encoder.encode("two red circles")
    branches = guidance.picture_conditions(queries, encoder.negative(None))
    latents, _ = sampler.sample(model, queries, *branches, torch.zeros(1, 8, 8, 8), 5, options.Options(steps=2))

assert sum("this ComfyUI has no" in line for line in logged.output) == 5
library = importlib.import_module("pack.ivcot_core").IVCoT.load("demo-1", device="cpu")
expected = library.sample("two red circles", seed=5, steps=2)
torch.testing.assert_close(latents * library.description.latent_scale, expected, atol=1e-3, rtol=0)
