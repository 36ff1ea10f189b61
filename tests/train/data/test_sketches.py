"""Both sketchers find outlines, and preparation says when they did not."""

import json
import shutil
import subprocess
import sys

import numpy as np
import torch
from comfy_server import ROOT
from PIL import Image, ImageDraw
from skimage import data as photographs
from torch.nn.functional import max_pool2d
from training_kit import prepare

from ivcot_core.loading.sources import Store
from train.data.sketches import EdgeFilter, PiDiNet, is_blank

OFF_WHITE, YELLOW = (243, 243, 238), (245, 200, 25)
CORNERS = [(8, 10), (40, 6), (12, 44), (44, 40)]


def small_squares(colour):
    picture = Image.new("RGB", (64, 64), OFF_WHITE)
    for x, y in CORNERS:
        ImageDraw.Draw(picture).rectangle((x, y, x + 11, y + 11), fill=colour)
    return picture


def batch(*pictures):
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 255


def test_the_filter_draws_a_white_line_two_pixels_wide_and_nothing_else():
    (sketch,) = EdgeFilter(512)(batch(small_squares(YELLOW)))[0]
    assert sketch[15, :24].tolist() == [float(x in (7, 8, 19, 20)) for x in range(24)]
    grain = 0.5 + 0.01 * torch.randn(1, 3, 48, 80, generator=torch.Generator().manual_seed(0))
    assert EdgeFilter(512)(grain).max() == 0


def test_the_filter_sees_an_edge_between_colours_of_one_brightness():
    picture = Image.new("RGB", (32, 32), (200, 80, 80))
    picture.paste((40, 161, 80), (16, 0, 32, 32))
    assert np.ptp(np.asarray(picture.convert("L"))) <= 1
    assert EdgeFilter(512)(batch(picture))[0, 0, :, 15:17].min() == 1


def test_the_filter_gives_sparse_lines_for_a_large_photograph():
    sketch = EdgeFilter(512)(batch(Image.fromarray(photographs.astronaut()).resize((1024, 768))))
    assert sketch.shape == (1, 1, 768, 1024)
    assert 0.03 < (sketch > 0.5).float().mean() < 0.2
    assert (sketch < 0.1).float().mean() > 0.7


def test_pidinet_outlines_every_small_object_only_when_enlarged(reference):
    pictures = batch(small_squares((220, 45, 45)), small_squares(YELLOW))
    outlines = EdgeFilter(512)(pictures) == 1
    found = {}
    for enlarge in (True, False):
        sketches = PiDiNet(reference / "pidinet", 512, Store.at(None), enlarge)(pictures)
        found[enlarge] = (max_pool2d(sketches, 3, 1, 1)[outlines] > 0.25).float().mean()
    assert found[False] < 0.5 and found[True] > 0.95


def test_pidinet_loads_without_the_rest_of_its_package(reference):
    script = (
        "import sys, pathlib; from train.data.sketches import PiDiNet;"
        "PiDiNet(pathlib.Path(sys.argv[1]), 512, None).load(); assert 'controlnet_aux' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, reference / "pidinet"], cwd=ROOT, check=True)


def test_blank_sketches_are_reported_by_every_run(base_file, tmp_path, capsys):
    (folder := tmp_path / "pictures").mkdir()
    for name, colour in {"a": YELLOW, "b": OFF_WHITE, "c": (0, 0, 200)}.items():
        small_squares(colour).save(folder / f"{name}.png")
        (folder / f"{name}.txt").write_text("four squares")
    for _ in range(2):
        prepared = prepare(folder, model=base_file, out=tmp_path / "out", sketches="edges")
        assert "empty plan: 1 of 3, such as 'pictures/b.png'." in capsys.readouterr().out
    assert prepared.sketch["detector"] == "edges"
    assert is_blank(torch.tensor([0.2, 0.3]).view(2, 1, 1, 1)).tolist() == [True, False]


def test_a_folder_begun_by_the_first_release_goes_on_with_its_sketch_settings(reference, tmp_path):
    old = shutil.copytree(ROOT / "tests" / "fixtures" / "format_1", tmp_path / "old")
    before = json.loads((old / "data" / "settings.json").read_text())["sketch"]
    (old / "scenes" / "0.sketch.png").unlink()
    options = {"model": "demo-1", "pidinet": reference / "pidinet"}
    assert prepare(old / "scenes", out=old / "data", **options).sketch == before | {"own_sketches": 3}
    assert prepare(old / "scenes", out=old / "new", **options).sketch == before | {"own_sketches": 3, "least_size": 256}
