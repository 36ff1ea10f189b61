"""Sana LoRAs, as their trainers save them, through the stock loaders of a real ComfyUI."""

import re

import pytest
import torch
from comfy_server import assert_same, inputs_of, node, workflow
from diffusers import SanaPipeline, SanaTransformer2DModel
from peft import LoKrConfig, LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file
from stock_graphs import distance

from ivcot_core import IVCoT

PROMPT, STEPS = "three red circles", 6
TARGETS = ["to_q", "to_k", "to_v", "to_out.0", "conv_point"]
LOADERS = ("hook", "plain", "bypass")


@pytest.fixture
def loras(server):
    (folder := server.base / "models" / "loras").mkdir(exist_ok=True)
    return folder


def adapted(demo, config=LoraConfig, spread=0.1, **settings):
    torch.manual_seed(0)
    sana = SanaTransformer2DModel.from_config(demo.description.transformer)
    sana.load_state_dict(demo.network.denoiser.transformer.state_dict())
    model = get_peft_model(sana, config(r=4, target_modules=TARGETS, **settings))
    for name, weight in model.named_parameters():
        if "lora_B" in name or "lokr_w1" in name:
            torch.nn.init.normal_(weight, std=spread if "lora_B" in name else 0.3)
    return model


def merged_by_peft(model):
    merged = IVCoT.load("demo", device="cpu")
    merged.network.denoiser.transformer.load_state_dict(model.merge_and_unload().state_dict())
    return merged


def graph_with(lora, name="text_to_image", **load):
    graph = workflow(name)
    graph["1"]["inputs"].update(load)
    graph["2"]["inputs"]["prompt"] = PROMPT
    (sampler,) = (n["inputs"] for n in graph.values() if n["class_type"].endswith("Sampler"))
    sampler.update(
        seed=0, steps=STEPS, **({"sampler_name": "euler", "scheduler": "normal"} if "scheduler" in sampler else {})
    )
    if lora:
        sampler["model"] = ["lora", 0]
        graph["lora"] = node("LoraLoaderModelOnly", model=["1", 0], lora_name=lora, strength_model=1.0)
    return graph


@pytest.mark.parametrize(("name", "solver"), [("text_to_image", "dpm++"), ("stock_ksampler", "euler")])
def test_a_peft_lora_applies_and_then_leaves_no_trace(server, demo, loras, name, solver):
    model = adapted(demo, lora_alpha=4)
    model.save_pretrained(loras / name)
    plain, expected = (m.generate(PROMPT, steps=STEPS, solver=solver) for m in (demo, merged_by_peft(model)))
    assert plain != expected
    for lora, pictures in ((None, plain), (f"{name}/adapter_model.safetensors", expected), (None, plain)):
        assert_same(server.run(graph_with(lora, name)).pictures, pictures)


@pytest.mark.parametrize("rslora", [False, True])
def test_a_diffusers_lora_has_the_strength_that_its_header_gives(server, demo, loras, rslora):
    model = adapted(demo, lora_alpha=6, alpha_pattern={"attn2.to_v": 1}, use_rslora=rslora)
    layers = {name.removeprefix("base_model.model."): w for name, w in get_peft_model_state_dict(model).items()}
    file, settings = f"diffusers {rslora}.safetensors", model.peft_config["default"].to_dict()
    SanaPipeline.save_lora_weights(loras, layers, weight_name=file, transformer_lora_adapter_metadata=settings)
    expected = merged_by_peft(model).generate(PROMPT, steps=STEPS, solver="euler")
    for loader in LOADERS:
        assert_same(server.run(through(loader, file)).pictures, expected)


def through(loader, lora, **load):
    """The stock_ksampler workflow with a LoRA from one of the three kinds of loader."""
    graph = graph_with(None if loader == "hook" else lora, "stock_ksampler", **load)
    (sampler,) = inputs_of(graph, "KSampler")
    if loader == "bypass":
        graph["lora"]["class_type"] = "LoraLoaderBypassModelOnly"
    elif loader == "hook":
        graph["hook"] = node("CreateHookLoraModelOnly", lora_name=lora, strength_model=1.0)
        branches = {"positive_NEW": sampler["positive"], "negative_NEW": sampler["negative"], "hooks": ["hook", 0]}
        graph["hooked"] = node("PairConditioningSetProperties", **branches, strength=1.0, set_cond_area="default")
        sampler.update(positive=["hooked", 0], negative=["hooked", 1])
    return graph


@pytest.mark.parametrize(
    ("config", "prefix"),
    [(LoraConfig, None), (LoKrConfig, None), (LoKrConfig, "lycoris_"), (LoraConfig, "lora_transformer_")],
)
def test_every_loader_reads_each_trainers_names(server, demo, loras, config, prefix):
    model = adapted(demo, config, **{"lora_alpha" if config is LoraConfig else "alpha": 4})
    weights, file = get_peft_model_state_dict(model), f"{config.__name__} {prefix}.safetensors"
    if prefix:
        parts = {name: re.fullmatch(r"base_model\.model\.(.+)\.(lo(?:ra|kr)_.+)", name).groups() for name in weights}
        weights = {
            f"{prefix}{layer.replace('.', '_')}.{part.replace('_A', '_down').replace('_B', '_up')}": weights[name]
            for name, (layer, part) in parts.items()
        }
    save_file(weights, loras / file)
    plain, expected = (m.generate(PROMPT, steps=STEPS, solver="euler") for m in (demo, merged_by_peft(model)))
    assert distance(*plain, *expected) > 0.5
    for loader in LOADERS:
        assert_same(server.run(through(loader, file)).pictures, expected)
    assert_same(server.run(through("plain", None)).pictures, plain)


def test_every_loader_changes_int8_weights_as_it_does_exact_ones(server, demo, loras):
    adapted(demo, spread=0.4, lora_alpha=4).save_pretrained(loras / "int8")
    file = "int8/adapter_model.safetensors"
    plain, expected = (server.run(through("plain", lora)).pictures for lora in (None, file))
    for loader in (*LOADERS, "hook"):
        found = server.run(through(loader, file, int8=True)).pictures
        assert distance(*found, *expected) < distance(*plain, *expected) / 2, loader


def test_a_lora_also_changes_fp8_weights(server, demo, loras):
    adapted(demo, lora_alpha=16).save_pretrained(loras / "strong")
    plain, patched = (server.run(graph_with(f, fp8=True)).pictures for f in (None, "strong/adapter_model.safetensors"))
    assert_same(plain, IVCoT.load("demo", device="cpu", fp8=True).generate(PROMPT, steps=STEPS))
    assert distance(*patched, *plain) > 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("transformer.transformer_blocks.0.attn1.to_q.lora_A.weight", "another size of Sana"),
        ("lycoris_transformer_blocks_0_attn1_to_q.lokr_w1", "another size of Sana"),
        ("transformer.single_transformer_blocks.0.attn.to_q.lora_A.weight", "No layer of this LoRA"),
        ("base_model.model.transformer_blocks.0.attn1.to_q.lora_magnitude_vector", "DoRA"),
    ],
)
def test_a_lora_that_cannot_apply_is_an_error_in_every_loader(server, loras, name, message):
    save_file({name: torch.ones(4, 2240)}, loras / f"{name}.safetensors")
    for loader in LOADERS:
        assert message in server.run(through(loader, f"{name}.safetensors")).error
