"""The exact effects of the stock nodes that depend on the model's latents, timesteps or conditioning."""

# ruff: noqa: F811  (the tests take the imported fixture)

import math
import re

import pytest
from comfy_server import assert_same, node
from stock_graphs import SAMPLERS, distance, rig  # noqa: F401

both_samplers = pytest.mark.parametrize("which", SAMPLERS)
NODE = ["9", 0]


def test_a_compiled_model_draws_the_same_pictures(rig):
    """That backend traces as Inductor does, and needs no compiler."""
    compiled = {"9": rig.filled("TorchCompileModel", backend="cudagraphs")}
    other = {"positive": ["other conditioning", 0]}
    for which, settings in (("ours", {}), ("stock", {}), ("stock", other), ("ours", {"steps": 3, "seed": 1})):
        assert_same(rig.draw(which, compiled, model=NODE, **settings).pictures, rig.draw(which, **settings).pictures)


def test_a_shift_given_as_its_logarithm_is_the_same_shift(rig):
    flux = rig.filled("ModelSamplingFlux", max_shift=math.log(2), base_shift=math.log(2))
    patches = flux, rig.filled("ModelSamplingSD3", shift=2)
    assert_same(*(rig.draw("ours", {"9": patch}, model=NODE).pictures for patch in patches))


@both_samplers
@pytest.mark.parametrize("kind", ["EasyCache", "LazyCache"])
def test_a_cache_skips_steps(rig, which, kind):
    cache = rig.filled(
        kind, reuse_threshold=0.6 if (rig.compression, kind) == (32, "EasyCache") else 0.2
    )  # random weights change fast
    (picture,) = rig.draw(which, {"9": cache}, model=NODE, steps=20).pictures
    assert int(re.findall(rf"{kind} - skipped (\d+)/20", (rig.server.base / "log.txt").read_text("utf-8"))[-1]) > 0
    assert distance(picture, *rig.draw(which, steps=20).pictures) < 8


@pytest.mark.parametrize(("first", "second"), [("ours", "ours"), ("ours", "stock"), ("stock", "ours")])
def test_a_noise_mask_protects_its_half_through_two_samplers(rig, first, second):
    nodes = {
        "masked": rig.filled("SetLatentNoiseMask"),
        "first": rig.sampler(first, latent=["masked", 0]),
        "second": rig.sampler(second, latent=["first", 0], seed=1),
    }

    def half(latent, index):
        side = rig.size // rig.compression // 2
        cut = node("LatentCut", samples=[latent, 0], dim="x", index=index * side, amount=side)
        return rig.decode(nodes | {"9": cut}, NODE).pictures

    assert_same(half("second", 1), half("latent", 1))
    assert half("second", 0) != half("first", 0) != half("latent", 0)


@both_samplers
def test_a_latent_taken_from_a_batch_keeps_its_noise_through_two_samplers(rig, which):
    def twice(latent):
        nodes = {
            "batch": rig.filled("EmptyLatentImage", batch_size=3),
            "third": node("LatentFromBatch", samples=["batch", 0], batch_index=2, length=1),
            "first": rig.sampler(which, latent=[latent, 0], steps=2),
        }
        return rig.draw(which, nodes, latent=["first", 0], denoise=0.7, seed=1, steps=2).pictures

    assert_same(twice("third"), twice("batch")[2:])


@both_samplers
@pytest.mark.parametrize(
    "kind",
    ["EmptyLatentImage", "EmptySD3LatentImage", "EmptyFlux2LatentImage", "EmptyChromaRadianceLatentImage"],
)
def test_an_empty_latent_gives_its_size_whether_or_not_it_states_its_compression(rig, which, kind):
    size = (128, 96) if rig.compression == 32 else (96, 48)
    scale = 2 if size[1] < 64 else 1  # some of these nodes have a least size
    nodes = {
        "large": rig.filled(kind, width=size[0] * scale, height=size[1] * scale),
        "9": node("LatentUpscaleBy", samples=["large", 0], upscale_method="area", scale_by=1 / scale),
        "bare": node("RebatchLatents", latents=NODE, batch_size=1),
    }
    for latent in (NODE, ["bare", 0]):
        assert rig.draw(which, nodes, latent=latent, steps=1).pictures[0].size == size


