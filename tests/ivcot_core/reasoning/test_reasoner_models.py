"""What the reasoners accept in a config, and what they see of a picture."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage

from ivcot_core import IVCoTError
from ivcot_core.loading.catalog import DEMO_REASONER_FOLDER
from ivcot_core.reasoning import Reasoner
from ivcot_core.reasoning.models.margins import crop_margins

# What LaViDa's trainer adds to a config with the arguments of its own scripts, and LLaDA's other ways to say the same.
AS_TRAINED = {
    "mm_spatial_pool_stride": None,
    "mm_spatial_pool_mode": "bilinear",
    "mm_newline_position": "grid",
    "mm_patch_merge_type": "spatial_unpad",
    "mm_pooler_ratio": 2,
    "mm_projector_type": "mlp2x_gelu",
    "mm_resampler_type": None,
    "mm_use_im_start_end": False,
    "mm_vision_select_layer": -2,
    "mm_vision_tower": "/data/siglip-so400m-patch14-384",
    "image_crop_resolution": None,
    "image_split_resolution": None,
    "include_qkv_bias": None,
    "multi_query_attention": None,
    "n_kv_heads": None,
}


def changed_copy(source, folder, changes, without=()):
    shutil.copytree(source, folder)
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps({key: config[key] for key in config.keys() - set(without)}))
    return folder


@pytest.mark.parametrize("changes", [AS_TRAINED, {"mm_spatial_pool_stride": 4}])
def test_fields_that_pictures_ignore_change_nothing(reasoner, circles, tmp_path, changes):
    changed = Reasoner.load(changed_copy(DEMO_REASONER_FOLDER, tmp_path / "model", changes), device="cpu")
    assert changed.match(circles[2], "two red circles") == reasoner.match(circles[2], "two red circles")


@pytest.mark.parametrize(
    ("changes", "without", "message"),
    [
        ({"alibi": True}, (), "sets alibi to True"),
        ({"weight_tying": True}, (), "sets weight_tying to True"),
        ({"image_aspect_ratio": "square", "image_grid_pinpoints": None}, (), "only 'anyres' is supported"),
        ({"mm_projector_type": "pooler"}, (), "sets mm_projector_type"),
        ({"image_grid_pinpoints": []}, (), "image_grid_pinpoints"),
        ({"n_heads": "many"}, (), "n_heads"),
        ({"n_layers": 10**9}, (), "the limit is 256 layers"),
        ({"mask_token_id": 10**6}, (), "mask_token_id"),
        ({}, ("image_grid_pinpoints",), "neither LaViDa nor MMaDA"),  # as LLaDA itself, which cannot see
    ],
)
def test_a_config_is_refused_before_any_weights_are_fetched(hub, tmp_path, changes, without, message):
    hub.publish("someone/reasoner", changed_copy(DEMO_REASONER_FOLDER, tmp_path / "model", changes, without))
    with pytest.raises(IVCoTError, match=message):
        Reasoner.load("someone/reasoner", models_dir=tmp_path / "models", device="cpu")
    assert {name for _, name, _ in hub.downloads} == {"config.json", "tokenizer.json"}


@pytest.mark.parametrize("tall", [False, True])
def test_mmada_can_see_the_ends_of_an_oblong_picture(reference, tall):
    network = Reasoner.load(reference / "dmllm" / "mmada" / "model", device="cpu").network
    plain, marked = (Image.new("RGB", (1344, 768), "white") for _ in range(2))
    ImageDraw.Draw(marked).ellipse((20, 280, 220, 480), "red")
    pair = [picture.transpose(Image.Transpose.TRANSPOSE) if tall else picture for picture in (plain, marked)]
    assert torch.equal(*(network.look(picture) for picture in pair))
    assert not torch.equal(*(network.look(picture, whole=True) for picture in pair))
    assert network.crop_box(pair[0].size) == ((0, 288, 768, 1056) if tall else (288, 0, 1056, 768))
    assert network.crop_box((768, 768)) is None


@given(st.integers(400, 1600), st.integers(400, 1600), st.integers(20, 60), st.randoms(use_true_random=False))
def test_cropped_margins_keep_figures_apart_large_and_unstretched(width, height, side, rng):
    page, count = Image.new("RGB", (width, height), (240, 232, 215)), rng.randint(1, 5)
    for cell in rng.sample(range(25), count):
        x, y = 5 + cell % 5 * width // 5, 5 + cell // 5 * height // 5
        page.paste("blue", (x, y, x + side, y + side))
    boxes = ndimage.find_objects(ndimage.label(np.asarray(crop_margins(page, 64))[..., 0] < 120)[0])
    sizes = np.array([[axis.stop - axis.start for axis in box] for box in boxes])
    assert (len(boxes), sizes.min() >= 8, np.ptp(sizes) <= 2) == (count, True, True)


@given(st.sampled_from([1, 2, 63, 30000]), st.sampled_from([1, 3, 300]), st.randoms(use_true_random=False))
def test_any_picture_has_a_view(width, height, rng):
    picture = Image.new("RGB", (width, height), "white")
    picture.putpixel((rng.randrange(width), rng.randrange(height)), (0, 0, 0))
    assert crop_margins(picture, 64).size == (64, 64)
