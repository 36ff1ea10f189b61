"""Structural signals other than lines."""

import numpy as np
import pyarrow
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from pyarrow import parquet
from skimage import data as photographs
from training_kit import encoded, prepare, stage, write_scenes, write_tar

from ivcot_core import IVCoT, IVCoTError
from ivcot_core.loading.sources import Store
from train.data.cache import PreparedData
from train.data.maps import are_line_drawings, decode_map, fit_map
from train.data.samples import Blob
from train.data.sketches import PiDiNet

RAMP = np.tile(np.linspace(0, 1, 64, dtype=np.float32), (64, 1))
FAR, NEAR = RAMP**0.3, RAMP**3  # mostly light, and mostly dark
SEGMENTS = np.stack([RAMP > 0.5, RAMP.T > 0.5, RAMP < 0.2]).astype(np.float32)


def sixteen_bit(values):
    return Image.fromarray((values * 65535).round().astype(np.uint16))


def colour(values):
    return Image.fromarray((values.transpose(1, 2, 0) * 255).astype(np.uint8))


def disc(size, paper, **style):
    picture = Image.new("L", (size, size), paper)
    ImageDraw.Draw(picture).ellipse([size * 0.3, size * 0.3, size * 0.6, size * 0.6], **style)
    return picture


def with_maps(folder, maps):
    folder.mkdir()
    for index, given_map in enumerate(maps):
        disc(64, 255, fill=index).save(folder / f"{index}.png")
        (folder / f"{index}.txt").write_text("a circle")
        if given_map:
            given_map.save(folder / f"{index}.sketch.tiff")
    return folder


def blob(picture):
    return Blob("map", lambda: encoded(picture))


@given(st.sampled_from([64, 256, 1500]), st.sampled_from([0, 255]))
def test_outlines_are_lines_and_filled_shapes_are_not(size, paper):
    assert are_line_drawings([blob(disc(size, paper, outline=128, width=1 + size // 100))])
    assert not are_line_drawings([blob(disc(size, paper, fill=128))])


def test_pidinets_thick_soft_edges_are_lines(reference):
    picture = torch.from_numpy(np.array(Image.fromarray(photographs.chelsea()).resize((256, 256))))
    edges = PiDiNet(reference / "pidinet", 512, Store.at(None))(picture.permute(2, 0, 1)[None] / 255)
    assert are_line_drawings([blob(sixteen_bit(edges[0, 0].numpy()))])


def test_blank_and_broken_maps_have_no_say():
    others = [blob(Image.new("L", (64, 64))), Blob("broken", lambda: b"")] * 2
    assert not are_line_drawings([*others, blob(sixteen_bit(FAR / 20))])
    assert are_line_drawings(others)


@pytest.mark.parametrize(("options", "signal"), [({"signal": "map"}, "map"), ({"signal": "depth"}, "depth")])
def test_maps_are_kept_as_they_are_and_the_checkpoint_says_so(base_file, demo, tmp_path, options, signal):
    folder = with_maps(tmp_path / "set", [sixteen_bit(FAR), Image.fromarray(NEAR), colour(SEGMENTS), None])
    data = prepare(folder, model=base_file, out=tmp_path / "data", **options)
    for entry, values in zip(data.entries, (FAR, NEAR, SEGMENTS), strict=True):
        expected = demo.network.vae.to_latents(torch.from_numpy(values).expand(1, 3, 64, 64) * 2 - 1)
        torch.testing.assert_close(data.latents(entry)[1:], expected, atol=5e-3, rtol=1e-3)
    assert '"set/3.png", "reason": "no map"' in (data.folder / "skipped.jsonl").read_text()
    assert "pidinet" not in (data.folder / "settings.json").read_text()
    assert prepare(folder, model=base_file, out=data.folder).fingerprint == data.fingerprint
    with pytest.raises(SystemExit, match=f"prepared with sketch .*{signal}"):
        prepare(folder, model=base_file, out=data.folder, signal="lines")
    trained = IVCoT.load(stage(1, base_file, data.folder, tmp_path / "run", steps=1), device="cpu")
    assert trained.description.sketch == {"detector": None, "signal": signal}


@pytest.mark.parametrize("layout", ["folder", "tar.gz", "parquet"])
@pytest.mark.parametrize("place", [0, 40])
def test_no_guess_drops_pictures_or_passes_over_a_late_map(base_file, tmp_path, layout, place):
    source = with_maps(tmp_path / "set", [None] * 40)
    for suffix, content in {"png": encoded(disc(64, 0, fill=9)), "txt": b"a disc"}.items():
        (source / f"{'z' if place else '-'}.{suffix}").write_bytes(content)
    sixteen_bit(FAR).save(sketch := source / f"{'z' if place else '-'}.sketch.png")
    if layout == "tar.gz":
        write_tar(tmp_path / "set.tar.gz", {path.name: path.read_bytes() for path in sorted(source.iterdir())})
    elif layout == "parquet":
        rows = [{"image": encoded(disc(64, 255, fill=index)), "text": "a disc", "sketch": None} for index in range(41)]
        rows[place]["sketch"] = sketch.read_bytes()
        parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "set.parquet")
    source, out = source if layout == "folder" else tmp_path / f"set.{layout}", tmp_path / "data"
    with pytest.raises(SystemExit, match=r"--signal lines .* --signal NAME"):
        prepare(source, model=base_file, out=out)
    assert not (out / "settings.json").exists()
    if layout == "folder":
        assert len(prepare(source, model=base_file, out=out, signal="lines", sketches="edges").entries) == 41


def test_maps_are_guessed_when_every_picture_has_one(base_file, tmp_path):
    assert prepare(with_maps(tmp_path / "set", [sixteen_bit(FAR)]), model=base_file, out=tmp_path / "d").signal == "map"


def test_dark_lines_on_paper_still_become_white_on_black(base_file, data, tmp_path):
    scenes = write_scenes(tmp_path / "scenes", 2)
    ImageOps.invert(Image.open(scenes / "1.sketch.png")).save(scenes / "1.sketch.png")
    ours, theirs = prepare(scenes, model=base_file, out=tmp_path / "out"), PreparedData(data)
    assert ours.sketch == {"detector": None, "lines": "white on black"}
    torch.testing.assert_close(ours.latents(ours.entries[1]), theirs.latents(theirs.entries[1]), atol=5e-3, rtol=0)


def test_every_level_of_sixteen_bits_outlasts_resizing():
    millimetres = Image.fromarray(np.tile(np.arange(1000, 1128, dtype=np.uint16), (128, 1)))
    (values,) = fit_map(decode_map(encoded(millimetres), peak=2000), (64, 64))
    np.testing.assert_allclose(values[0, 1:-1] * 2000, np.arange(1002.5, 1126, 2), atol=0.01)


def test_floats_are_never_scaled_picture_by_picture():
    metres = encoded(Image.fromarray(RAMP * 8), "TIFF")
    with pytest.raises(IVCoTError, match=r"from 0 to 8, .* --signal-peak"):
        decode_map(metres, None)
    np.testing.assert_allclose(decode_map(metres, 4)[0], np.minimum(RAMP * 2, 1))
