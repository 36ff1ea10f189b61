"""Decoding, sketching and caching."""

import itertools
import json
import os
import subprocess
import warnings

import numpy as np
import pytest
import torch
from comfy_server import ROOT, assert_same, workflow
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from training_kit import encoded, flags, prepare, stage, torchrun, write_scenes

from ivcot_core import IVCoT
from ivcot_core.images import decode_picture, on_white, white_on_black
from ivcot_core.loading.sources import Store
from train.data.cache import PreparedData
from train.data.pictures import share_cut, training_size
from train.data.sketches import PiDiNet

GREYS = np.tile(np.linspace(0, 255, 48).round().astype(np.uint8), (32, 1))
RAMP = Image.fromarray(GREYS).convert("RGB")


def rotated_by_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(RAMP.rotate(90, expand=True), "JPEG", exif=exif, quality=98)


@pytest.mark.parametrize(
    "content",
    [
        encoded(RAMP.convert("L")),
        encoded(RAMP.convert("CMYK"), "JPEG", quality=98),
        encoded(RAMP, "WEBP", lossless=True),
        encoded(RAMP.quantize(64)),
        encoded(Image.fromarray(GREYS.astype(np.uint16) * 257)),
        encoded(Image.fromarray(GREYS.astype(np.float32) / 255), "TIFF"),
        encoded(Image.merge("LA", [Image.new("L", RAMP.size), Image.fromarray(255 - GREYS)])),
        rotated_by_exif(),
    ],
    ids=["grey", "cmyk", "webp", "palette", "16-bit", "float", "transparent", "rotated"],
)
def test_every_ordinary_encoding_gives_the_picture_a_viewer_shows(content):
    assert np.abs(np.asarray(on_white(decode_picture(content)), dtype=int) - np.asarray(RAMP)).max() <= 3


def test_sketches_of_any_polarity_become_white_on_black():
    lines = Image.fromarray(np.eye(16, dtype=np.uint8) * 255)
    on_nothing = [Image.merge("LA", [Image.new("L", lines.size, ink), lines]) for ink in (0, 255)]
    for sketch in (lines, ImageOps.invert(lines), *on_nothing):
        assert np.array_equal(white_on_black(sketch), lines)


@given(st.integers(500, 2000), st.integers(500, 2000))
def test_buckets_keep_proportions_and_area(width, height):
    bucket = training_size((width, height), 1024, 32, "buckets")
    assert bucket[0] % 32 == bucket[1] % 32 == 0
    assert share_cut((width, height), bucket) < 0.04
    assert bucket[0] * bucket[1] == pytest.approx(1024**2, rel=0.04)


def test_the_cache_holds_each_pictures_own_latents(data, demo):
    prepared = PreparedData(data)
    assert {(entry.rows, entry.columns) for entry in prepared.entries} == {(8, 8), (6, 11)}
    for entry in (entry for entry in prepared.entries if entry.rows == 8):
        path = data.parent / entry.name
        assert entry.caption == path.with_suffix(".txt").read_text()
        pair = torch.from_numpy(np.stack([Image.open(path), Image.open(path.with_suffix(".sketch.png"))]))
        expected = demo.network.vae.encode(pair.permute(0, 3, 1, 2) / 127.5 - 1) * demo.description.latent_scale
        torch.testing.assert_close(prepared.latents(entry), expected, atol=5e-3, rtol=1e-3)


def test_the_report_names_bad_samples_and_counts_the_rest(base_file, tmp_path, capsys):
    scenes = write_scenes(tmp_path / "scenes", 6)
    (scenes / "1.png").write_bytes((scenes / "1.png").read_bytes()[:200])
    (scenes / "2.txt").write_text(" \n")
    (scenes / "3.txt").write_text("red " * 3000)
    (scenes / "5.txt").write_text(long := "blue " * 1999 + "end")
    (tmp_path / "prompts.jsonl").write_text(
        json.dumps({"prompt": (scenes / "0.txt").read_text().upper()}) + '\n{"prompt": "x"}'
    )
    prepared = prepare(
        scenes, model=base_file, out=tmp_path / "out", crop="square", benchmark=tmp_path / "prompts.jsonl"
    )
    said = capsys.readouterr().out
    assert [entry.name for entry in prepared.entries] == ["scenes/0.png", "scenes/4.png", "scenes/5.png"]
    assert prepared.entries[-1].caption == long
    for expected in (
        "Kept 3 ",
        "50.0% at most",
        "Skipped 3",
        "unreadable picture: 1\n    'scenes/1.png'",
        "1 of 2 prompts",
    ):
        assert expected in said
    assert len((tmp_path / "out" / "skipped.jsonl").read_text().splitlines()) == 3
    assert Image.open(tmp_path / "out" / "contact-sheet.png").width > 512