@both_samplers
@pytest.mark.parametrize("kind", ["LatentUpscale", "LatentCrop", "LatentComposite", "LatentCompositeMasked"])
def test_lengths_in_pixels_are_right_or_refused(rig, which, kind):
    nodes = {"9": rig.filled(kind, **({"x": 32} if "Composite" in kind else {}))}
    for result in (rig.draw(which, nodes, latent=NODE, denoise=0.5, steps=1), rig.decode(nodes, NODE)):
        if rig.compression == 8:
            assert result.pictures[0].size == rig.picture.size
        else:
            assert "4 times too large" in result.error


@both_samplers
def test_the_miniature_refuses_the_default_empty_latent(rig, which):
    nodes = {"9": node("EmptyLatentImage", width=512, height=512, batch_size=1)}
    result = rig.draw(which, nodes, latent=NODE, steps=1)
    assert "cannot count at 512 x 512" in result.error if rig.file == "demo" else result.pictures[0].size == (512, 512)


def test_tiled_encoding_leaves_no_seam(rig):
    nodes = {"large": node("ImageScaleBy", image=["picture", 0], upscale_method="area", scale_by=2.0)}
    encoders = (
        rig.filled(kind, pixels=["large", 0], **tile)
        for kind, tile in (("VAEEncode", {}), ("VAEEncodeTiled", {"tile_size": 64, "overlap": 0}))
    )
    assert_same(*(rig.decode(nodes | {"9": encoder}, NODE).pictures for encoder in encoders))


