"""The nodes' options and failures in a real ComfyUI."""

import io
from pathlib import Path

import pytest
import torch
from comfy_server import assert_same, node, workflow
from PIL import Image
from safetensors.torch import save_file
from stock_graphs import distance

from ivcot_core import IVCoT
from ivcot_core.loading.catalog import DEMO_1_FILE

PROMPT = "three red circles"


def text_to_image(model="demo", prompt=PROMPT, **sampler):
    graph = workflow("text_to_image")
    graph["1"]["inputs"]["model"], graph["2"]["inputs"]["prompt"] = model, prompt
    graph["3"]["inputs"].update({"seed": 0, **sampler})
    return graph


def from_picture(server, picture, **sampler):
    picture.save(server.base / "input" / "start.png")
    start = {"10": node("LoadImage", image="start.png"), "11": node("VAEEncode", pixels=["10", 0], vae=["1", 2])}
    return text_to_image(latent=["11", 0], **sampler) | start


@pytest.fixture(scope="module")
def installed_base(server, base_file):
    """In the folder that extra_model_paths.yaml names."""
    (server.base / "extra" / "my run").mkdir()
    (server.base / "extra" / "my run" / "model.safetensors").symlink_to(base_file)
    return str(Path("my run", "model.safetensors"))


def test_everything_has_a_tooltip(server):
    ours = {name: info for name, info in server.call("/object_info").items() if name.startswith("IVCoT")}
    assert len(ours) == 19
    for info in ours.values():
        inputs = info["input"]["required"] | info["input"].get("optional", {})
        assert all(
            [info["description"], *info["output_tooltips"], *(options["tooltip"] for _, options in inputs.values())]
        )


@pytest.mark.parametrize("words", ["prompt", "text encode"])
def test_a_search_for_the_usual_words_finds_the_encoder(server, words):
    assert words in server.call("/object_info/IVCoTEncodeCascade")["IVCoTEncodeCascade"]["search_aliases"]


def test_qs_and_qm_cannot_be_cross_wired(server):
    assert "return_type_mismatch" in server.run(text_to_image(qs=["2", 1], qm=["2", 0])).error


@pytest.mark.parametrize(
    "options",
    [{"width": 96, "height": 48, "batch": 3}, {"cfg": 1.0, "steps": 7}, {"negative": "a square", "seed": 2**64 - 1}],
)
def test_sampler_options_mean_what_the_librarys_do(server, demo, options):
    assert_same(server.run(text_to_image(**options)).pictures, demo.generate(PROMPT, **options))


def test_an_empty_prompt_box_is_the_unconditional_text(server, demo):
    assert_same(server.run(text_to_image(prompt=" \n")).pictures, demo.generate(None))


def test_a_stock_empty_latent_and_tiled_decoding_work(server, demo):
    graph = workflow("stock_ksampler") | {"9": node("EmptyLatentImage", width=80, height=56, batch_size=2)}
    graph["4"]["inputs"].update(latent_image=["9", 0], seed=0, scheduler="normal")
    tiling = {"tile_size": 512, "overlap": 64, "temporal_size": 64, "temporal_overlap": 8}
    graph["5"] = node("VAEDecodeTiled", **graph["5"]["inputs"], **tiling)
    expected = demo.generate(graph["2"]["inputs"]["prompt"], width=80, height=56, batch=2, solver="euler")
    assert_same(server.run(graph).pictures, expected)


def test_denoise_decides_how_much_of_the_start_picture_stays(server, demo):
    (start,) = demo.generate("one blue square")
    distances = [distance(*server.run(from_picture(server, start, denoise=d)).pictures, start) for d in (0, 0.02, 1)]
    assert distances[0] < min(2, distances[1]) and distances[1] < distances[2] / 3


def test_a_mask_keeps_what_it_does_not_cover(server, demo):
    (start,) = demo.generate("five blue squares")
    left = Image.new("RGB", (64, 64))
    left.paste("white", (0, 0, 32, 64))
    left.save(server.base / "input" / "left.png")
    graph = from_picture(server, start, mask=["12", 0]) | {"12": node("LoadImageMask", image="left.png", channel="red")}
    (picture,) = server.run(graph).pictures
    kept, redrawn = (distance(picture.crop(box), start.crop(box)) for box in ((40, 0, 64, 64), (0, 0, 32, 64)))
    assert kept < 4 < 8 < redrawn
    assert_same([picture], demo.generate(PROMPT, image=start, mask=left))


def test_a_soft_mask_with_the_fast_preset_and_a_batch_draws_as_the_library_does(server, demo):
    (start,) = demo.generate("five blue squares", steps=4)
    (ramp := Image.linear_gradient("L").resize(start.size).convert("RGB")).save(server.base / "input" / "ramp.png")
    options = {"preset": "fast", "steps": 6, "batch": 2, "denoise": 0.6}
    graph = from_picture(server, start, mask=["12", 0], **options)
    graph["12"] = node("LoadImageMask", image="ramp.png", channel="red")
    assert_same(server.run(graph).pictures, demo.generate(PROMPT, image=start, mask=ramp, **options))