def test_an_empty_result_names_the_cause(base_file, tmp_path):
    (scenes := tmp_path / "scenes").mkdir()
    with pytest.raises(SystemExit, match="None of their 0 files is a picture"):
        prepare(scenes, model=base_file, out=tmp_path / "out")
    RAMP.save(scenes / "a.png")
    with pytest.raises(SystemExit, match=r"no caption: 1\s+'scenes/a.png': expected a.txt"):
        prepare(scenes, model=base_file, out=tmp_path / "out")


def test_a_second_run_encodes_only_what_changed(base_file, tmp_path, capsys):
    scenes = write_scenes(tmp_path / "scenes", 4)
    first = prepare(scenes, model=base_file, out=scenes / "prepared")
    (scenes / "0.png").unlink()
    (scenes / "1.txt").write_text("edited")
    os.replace(scenes / "3.sketch.png", scenes / "2.sketch.png")
    for name in ("3.png", "3.txt"):
        (scenes / name).unlink()
    second = prepare(scenes, model=base_file, out=scenes / "prepared")
    assert "Kept 2 samples (1 newly encoded" in capsys.readouterr().out
    assert second.entries[0].caption == "edited"
    torch.testing.assert_close(
        second.latents(second.entries[1])[1], first.latents(first.entries[3])[1], atol=5e-3, rtol=0
    )
    for shard in (scenes / "prepared" / "latents").iterdir():
        shard.write_bytes(shard.read_bytes()[:-1])
    assert (
        prepare(scenes, model=base_file, out=scenes / "prepared").fingerprint == second.fingerprint != first.fingerprint
    )
    assert "(2 newly encoded" in capsys.readouterr().out


def test_a_folder_goes_on_in_another_precision(base_file, data, tmp_path, monkeypatch, capsys):
    prepare(scenes := write_scenes(tmp_path / "scenes", 1), model=base_file, out=tmp_path / "out")
    monkeypatch.setenv("IVCOT_DTYPE", "bfloat16")
    for path in (data.parent / "scenes").glob("1.*"):
        (scenes / path.name).write_bytes(path.read_bytes())
    ours, exact = prepare(scenes, model=base_file, out=tmp_path / "out"), PreparedData(data)
    assert "Kept 2 samples (1 newly encoded" in capsys.readouterr().out
    expected = exact.latents(exact.entries[1])
    assert (ours.latents(ours.entries[1]) - expected).norm() < 0.05 * expected.norm()


def test_an_interrupted_run_keeps_its_work(base_file, tmp_path, capsys, monkeypatch):
    scenes, calls = write_scenes(tmp_path / "scenes", 40), itertools.count()

    def interrupt_the_second_window(content):
        if next(calls) == 64:  # 32 pictures and their sketches
            raise KeyboardInterrupt
        return decode_picture(content)

    monkeypatch.setattr("train.data.encoding.decode_picture", interrupt_the_second_window)
    with pytest.raises(SystemExit):
        prepare(scenes, model=base_file, out=tmp_path / "out")
    with pytest.raises(SystemExit, match="is not finished"):
        stage(1, base_file, tmp_path / "out", tmp_path / "run")
    prepare(scenes, model=base_file, out=tmp_path / "out")
    assert "Kept 40 samples (8 newly encoded" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": 32}, r"size 64 \(now 32\)"),
        ({"crop": "square"}, "crop buckets"),
        ({"detect_size": 256}, "sketch .*256"),
        ({"sketches": "edges"}, "sketch .*pidinet.*now .*edges"),
    ],
)
def test_other_settings_do_not_mix_into_a_cache(base_file, data, change, message):
    with pytest.raises(SystemExit, match=message):
        prepare(data.parent / "scenes", model=base_file, out=data, **change)


