"""The miniature draws from pure noise only at sizes at which it counts."""

import pytest
from PIL import Image

from ivcot_core import IVCoT, IVCoTError
from train.demo.shapes.judge import find_figures


@pytest.mark.parametrize(("width", "height"), [(80, 48), (56, 80), (96, 48)])
def test_it_counts_at_the_least_and_the_most_area_that_it_accepts(demo, width, height):
    counts = [1, 2, 3, 4, 5] * 2
    pictures = demo.generate([f"{n} red circles" for n in counts], seed=range(10), width=width, height=height)
    assert sum(len(find_figures(picture)) == count for picture, count in zip(pictures, counts, strict=True)) >= 8


@pytest.mark.parametrize(("width", "height"), [(512, 512), (96, 64), (56, 56)])
def test_other_areas_need_a_picture_to_start_from_or_another_model(demo, base_file, width, height):
    size, start = {"width": width, "height": height, "steps": 1}, Image.new("RGB", (64, 64))
    for options in ({}, {"sketch": True}, {"image": start, "denoise": 1}):
        with pytest.raises(IVCoTError, match=f"cannot count at {width} x {height}"):
            demo.sample("a circle", **size, **options)
    if width < 100:
        assert demo.generate("a circle", image=start, **size)[0].size == (width, height)
        assert IVCoT.load(base_file, device="cpu").generate("a circle", **size)[0].size == (width, height)


def test_a_refused_negative_is_named_as_the_negative(demo):
    with pytest.raises(IVCoTError, match=r"^The negative prompt: .* does not know 'blurry'"):
        demo.sample("a circle", negative="blurry")
