"""Which samples are held out."""

import json
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from train.data.cache import Entry
from train.engine.dataset import Dataset, split_validation
from train.engine.settings import Stage1


def entries(captions):
    """Picture n has `captions[n]` captions."""
    return [Entry(f"{n}.png", str(c), str(n), False, "", 8, 8, 0) for n, k in enumerate(captions) for c in range(k)]


@given(st.lists(st.integers(1, 5), min_size=100, max_size=120), st.integers(0, 99))
def test_no_held_out_picture_is_trained_on(captions, seed):
    training, held_out = split_validation(samples := entries(captions), 64, seed)
    assert sorted(training + held_out) == sorted(samples)
    assert len(samples) // 20 - 5 < len(held_out) <= len(samples) // 20
    assert {entry.key for entry in training}.isdisjoint(entry.key for entry in held_out)


def test_distinct_pictures_and_older_runs_keep_the_split_of_format_1(data, tmp_path):
    for samples, by_picture in ((entries([1] * 500), True), (entries([5] * 100), False)):
        shuffled = Random("validation 42").sample(samples, 500)
        assert split_validation(samples, 64, 42, by_picture) == (shuffled[25:], shuffled[:25])
    settings = Stage1(model="m", data=data, out=tmp_path)
    assert "held_out" in Dataset(settings).identity
    (tmp_path / "saves" / "step-00000001").mkdir(parents=True)
    (tmp_path / "run.json").write_text(json.dumps({"ivcot_format": 1, "identity": {"data": "0" * 16}}))
    assert "held_out" not in Dataset(settings).identity