def test_progress_arrives_with_previews_in_the_pictures_colours(server):
    result = server.run(text_to_image(prompt="one red square", seed=11), previews=True)
    assert result.progress == list(range(1, 21))
    (picture,), last = result.pictures, Image.open(io.BytesIO(result.previews[-1]))
    assert distance(last.resize(picture.size, Image.Resampling.BOX), picture) < 3


def test_a_new_seed_reruns_only_sampler_and_decoder(server):
    server.run(text_to_image(seed=20, steps=2))
    assert sorted(server.run(text_to_image(seed=21, steps=2)).cached) == ["1", "2"]


def test_an_interrupt_stops_sampling_and_leaves_the_model_sound(server, demo):
    result = server.run(text_to_image(steps=1000, batch=4), on_progress=lambda: server.call("/interrupt", {}))
    assert result.status == "execution_interrupted"
    assert max(result.progress) < 1000
    server.call("/free", {"unload_models": True})
    assert_same(server.run(text_to_image(seed=30)).pictures, demo.generate(PROMPT, seed=30))


def test_a_lora_is_not_hidden_by_keys_computed_earlier(server):
    model, layer = IVCoT.load("demo", device="cpu"), "denoiser.transformer.transformer_blocks.1.attn2.to_v"
    weight = model.network.get_parameter(f"{layer}.weight")
    (server.base / "models" / "loras").mkdir(exist_ok=True)
    save_file(
        {f"diffusion_model.{layer}.diff": weight.clone()}, server.base / "models" / "loras" / "double.safetensors"
    )
    plain = server.run(text_to_image()).pictures
    graph = text_to_image()
    graph["3"]["inputs"]["model"] = ["9", 0]
    graph["9"] = node("LoraLoaderModelOnly", model=["1", 0], lora_name="double.safetensors", strength_model=1.0)
    weight.mul_(2)
    patched = server.run(graph).pictures
    assert_same(patched, model.generate(PROMPT))
    assert distance(*patched, *plain) > 0.1


def test_a_checkpoint_in_an_extra_folder_draws_but_cannot_swap(server, base_file, installed_base):
    expected = IVCoT.load(base_file, device="cpu").generate("a cat")
    assert_same(server.run(text_to_image(installed_base, "a cat")).pictures, expected)
    for name in ("swap", "perturb"):
        graph = workflow(name)
        graph["1"]["inputs"]["model"] = installed_base
        assert "needs structural queries" in server.run(graph).error


@pytest.mark.parametrize("wires", [{"qs": ["9", 0]}, {"qs": ["9", 0], "qm": ["9", 1]}])
def test_queries_of_another_model_are_refused(server, installed_base, wires):
    other = {
        "8": node("IVCoTLoad", model=installed_base),
        "9": node("IVCoTEncodeCascade", encoder=["8", 1], prompt="x"),
    }
    assert "come from another model" in server.run(text_to_image(**wires) | other).error


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (text_to_image(prompt="a cat"), "does not know 'cat'"),
        (text_to_image(negative="blurry"), "The negative prompt: This model is a miniature"),
        (text_to_image(width=512, height=512), "cannot count at 512 x 512"),
        (text_to_image(width=70), "multiple of 8"),
        (text_to_image(denoise=0.5), "needs a start latent"),
        (text_to_image("openuni-b-512"), "Could not download"),
    ],
)
def test_mistakes_get_a_clear_message(server, graph, message):
    assert message in server.run(graph).error


def test_a_truncated_checkpoint_is_reported_and_loads_once_mended(server):
    path, content = server.base / "models" / "ivcot" / "copy.safetensors", DEMO_1_FILE.read_bytes()
    path.write_bytes(content[:-100])
    assert "cut short" in server.run(text_to_image(path.name)).error
    path.write_bytes(content)
    assert_same(server.run(text_to_image(path.name)).pictures, IVCoT.load("demo-1", device="cpu").generate(PROMPT))


@pytest.mark.parametrize("name", ["text_to_image", "stock_ksampler"])
def test_non_finite_latents_are_an_error_in_both_samplers(server, name):
    model = IVCoT.load("demo", device="cpu")
    model.network.denoiser.transformer.proj_out.bias[0] = torch.nan
    model.save(server.base / "models" / "ivcot" / f"{name}.safetensors")
    graph = workflow(name)
    graph["1"]["inputs"]["model"] = f"{name}.safetensors"
    assert "Sampling produced NaN" in server.run(graph).error


def test_the_log_has_no_false_warning(server):
    assert server.run(text_to_image()).pictures
    assert "No VAE weights" not in (server.base / "log.txt").read_text()