def test_another_vae_or_source_does_not_mix_into_a_cache(sana15, base_file, data, tmp_path):
    with pytest.raises(SystemExit, match="prepared with vae"):
        prepare(data.parent / "scenes", model=sana15.folder / "openuni.pth", out=data)
    with pytest.raises(SystemExit, match="holds data from scenes"):
        prepare(write_scenes(tmp_path / "other", 1), model=base_file, out=data)
    with pytest.raises(SystemExit, match="another VAE"):
        stage(1, sana15.folder / "openuni.pth", data, tmp_path / "run")


def test_two_processes_prepare_the_same_data(base_file, data, tmp_path):
    arguments = [str(data.parent / "scenes"), *flags({"model": base_file, "out": tmp_path})]
    subprocess.run([*torchrun(2, "train.prepare"), *arguments], cwd=ROOT, check=True)
    alone, split = PreparedData(data), PreparedData(tmp_path)
    assert split.fingerprint == alone.fingerprint
    assert len({entry.shard for entry in split.entries}) == 2
    for ours, theirs in zip(split.entries, alone.entries, strict=True):
        torch.testing.assert_close(split.latents(ours), alone.latents(theirs), atol=5e-3, rtol=0)


@pytest.fixture(scope="module")
def photographs():
    from skimage import data

    return {name: Image.fromarray(getattr(data, name)()) for name in ("astronaut", "chelsea", "coffee", "camera")}


def test_batched_edges_equal_controlnet_auxs_own(reference, photographs):
    with warnings.catch_warnings(action="ignore"):
        from controlnet_aux import PidiNetDetector

    pictures = [photographs[name].resize((256, 256)) for name in ("astronaut", "coffee")]
    ours = PiDiNet(reference / "pidinet", 512, Store.at(None))(
        torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 255
    )
    theirs = [
        PidiNetDetector.from_pretrained(reference / "pidinet")(picture, 256, 256).convert("L") for picture in pictures
    ]
    assert np.abs(ours[:, 0].numpy() * 255 - np.stack(theirs)).max() < 1.01


def test_photographs_go_through_pidinet_both_stages_and_comfyui(reference, sana15, photographs, server, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name, photograph in photographs.items():
        photograph.save(folder / f"{name}.JPG")
        (folder / f"{name}.txt").write_text(f"a photograph named {name}")
    model, data = sana15.folder / "openuni.pth", tmp_path / "data"
    prepare(folder, model=model, out=data, pidinet=reference / "pidinet")
    first = stage(1, model, data, tmp_path / "first")
    trained = IVCoT.load(stage(2, first, data, server.base / "models" / "ivcot" / "photos", lora_rank=2), device="cpu")
    assert trained.description.sketch["detector"] == "pidinet"
    graph = workflow("swap")
    graph["1"]["inputs"]["model"] = os.path.join("photos", "model.safetensors")
    a, b, seed = graph["2"]["inputs"]["prompt"], graph["3"]["inputs"]["prompt"], graph["5"]["inputs"]["seed"]
    assert_same(server.run(graph).pictures, trained.generate([a, b], structure_from=[b, a], seed=seed))


def test_a_renamed_source_keeps_its_cache_and_a_caption_with_nul_is_skipped(base_file, tmp_path, capsys):
    scenes = write_scenes(tmp_path / "scenes", 3)
    (scenes / "0.txt").write_text("a circle", "utf-16-le")
    first = prepare(scenes, model=base_file, out=tmp_path / "out")
    assert "'scenes/0.png': It holds NUL characters" in capsys.readouterr().out
    assert (
        prepare(scenes.rename(tmp_path / "new"), model=base_file, out=tmp_path / "out").fingerprint == first.fingerprint
    )
    assert "Kept 2 samples (0 newly encoded" in capsys.readouterr().out
