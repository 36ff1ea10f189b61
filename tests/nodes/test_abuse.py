"""One real ComfyUI under long, interrupted and hostile use. After each, it must still draw."""

import os
from dataclasses import replace
from random import Random

import pytest
import torch
from comfy_server import assert_same, inputs_of, node, prompts_of, seed_of, workflow

from ivcot_core import IVCoT
from ivcot_core.model.network import Network

SAMPLING = ("IVCoTSanaSampler", "IVCoTDecodePlan", "KSampler")


@pytest.fixture(autouse=True)
def still_usable(server, demo):
    yield
    graph = workflow("text_to_image")
    graph["3"]["inputs"].update(steps=2, seed=Random(os.environ["PYTEST_CURRENT_TEST"]).getrandbits(32))
    assert_same(server.run(graph).pictures, demo.generate(prompts_of(graph), steps=2, seed=seed_of(graph)))


def resident_mb(server):
    import psutil

    return psutil.Process(server.process.pid).memory_info().rss / 1e6


def test_two_hundred_mixed_prompts_leave_memory_flat(server):
    rng, readings = Random(0), []
    for count in range(200):
        graph = workflow(rng.choice(["text_to_image", "stock_ksampler", "swap", "decode_plan", "attention", "steer"]))
        for inputs in inputs_of(graph, "IVCoTEncodeCascade"):
            inputs["prompt"] = f"{rng.randint(1, 5)} {rng.choice(['red', 'blue', 'green'])} squares"
        for inputs in (inputs for kind in SAMPLING for inputs in inputs_of(graph, kind)):
            width, height = rng.choice([(64, 64), (80, 56), (48, 96)])
            inputs.update(seed=count, steps=2, **({"width": width, "height": height} if "width" in inputs else {}))
        if count % 10 == 9:
            graph["2"]["inputs"]["prompt"] = "a cat"
        assert server.run(graph).status == ("execution_error" if count % 10 == 9 else "execution_success")
        readings.append(resident_mb(server))
    print(
        f"resident MB: {min(readings[50:100]):.0f} over prompts 51 to 100, {min(readings[150:]):.0f} over the last 50"
    )
    assert min(readings[150:]) - min(readings[50:100]) < 50  # what the allocator alone swings by


def test_a_scheduler_that_divides_by_zero_is_named_as_the_cause(server):
    assert "as kl_optimal does for one step" in server.run(with_model("demo", "stock_ksampler", steps=1)).error


@pytest.fixture(scope="module")
def heavy_model(server, demo):
    """The demo with 256 MB of unused words, in float16 on disk so that loading has to copy them."""
    network, words = demo.network, "cascade.language_model.embed_tokens.weight"
    part, weights = network.description.language_model, network.state_dict()
    description = replace(network.description, language_model=replace(part, config=part.config | {"vocab_size": 10**6}))
    weights[words] = torch.nn.functional.pad(weights[words], (0, 0, 0, 10**6 - len(weights[words])))
    heavy = Network.assemble(description, network.tokenizer.serialized, weights, "the test")
    IVCoT(heavy, "cpu", torch.float16).save(server.base / "models" / "ivcot" / "heavy.safetensors")
    return "heavy.safetensors"


def with_model(model, name="text_to_image", **sampler):
    graph = workflow(name)
    graph["1"]["inputs"]["model"] = model
    for inputs in (inputs for kind in SAMPLING for inputs in inputs_of(graph, kind)):
        inputs.update(sampler)
    return graph


def test_freeing_gives_the_memory_back(server, heavy_model):
    def freed():
        server.call("/free", {"unload_models": True, "free_memory": True})
        for _ in range(2):  # ComfyUI frees, and collects garbage, between prompts
            server.run({"1": node("EmptyImage", width=8, height=8, batch_size=1, color=0)} | preview)
        return resident_mb(server)

    preview = {"2": node("PreviewImage", images=["1", 0])}
    assert server.run(with_model("demo", steps=1)).pictures
    before = freed()
    assert server.run(with_model(heavy_model, steps=1), previews=True).pictures
    assert resident_mb(server) > before + 200
    assert freed() < before + 50


@pytest.mark.parametrize("name", ["text_to_image", "stock_ksampler", "decode_plan"])
def test_interrupting_and_switching_models_mid_run(server, heavy_model, name):
    def switch():
        if not switched:
            switched.append(server.call("/prompt", {"prompt": with_model(heavy_model, name, steps=2)}))
            server.call("/free", {"unload_models": True})
            server.call("/interrupt", {})

    switched = []
    assert server.run(with_model("demo", name, steps=1000), on_progress=switch).status == "execution_interrupted"
    assert server.run(with_model("demo", name, steps=2)).pictures
    (history,) = server.call(f"/history/{switched[0]['prompt_id']}").values()
    assert history["status"]["status_str"] == "success"


@pytest.mark.parametrize("form", ["../../{}", "../{} [output]", "{base}/{}"])
def test_file_names_cannot_leave_comfyuis_folders(server, demo, form):
    def outside(name):
        return form.format(name, base=server.base)

    demo.save(server.base / "secret.safetensors", overwrite=True)
    demo.save_queries(server.base / "secret.queries", demo.encode("a circle"), overwrite=True)
    assert server.run(with_model(outside("secret.safetensors"))).status == "invalid"
    loading = workflow("text_to_image")
    loading["2"] = node("IVCoTLoadQueries", encoder=["1", 1], file=outside("secret.queries"))
    assert server.run(loading).status == "invalid"
    saving = workflow("save_queries")
    inputs_of(saving, "IVCoTSaveQueries")[0]["filename_prefix"] = outside("escaped")
    assert "outside the output folder" in server.run(saving).error
    assert not list(server.base.parent.glob("escaped*")) + list(server.base.glob("escaped*"))


def test_a_pickle_that_carries_code_is_not_run(server):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(server.base / "ran"),)

    for part in ("InternVL3", "Sana", "dc-ae"):
        (server.base / "models" / "ivcot" / "hostile" / part).mkdir(parents=True)
    torch.save({"meta_queries": Payload()}, server.base / "models" / "ivcot" / "hostile" / "model.pth")
    assert "could run code" in server.run(with_model(os.path.join("hostile", "model.pth"))).error
    assert not (server.base / "ran").exists()