@pytest.mark.parametrize("side", [0, 1])
def test_an_area_in_pixels_is_that_share_of_the_picture(rig, side):
    size = 2 * rig.size  # the node takes no less than 64 pixels

    def drawn(area):
        nodes = {
            "large": node("LatentUpscaleBy", samples=["latent", 0], upscale_method="nearest-exact", scale_by=2.0),
            "area": area,
            "9": node("ConditioningCombine", conditioning_1=["area", 0], conditioning_2=["other conditioning", 0]),
        }
        return rig.draw("stock", nodes, positive=NODE, latent=["large", 0], denoise=0.7, steps=3)

    def in_percent(x):
        return drawn(rig.filled("ConditioningSetAreaPercentage", width=0.5, height=1.0, x=x)).pictures

    def in_pixels(x):
        return drawn(rig.filled("ConditioningSetArea", width=size // 2, height=size, x=x))

    assert in_pixels(side * size // 2).pictures == in_percent(side / 2) != in_percent((1 - side) / 2)
    assert "outside the picture" in in_pixels(size).error


def test_where_no_positive_applies_the_negative_is_drawn_unguided(rig):
    never = rig.filled("ConditioningSetTimestepRange", start=1.0, end=1.0)
    expected = rig.draw("stock", positive=["conditioning", 1]).pictures
    assert_same(rig.draw("stock", {"9": never}, positive=NODE).pictures, expected)


def test_steering_follows_the_nodes_that_edit_a_conditioning(rig):
    plain, other, steered = ["conditioning", 0], ["other conditioning", 0], ["steered", 0]
    nodes = {
        "steer": rig.filled("IVCoTSteerStructure", qs=["queries", 0], weight=3.0, guidance=2.0),
        "steered": node("IVCoTConditioning", qs=["steer", 0], qm=["queries", 1]),
    }

    def drawn(kind, **inputs):
        return rig.draw("stock", nodes | {"9": node(kind, **inputs)}, positive=NODE)

    def average(to, towards):
        inputs = {"conditioning_to": to, "conditioning_from": towards, "conditioning_to_strength": 0.0}
        return drawn("ConditioningAverage", **inputs).pictures

    alone = rig.draw("stock", nodes, positive=steered).pictures
    assert alone != rig.draw("stock").pictures
    assert_same(*(drawn("ConditioningZeroOut", conditioning=c).pictures for c in (steered, plain)))
    assert_same(average(steered, other), rig.draw("stock", positive=other).pictures)
    assert_same(average(other, steered), alone)
    for multiplier, expected in ((1.0, alone), (0.0, drawn("ConditioningZeroOut", conditioning=plain).pictures)):
        assert_same(drawn("ConditioningMultiply", conditioning=steered, multiplier=multiplier).pictures, expected)
    assert drawn("ConditioningConcat", conditioning_to=steered, conditioning_from=other).pictures
    assert "second is steered" in drawn("ConditioningConcat", conditioning_to=other, conditioning_from=steered).error


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("BasicGuider", {}),
        ("CFGGuider", {"cfg": 4.5}),
        ("DualCFGGuider", {"cfg_cond2_negative": 4.5, "cond2": ["conditioning", 0]}),
        ("DualModelGuider", {"cfg": 4.5, "negative": ["conditioning", 1]}),
        ("PerpNegGuider", {"cfg": 4.5, "empty_conditioning": ["conditioning", 1]}),
    ],
)
def test_guiders_draw_what_ksampler_does(rig, kind, inputs):
    sampler = rig.filled("SamplerCustomAdvanced", latent_image=["conditioning", 2])
    found = rig.decode({"guider": rig.filled(kind, **inputs), "9": sampler}, NODE).pictures
    assert_same(found, rig.draw("stock", cfg=4.5 if inputs else 1.0).pictures)


def test_model_save_points_to_a_way_that_works(rig):
    changed = {"9": rig.filled("UNetCrossAttentionMultiply", v=0.5)}
    assert "No loader could read" in rig.server.run(rig.sources() | {"1": rig.filled("ModelSave")}).error
    assert not list((rig.server.base / "output").glob("diffusion_models/*"))
    extraction = {
        "difference": rig.filled("ModelMergeSubtract", model1=NODE),
        "1": rig.filled("LoraSave", model_diff=["difference", 0], lora_type="full_diff", filename_prefix=f"{rig.size}"),
    }
    assert not rig.server.run(rig.sources() | changed | extraction).error
    (loras := rig.server.base / "models" / "loras").mkdir(exist_ok=True)
    saved = max((rig.server.base / "output").glob(f"{rig.size}_*.safetensors"))
    loader = node(
        "LoraLoaderModelOnly", model=["0", 0], lora_name=saved.rename(loras / saved.name).name, strength_model=1.0
    )
    expected, found = (rig.draw("ours", nodes, model=NODE).pictures[0] for nodes in (changed, {"9": loader}))
    assert distance(found, expected) < distance(found, *rig.draw("ours").pictures) / 10


def test_train_lora_moves_pictures_towards_its_own_and_leaves_the_model(rig):
    plain = rig.draw("ours").pictures
    nodes = {
        "train": rig.filled("TrainLoraNode", steps=12, learning_rate=0.003),
        "9": rig.filled("LoraModelLoader", lora=["train", 0]),
    }
    (target,) = rig.decode({}, ["latent", 0]).pictures
    assert distance(*rig.draw("ours", nodes, model=NODE).pictures, target) < distance(*plain, target)
    assert_same(rig.draw("ours", cfg=4.5001).pictures, plain)  # another value, so that it is not the cached picture


def test_models_of_two_sizes_are_not_merged(rig):
    nodes = {
        "2": node("IVCoTLoad", model="demo-base"),
        "9": rig.filled("ModelMergeSimple", model2=["2", 0], ratio=0.5),
    }
    result = rig.draw("stock", nodes, model=NODE)
    assert result.pictures != rig.draw("stock").pictures if rig.file == "demo" else "different sizes" in result.error


@both_samplers
def test_differential_diffusion_opens_a_grey_mask_late(rig, which):
    nodes = {
        "grey": node("SolidMask", value=0.1, width=rig.size, height=rig.size),
        "masked": rig.filled("SetLatentNoiseMask", mask=["grey", 0]),
        "9": rig.filled("DifferentialDiffusion"),
    }
    late, blended = (rig.draw(which, nodes, model=model, latent=["masked", 0]).pictures for model in (NODE, None))
    (start,) = rig.decode({}, ["latent", 0]).pictures
    assert late != blended
    assert distance(*late, start) < distance(*rig.plain[which], start) / 2


def test_nodes_that_make_a_lora_refuse_int8_weights(rig):
    quantised = {"0": node("IVCoTLoad", model=rig.file, int8=True)}
    assert rig.draw("ours", quantised).pictures  # and so ComfyUI has no need to load it again
    extracting = {"1": rig.filled("LoraSave", model_diff=["0", 0], filename_prefix="int8")}
    training = {"train": rig.filled("TrainLoraNode", steps=1), "1": rig.filled("SaveLoRA", lora=["train", 0])}
    for nodes in (extracting, training):
        assert "Turn off int8" in rig.server.run(rig.sources() | quantised | nodes).error
    assert not list((rig.server.base / "output").glob("int8*"))
